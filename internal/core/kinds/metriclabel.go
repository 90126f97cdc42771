package kinds

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	defaultTimeLabel = "monitor-ts"
	minInterval      = 100 * time.Millisecond
	maxInterval      = 24 * time.Hour
	maxQueryBytes    = 8 << 10
	maxStep          = 999_999_999
)

var seriesLabelPattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)

func admitMetricLabel(name string, spec *schemas.MetricLabelSpec, errs *FieldErrors) {
	checkURL("spec.url", spec.URL, "write the address of a Prometheus server, such as http://prometheus:9090", errs)
	switch spec.Query = strings.TrimSpace(spec.Query); {
	case spec.Query == "":
		errs.add("spec.query", "is required", "write PromQL that gives one series for each node, such as node_load1")
	case len(spec.Query) > maxQueryBytes:
		errs.add("spec.query", fmt.Sprintf("has %d bytes", len(spec.Query)), fmt.Sprintf("keep it within %d KiB, or use a recording rule", maxQueryBytes>>10))
	}
	errs.checkText("spec.query", spec.Query)

	spec.Label, spec.TimeLabel, spec.Step = cmp.Or(spec.Label, name), cmp.Or(spec.TimeLabel, defaultTimeLabel), cmp.Or(spec.Step, 1)
	errs.check("spec.label", schemas.CheckOwnLabel(cmp.Or(spec.Label, "unnamed"), ""))
	errs.check("spec.timeLabel", schemas.CheckOwnLabel(spec.TimeLabel, ""))
	if spec.Label == spec.TimeLabel {
		errs.add("spec.timeLabel", "is the same as the label", "give one of them another name")
	}
	errs.checkRange("spec.step", spec.Step, 1, maxStep)

	interval := admitDuration("spec.interval", &spec.Interval, time.Minute, minInterval, maxInterval, errs)
	admitDuration("spec.expireAfter", &spec.ExpireAfter, 2*interval, interval, 2*maxInterval, errs)
	for _, from := range []struct{ field, label string }{{"nodeFrom", spec.NodeFrom}, {"siteFrom", spec.SiteFrom}, {"clusterFrom", spec.ClusterFrom}} {
		if from.label != "" && !seriesLabelPattern.MatchString(from.label) {
			errs.add(Path("spec").Field(from.field), fmt.Sprintf("%.80q is not the name of a Prometheus label", from.label), "write one such as instance")
		}
	}
	admitMetricClusters(spec, errs)
}

func admitMetricClusters(spec *schemas.MetricLabelSpec, errs *FieldErrors) {
	if spec.QueryFrom == schemas.QueryFromCentre {
		spec.QueryFrom = ""
	} else if spec.QueryFrom != "" && spec.QueryFrom != schemas.QueryFromCluster {
		errs.add("spec.queryFrom", fmt.Sprintf("%.80q is not known", spec.QueryFrom), "use centre, or cluster for a Prometheus that only each cluster's agent reaches")
	}
	if spec.Clusters == nil && spec.QueryFrom+spec.ClusterFrom == "" {
		return
	}
	admitClusterSelector("spec.clusters", spec.Clusters, errs)
	for _, own := range []struct{ field, label string }{{"label", spec.Label}, {"timeLabel", spec.TimeLabel}} {
		if KubernetesLabel(own.label) {
			errs.add(Path("spec").Field(own.field), own.label+" is under a domain that Kubernetes keeps for itself", "use a key with no domain, or with one of your own")
		}
	}
}

// KubernetesLabel reports whether a key is under kubernetes.io or k8s.io.
func KubernetesLabel(key string) bool {
	domain, _, has := strings.Cut("."+key, "/")
	return has && (strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io"))
}

// checkURL returns nil if it has recorded a mistake.
func checkURL(path Path, text, remedy string, errs *FieldErrors) *url.URL {
	switch address, err := url.Parse(text); {
	case text == "":
		errs.add(path, "is required", remedy)
	case err == nil && address.User != nil:
		errs.add(path, "holds a user name or password, which the log would keep as it is", "remove it, and sign in through a proxy beside the centre")
	case err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" || address.RawQuery != "":
		errs.add(path, fmt.Sprintf("%.80q is not the URL of a server", text), remedy)
	default:
		return address
	}
	return nil
}

func admitDuration(path Path, text *string, usual, least, most time.Duration, errs *FieldErrors) time.Duration {
	d, err := time.ParseDuration(cmp.Or(*text, usual.String()))
	if err != nil || d < least || d > most {
		errs.add(path, fmt.Sprintf("%.80q is not a time from %s to %s", *text, least, most), "write one such as "+usual.String())
		return usual
	}
	*text = d.String()
	return d
}

// MetricLabel is an admitted MetricLabel manifest, decoded.
type MetricLabel struct {
	schemas.MetricLabelSpec
	Every, Expiry time.Duration
}

// ResolveMetricLabel decodes an admitted MetricLabel. Like ResolveApp, it validates nothing.
func ResolveMetricLabel(m schemas.Manifest) (MetricLabel, error) {
	var label MetricLabel
	decodeErr := json.Unmarshal(m.Spec, &label.MetricLabelSpec)
	every, everyErr := time.ParseDuration(label.Interval)
	expiry, expiryErr := time.ParseDuration(label.ExpireAfter)
	label.Every, label.Expiry = every, expiry
	return label, cmp.Or(decodeErr, everyErr, expiryErr)
}
