package programs

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// namePrefix starts the stored name of every program's consumer.
	namePrefix = "program_"
	nameSyntax = `[\w-]{1,128}`

	// A consumer goes once it has not been used for so long.
	maxIdle, maxDurableIdle = 5 * time.Minute, bus.FeedAge

	maxFilters    = 32
	maxAckPending = 10_000
	maxWaiting    = 512
	maxAckWait    = time.Hour
)

var namePattern = regexp.MustCompile(`^` + nameSyntax + `$`)

// scope is a tenant, or is empty for the operators, who see all. It turns what its programs say into what NATS is told.
type scope string

// prefix is no prefix of another scope's, as no tenant's name holds '_'.
func (s scope) prefix() string { return namePrefix + string(s) + "_" }

func (s scope) stored(name string) string { return s.prefix() + name }

func (s scope) shown(name string) string { return strings.TrimPrefix(name, s.prefix()) }

// subjects is its part of the feed.
func (s scope) subjects() string {
	return schemas.SubjectFeed + "." + cmp.Or(string(s), "*") + ".>"
}

// narrow returns what a filter has in common with subjects.
func (s scope) narrow(filter string) (string, error) {
	own, tokens := strings.Split(s.subjects(), "."), strings.Split(cmp.Or(filter, ">"), ".")
	for i := 0; i < len(tokens) && len(filter) <= maxSubjectBytes && (filter == "" || server.IsValidSubject(filter)); i++ {
		if own[i] == ">" || tokens[i] == ">" && i == len(tokens)-1 {
			if own[i] == ">" {
				own = append(own[:i], tokens[i:]...)
			}
			return strings.Join(own, "."), nil
		}
		if own[i] == "*" {
			own[i] = tokens[i]
		} else if tokens[i] != "*" && tokens[i] != own[i] {
			break
		}
	}
	return "", refuse(http.StatusForbidden, "the filter %.100q has nothing that this token may read; use %s, a part of that, or none", filter, s.subjects())
}

// confine returns the consumer that is made for the one asked for. It copies only the fields that are known to be harmless.
func (s scope) confine(name string, asked jetstream.ConsumerConfig) (jetstream.ConsumerConfig, error) {
	c := jetstream.ConsumerConfig{
		Name: s.stored(name), Description: asked.Description, Metadata: asked.Metadata, HeadersOnly: asked.HeadersOnly, MemoryStorage: asked.MemoryStorage,
		DeliverPolicy: asked.DeliverPolicy, OptStartSeq: asked.OptStartSeq, OptStartTime: asked.OptStartTime, ReplayPolicy: asked.ReplayPolicy,
		AckPolicy: asked.AckPolicy, AckWait: asked.AckWait, MaxDeliver: asked.MaxDeliver, BackOff: asked.BackOff,
		MaxRequestBatch: asked.MaxRequestBatch, MaxRequestExpires: asked.MaxRequestExpires, MaxRequestMaxBytes: asked.MaxRequestMaxBytes,
		MaxWaiting: min(asked.MaxWaiting, maxWaiting), MaxAckPending: min(asked.MaxAckPending, maxAckPending), InactiveThreshold: maxIdle,
	}
	if asked.MaxAckPending < 0 && asked.AckPolicy != jetstream.AckNonePolicy {
		c.MaxAckPending = maxAckPending
	}
	if asked.Durable != "" {
		c.Durable, c.InactiveThreshold = c.Name, maxDurableIdle
	}
	if asked.InactiveThreshold > 0 {
		c.InactiveThreshold = min(c.InactiveThreshold, asked.InactiveThreshold)
	}
	if asked.Replicas == 1 {
		c.Replicas = 1
	}
	unbounded := func(wait time.Duration) bool { return wait < leastInterval || wait > maxAckWait }
	switch {
	case !namePattern.MatchString(name):
		return c, refuse(http.StatusBadRequest, "%.140q is not a consumer's name; use up to 128 letters, digits, '-' and '_'", name)
	case cmp.Or(asked.Name, name) != name || cmp.Or(asked.Durable, name) != name:
		return c, refuse(http.StatusBadRequest, "the consumer has more than one name; give it the same in the subject, name and durable_name")
	case asked.DeliverSubject != "" || asked.DeliverGroup != "" || asked.FlowControl || asked.IdleHeartbeat != 0:
		return c, refuse(http.StatusForbidden, "push consumers are not served; leave out deliver_subject, and pull")
	case asked.SampleFrequency != "" || asked.PauseUntil != nil || asked.PriorityPolicy != jetstream.PriorityPolicyNone || len(asked.PriorityGroups) > 0:
		return c, refuse(http.StatusForbidden, "sampling, pausing and priority groups are not served; leave them out")
	case asked.AckWait != 0 && unbounded(asked.AckWait) || slices.ContainsFunc(asked.BackOff, unbounded):
		return c, refuse(http.StatusBadRequest, "ack_wait and backoff must be from %s to %s", leastInterval, maxAckWait)
	case len(asked.FilterSubjects) > maxFilters || len(asked.FilterSubjects) > 0 && asked.FilterSubject != "":
		return c, refuse(http.StatusBadRequest, "give either filter_subject, or up to %d filter_subjects", maxFilters)
	}
	var err error
	if len(asked.FilterSubjects) == 0 {
		c.FilterSubject, err = s.narrow(asked.FilterSubject)
	}
	for _, filter := range asked.FilterSubjects {
		if filter, err = s.narrow(filter); err != nil {
			break
		}
		c.FilterSubjects = append(c.FilterSubjects, filter)
	}
	return c, err
}

// show takes out of a consumer's description what is the centre's own.
func (s scope) show(info *jetstream.ConsumerInfo) *jetstream.ConsumerInfo {
	info.Name, info.Config.Name, info.Config.Durable, info.Cluster = s.shown(info.Name), s.shown(info.Config.Name), s.shown(info.Config.Durable), nil
	return info
}
