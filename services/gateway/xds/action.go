package xds

import (
	"cmp"
	"sync"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	descriptor "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	otherhost "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	othertier "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/priority/previous_priorities/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// retryUnsent has the failures after which a request is known not to have arrived.
	retryUnsent = "connect-failure,refused-stream,reset-before-request"
	retryAny    = "connect-failure,refused-stream,reset,retriable-status-codes"
	// maxPicks is how often Envoy looks for a task that it has not tried.
	maxPicks = 5
	// maxLimitedClients is how many addresses Envoy remembers for one Route's rate limit.
	maxLimitedClients = 10_000
	unlimited         = 1_000_000_000
)

// elsewhere has a retry go to another task and, after two tries in one tier, to the next. It is made late, to spare the program's start.
var elsewhere = sync.OnceValues(func() ([]*route.RetryPolicy_RetryHostPredicate, *route.RetryPolicy_RetryPriority) {
	task := &route.RetryPolicy_RetryHostPredicate{
		Name:       "envoy.retry_host_predicates.previous_hosts",
		ConfigType: &route.RetryPolicy_RetryHostPredicate_TypedConfig{TypedConfig: pack(&otherhost.PreviousHostsPredicate{})},
	}
	return []*route.RetryPolicy_RetryHostPredicate{task}, &route.RetryPolicy_RetryPriority{
		Name:       "envoy.retry_priorities.previous_priorities",
		ConfigType: &route.RetryPolicy_RetryPriority_TypedConfig{TypedConfig: pack(&othertier.PreviousPrioritiesConfig{UpdateFrequency: 2})},
	}
})

func split(targets []routing.Target) *route.RouteAction {
	if len(targets) == 1 {
		return &route.RouteAction{ClusterSpecifier: &route.RouteAction_Cluster{Cluster: targets[0].Pool}}
	}
	weighted := &route.WeightedCluster{}
	for _, target := range targets {
		weighted.Clusters = append(weighted.Clusters, &route.WeightedCluster_ClusterWeight{Name: target.Pool, Weight: count(target.Weight)})
	}
	return &route.RouteAction{ClusterSpecifier: &route.RouteAction_WeightedClusters{WeightedClusters: weighted}}
}

func action(r *routing.Route, targets []routing.Target, repeatable bool) *route.RouteAction {
	policy, a := &r.Policy, split(targets)
	// Envoy's own timeout would cut off a long response. That for one try ends with the headers, as a Route's does.
	a.Timeout, a.IdleTimeout = durationpb.New(0), durationpb.New(policy.IdleTimeout)
	retry := &route.RetryPolicy{NumRetries: count(policy.Retries)}
	if wait := min(cmp.Or(policy.PerTryTimeout, policy.ResponseTimeout), cmp.Or(policy.ResponseTimeout, policy.PerTryTimeout)); wait > 0 {
		retry.PerTryTimeout = durationpb.New(max(wait, time.Millisecond))
	}
	if a.RetryPolicy = retry; policy.Retries > 0 {
		retry.RetryOn, retry.HostSelectionRetryMaxAttempts = retryUnsent, maxPicks
		retry.RetryHostPredicate, retry.RetryPriority = elsewhere()
		if repeatable {
			retry.RetryOn = retryAny
			for _, status := range policy.RetryStatuses {
				retry.RetriableStatusCodes = append(retry.RetriableStatusCodes, uint32(status))
			}
		}
	}
	if policy.RateLimit.RequestsPerSecond > 0 {
		keys := []*route.RateLimit_Action{{ActionSpecifier: &route.RateLimit_Action_GenericKey_{GenericKey: &route.RateLimit_Action_GenericKey{DescriptorKey: "route", DescriptorValue: r.ID}}}}
		if policy.RateLimit.PerClient {
			keys = append(keys, &route.RateLimit_Action{ActionSpecifier: &route.RateLimit_Action_RemoteAddress_{RemoteAddress: &route.RateLimit_Action_RemoteAddress{}}})
		}
		a.RateLimits = []*route.RateLimit{{Actions: keys}}
	}
	return a
}

// rateLimits is a host's config for that filter, or nil. It has a bucket for each Route, which all of its rules draw on.
func rateLimits(entries []*routing.Entry) map[string]*anypb.Any {
	var buckets []*descriptor.LocalRateLimitDescriptor
	seen := map[*routing.Route]bool{}
	for _, entry := range entries {
		if limit := entry.Route.Policy.RateLimit; limit.RequestsPerSecond > 0 && !seen[entry.Route] {
			keys := []*descriptor.RateLimitDescriptor_Entry{{Key: "route", Value: entry.Route.ID}}
			if limit.PerClient {
				keys = append(keys, &descriptor.RateLimitDescriptor_Entry{Key: "remote_address"}) // with no value, a bucket for each
			}
			seen[entry.Route], buckets = true, append(buckets, &descriptor.LocalRateLimitDescriptor{Entries: keys, TokenBucket: bucket(limit)})
		}
	}
	if len(buckets) == 0 {
		return nil
	}
	always := &core.RuntimeFractionalPercent{DefaultValue: &envoytype.FractionalPercent{Numerator: 100}}
	return map[string]*anypb.Any{rateLimitFilter: pack(&ratelimit.LocalRateLimit{
		StatPrefix: "routes", FilterEnabled: always, FilterEnforced: always, Descriptors: buckets, MaxDynamicDescriptors: count(maxLimitedClients),
		// Envoy requires a bucket for the host's other Routes too.
		TokenBucket: bucket(schemas.RateLimit{RequestsPerSecond: unlimited, Burst: unlimited}), AlwaysConsumeDefaultTokenBucket: wrapperspb.Bool(false),
	})}
}

func bucket(limit schemas.RateLimit) *envoytype.TokenBucket {
	return &envoytype.TokenBucket{MaxTokens: uint32(limit.Burst), TokensPerFill: count(limit.RequestsPerSecond), FillInterval: durationpb.New(time.Second)}
}
