package kinds

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/skerry-edge/skerry/schemas"
)

// siteVariable is the use of one that a Pod does not have.
var siteVariable = regexp.MustCompile(`\$\(SKERRY_(REPLICA|PUBLIC_IP)\)`)

func admitAppClusters(name string, spec *schemas.AppSpec, errs *FieldErrors) {
	if spec.Clusters == nil {
		return
	}
	admitClusterSelector("spec.clusters", &spec.Clusters.ClusterSelector, errs)
	dropDefault(&spec.Clusters.Sites, true)
	if len(*errs) > 0 {
		return
	}
	if len(spec.Ports) > 0 && name != "" && name[0] <= '9' {
		errs.add("metadata.name", "begins with a digit, which the name of its Service in a cluster cannot", "begin it with a letter, or remove spec.clusters")
	}
	*errs = append(*errs, SitesOnly(spec)...)
}

// SitesOnly lists what keeps an admitted app from running on a cluster: what a Deployment
// cannot honour, and what would give its Pods more than plain unprivileged ones have.
func SitesOnly(spec *schemas.AppSpec) (errs FieldErrors) {
	refuse := func(set bool, path Path, problem, remedy string) {
		if set {
			errs.add(path, problem, remedy+", or remove spec.clusters")
		}
	}
	const counted = "cannot be divided among clusters"
	refuse(spec.PerSite != nil, "spec.perSite", counted, "use replicas")
	refuse(spec.EveryNode, "spec.everyNode", counted, "use replicas")
	refuse(spec.Job != nil, "spec.job", "cannot run on a cluster, where an app is a Deployment", "remove it")
	refuse(spec.Autoscale != nil, "spec.autoscale", "cannot measure the Pods in a cluster", "set replicas alone")
	refuse(spec.WhenDisconnected == schemas.DisconnectedStop, "spec.whenDisconnected", "cannot be stop on a cluster, whose Pods run on while it is cut off", "use replace or keep")
	refuse(spec.Strategy.Type == schemas.StrategyRecreate, "spec.strategy.type", "cannot be Recreate across clusters, each of which updates by itself", "use RollingUpdate")
	refuse(len(spec.ISPs) > 0, "spec.isps", "needs lines, which a cluster does not have", "remove it")
	refuse(spec.Resources.Bandwidth != "", "spec.resources.bandwidth", "cannot be reserved in a cluster", "remove it")
	refuse(len(spec.Affinity.PodAffinity.Required) > 0, "spec.affinity.podAffinity", "cannot be required of an app that is divided without regard to others", "make it preferred")
	refuse(spec.Hostname != "" && validation.IsDNS1123Label(spec.Hostname) != nil, "spec.hostname", "is not one that a Pod can have", "use lower-case letters, digits and '-' alone")

	const host = "reaches into a node, which no app may in a cluster"
	refuse(spec.HostNetwork, "spec.hostNetwork", host, "remove it")
	for i, port := range spec.Ports {
		refuse(port.Size() > 1, portsPath.Index(i).Field("count"), "makes a block of ports, which a Pod cannot have", "list single ports")
		refuse(validation.IsValidPortName(port.Name) != nil, portsPath.Index(i).Field("name"), fmt.Sprintf("%q cannot name a Pod's port", port.Name),
			"use up to 15 characters, with a letter and without '--'")
	}
	for i, volume := range spec.Volumes {
		refuse(volume.HostPath != nil, volumesPath.Index(i).Field("hostPath"), host, "remove it")
		refuse(volume.Local != nil || volume.Claim != nil, volumesPath.Index(i), "keeps data on a node, which cannot move to a cluster", "use emptyDir")
	}
	for path, c := range Containers(spec) {
		s, security, main := &c.SecurityContext, path.Field("securityContext"), &spec.SecurityContext
		refuse(len(c.Devices) > 0, path.Field("devices"), host, "ask for an extended resource instead")
		refuse(s.Privileged, security.Field("privileged"), host, "remove it")
		for _, name := range s.Capabilities.Add {
			// Kubernetes' baseline has Docker's usual ones, but for NET_RAW.
			refuse(name == "NET_RAW" || !slices.Contains(usualCapabilities, name), security.Field("capabilities").Field("add"),
				"has "+name+", which no app may in a cluster", "take it out")
		}
		refuse(s.RunAsUserName != "", security.Field("runAsUserName"), "is not known to Kubernetes", "use runAsUser")
		const shared = "is one for the whole Pod in a cluster"
		refuse(s.FSGroup != nil && (main.FSGroup == nil || *s.FSGroup != *main.FSGroup), security.Field("fsGroup"), shared, "set it in spec.securityContext")
		refuse(len(s.SupplementalGroups) > 0 && !slices.Equal(s.SupplementalGroups, main.SupplementalGroups), security.Field("supplementalGroups"), shared, "set it in spec.securityContext")
		refuse(c.Lifecycle.StopSignal != "", path.Field("lifecycle").Field("stopSignal"), "is ignored by most clusters", "set STOPSIGNAL in the image")

		uses := func(path Path, texts ...string) {
			use := siteVariable.FindString(strings.Join(texts, "\n"))
			refuse(use != "", path, "uses "+use+", which a Pod does not have", "use $(SKERRY_TASK) or $(SKERRY_ADDRESS)")
		}
		uses(path.Field("command"), c.Command...)
		uses(path.Field("args"), c.Args...)
		for _, name := range sortedKeys(c.Env) {
			uses(path.Field("env").Field(name), c.Env[name])
		}
	}
	return errs
}
