package kinds

import (
	"fmt"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// MaxReplicas bounds an app's replicas.
const MaxReplicas = 100_000

const (
	maxPerSite          = 1000
	maxISPs             = 16
	defaultGraceSeconds = 10
	maxGraceSeconds     = 24 * 60 * 60
	maxAwaySeconds      = 30 * maxGraceSeconds
)

// agentVariables are set for every task, beside one for each port.
var agentVariables = []string{"SKERRY_SITE", "SKERRY_NODE", "SKERRY_PUBLIC_IP", "SKERRY_TASK", "SKERRY_REPLICA"}

func admitApp(_ string, spec *schemas.AppSpec, errs *FieldErrors) {
	errs.check("spec.image", CheckImage(spec.Image))
	admitScale(spec, errs)
	checkCommand(spec, errs)
	admitRequests("spec.resources", &spec.Resources, errs)
	checkISPs(spec.ISPs, errs)
	admitPorts(spec.Ports, errs)
	checkEnv(spec, errs)
	constraints{errs: errs, strict: true}.admit(spec)
	admitStopping(spec, errs)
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

func checkCommand(spec *schemas.AppSpec, errs *FieldErrors) {
	if len(spec.Command) > 0 && spec.Command[0] == "" {
		errs.add("spec.command[0]", "is empty", "name the program to run, or leave command out to run the image's own")
	}
	for i, word := range spec.Command {
		errs.checkText(Path("spec.command").Index(i), word)
	}
	for i, word := range spec.Args {
		errs.checkText(Path("spec.args").Index(i), word)
	}
}

func checkEnv(spec *schemas.AppSpec, errs *FieldErrors) {
	if len(spec.Env) == 0 {
		return
	}
	reserved := map[string]bool{}
	for _, name := range agentVariables {
		reserved[name] = true
	}
	for _, port := range spec.Ports {
		reserved[port.Variable()] = true
	}
	for _, key := range sortedKeys(spec.Env) {
		path := Path("spec.env").Field(key)
		switch {
		case key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' || r == '=' }):
			errs.add(path, "is not a valid variable name", "use printable ASCII without spaces or '='")
		case reserved[key]:
			errs.add(path, "is set by Skerry for each task", "remove it, or use another name")
		}
		errs.checkText(path, spec.Env[key])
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
	errs.checkRange("spec.terminationGracePeriodSeconds", *spec.TerminationGracePeriodSeconds, 0, maxGraceSeconds)
}
