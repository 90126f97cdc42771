package kinds

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/skerry-edge/skerry/schemas"
)

// MaxReplicas bounds an app's replicas.
const MaxReplicas = 100_000

const (
	maxPerSite          = 1000
	maxISPs             = 16
	defaultGraceSeconds = 10
	maxHostnameBytes    = 63
	daySeconds          = 24 * 60 * 60
	maxAwaySeconds      = 30 * daySeconds
)

// agentVariables are set for every task, beside one for each port.
var agentVariables = []string{"SKERRY_SITE", "SKERRY_NODE", "SKERRY_PUBLIC_IP", "SKERRY_ADDRESS", "SKERRY_TASK", "SKERRY_REPLICA"}

func admitApp(name string, spec *schemas.AppSpec, errs *FieldErrors) {
	errs.check("spec.image", CheckImage(spec.Image))
	admitScale(spec, errs)
	checkCommand("spec", spec.Command, spec.Args, errs)
	admitRequests("spec.resources", &spec.Resources, errs)
	checkISPs(spec.ISPs, errs)
	admitPorts(spec.Ports, errs)
	checkEnv("spec", spec.Env, spec.Ports, errs)
	constraints{errs: errs, strict: true}.admit(spec)
	admitTiers(spec, errs)
	admitStopping(spec, errs)
	checkHostNetwork(spec, errs)
	checkHostname(spec.Hostname, errs)
	admitVolumes(volumesPath, spec.Volumes, errs)
	admitContainers(spec, errs)
	admitStrategy(spec, errs)
	admitAutoscale(spec, errs)
	admitJob(spec, errs)
	admitOverrides(spec, errs)
	admitAppClusters(name, spec, errs)
}

func admitScale(spec *schemas.AppSpec, errs *FieldErrors) {
	var set []string
	if spec.Replicas != nil {
		set = append(set, "replicas")
		errs.checkRange("spec.replicas", *spec.Replicas, 0, MaxReplicas)
	}
	if spec.PerSite != nil {
		set = append(set, "perSite")
		errs.checkRange("spec.perSite", *spec.PerSite, 0, maxPerSite)
	}
	if spec.EveryNode {
		set = append(set, "everyNode")
	}
	switch {
	case len(set) == 0:
		spec.Replicas = new(1)
	case len(set) > 1:
		errs.add(Path("spec").Field(set[1]), "cannot be set together with "+set[0], "keep one of replicas, perSite and everyNode")
	}
}

// variableUse is as in a command.
var variableUse = regexp.MustCompile(`\$\([^()]+\)`)

func checkHostname(name string, errs *FieldErrors) {
	plain := strings.ToLower(variableUse.ReplaceAllString(name, "x"))
	if name != "" && (len(plain) > maxHostnameBytes || validation.IsDNS1123Subdomain(plain) != nil || strings.ContainsFunc(name, unicode.IsControl)) {
		errs.add("spec.hostname", fmt.Sprintf("%.80q is not a host name", name),
			fmt.Sprintf("use up to %d letters, digits, '-' and '.', as in db-$(SKERRY_REPLICA)", maxHostnameBytes))
	}
}

func checkISPs(isps []string, errs *FieldErrors) {
	const path Path = "spec.isps"
	if !errs.checkCount(path, len(isps), maxISPs) {
		return
	}
	for i, isp := range isps {
		if slices.Contains(isps[:i], isp) {
			errs.add(path.Index(i), fmt.Sprintf("%.80q is listed twice", isp), "remove one")
		} else {
			errs.check(path.Index(i), schemas.CheckName(isp))
		}
	}
}

func admitStopping(spec *schemas.AppSpec, errs *FieldErrors) {
	switch spec.WhenDisconnected {
	case "":
		spec.WhenDisconnected = schemas.DisconnectedReplace
	case schemas.DisconnectedReplace, schemas.DisconnectedKeep, schemas.DisconnectedStop:
	default:
		errs.add("spec.whenDisconnected", fmt.Sprintf("%.80q is not known", spec.WhenDisconnected),
			"use replace (a lost node's tasks start elsewhere), keep (they are never replaced) or stop (they end before they are replaced)")
	}
	const grace Path = "spec.disconnectedGracePeriodSeconds"
	if errs.checkRange(grace, spec.DisconnectedGracePeriodSeconds, 0, maxAwaySeconds) &&
		spec.DisconnectedGracePeriodSeconds > 0 && spec.WhenDisconnected == schemas.DisconnectedKeep {
		errs.add(grace, "has no effect with whenDisconnected: keep", "remove one of them")
	}
	if spec.TerminationGracePeriodSeconds == nil {
		spec.TerminationGracePeriodSeconds = new(defaultGraceSeconds)
	}
	errs.checkRange("spec.terminationGracePeriodSeconds", *spec.TerminationGracePeriodSeconds, 0, daySeconds)
}
