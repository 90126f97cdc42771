package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/plan"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

// namedNodes of one step of a plan are shown.
const namedNodes = 6

func (c *cli) plan() *cobra.Command {
	var request schemas.PlanRequest
	var paths []string
	var fleetFile, policyDir string
	command := c.tenanted(c.local(&cobra.Command{
		Use: "plan [-f FILE|DIR|-] [--without site/SITE]", Short: "Show what an apply, or the loss of a site, would do; change nothing", Args: arguments(0, 0),
		Long: "Show what an apply, or the loss of a site or node, would do, and change nothing. A Kubernetes Pod\n" +
			"stands for an app of one replica. The exit status is 0 even if replicas would stay pending.",
		Example: "  skerry plan -f web.yaml --explain\n  skerry plan --without site/harbour\n" +
			"  kubectl get nodes,pods -A -o json > fleet.json && skerry plan --fleet fleet.json -f pod.yaml",
	}, func(ctx context.Context, _ []string) (err error) {
		if len(paths)+len(request.Without) == 0 {
			return errors.New("there is nothing to plan; write skerry plan -f FILE, or skerry plan --without site/SITE")
		}
		if len(paths) > 0 {
			set := c.manifests()
			set.Pods = fleetFile != ""
			if request.Manifests, err = readManifests(&set, paths); err != nil {
				return err
			}
		}
		var files []schemas.PolicyFile
		var under *policy.Policy
		if policyDir != "" {
			if files, under, err = c.readPolicy(ctx, policyDir); err != nil {
				return err
			}
			request.Policy = &schemas.Policy{Files: files}
		}
		var planned schemas.Plan
		if fleetFile != "" {
			planned, err = planOnFile(ctx, fleetFile, under, request)
		} else {
			err = briefly(ctx, func(ctx context.Context, centre *client.Client) (err error) {
				planned, err = centre.Plan(ctx, request)
				return err
			})
		}
		if err != nil {
			return err
		}
		return show(c, planned, func(p *page) { writePlan(p, planned) })
	}))
	flags := command.Flags()
	flags.StringArrayVarP(&paths, "filename", "f", nil, fileHelp)
	flags.StringVar(&fleetFile, "fleet", "", "plan on what kubectl get nodes,pods -A -o json printed, with no server")
	flags.StringVar(&policyDir, "policy", "", "plan under the policy in this folder")
	flags.StringSliceVar(&request.Without, "without", nil, "take site/SITE, node/SITE/HOST or cluster/NAME as lost; may be repeated")
	flags.BoolVar(&request.Explain, "explain", false, "add every node's verdict for each app's first replica")
	return command
}

func planOnFile(ctx context.Context, name string, under *policy.Policy, request schemas.PlanRequest) (schemas.Plan, error) {
	fleet, err := manifest.ReadFleet(name, time.Now().UTC())
	if err != nil {
		return schemas.Plan{}, err
	}
	if under == nil {
		under = policy.Stored(ctx, schemas.Policy{})
	}
	return fleet.Run(ctx, under, request)
}

var (
	outcomes = map[schemas.Outcome]string{
		schemas.OutcomeCreated: " would be created", schemas.OutcomeConfigured: " would change", schemas.OutcomeUnchanged: " is unchanged",
	}
	planCauses = map[string]string{
		schemas.CauseScale:     "",
		schemas.CauseUpdate:    ", for the new revision",
		schemas.CauseMakeRoom:  ", each before its successor, as both do not fit",
		schemas.CauseNodeLost:  ", for the lost nodes",
		schemas.CausePreempted: ", as an app of higher priority needs the room",
		schemas.CauseEmptied:   ", which cannot move",
		schemas.CauseDrain:     ", for the drain",
		schemas.CauseRebalance: ", for a better spread or an earlier tier",
		schemas.CauseJob:       ", of a job that runs to its end",
		workload.StaysVolume:   ", whose volumes are there",
		plan.StrandedBudget:    ", which the app's budget does not let stop",
		plan.StrandedKept:      ", which are never replaced (whenDisconnected: keep)",
		plan.StrandedLocal:     ", which belong to their site or node",
		plan.StrandedNoRoom:    ", for which there is no room elsewhere",
	}
)

func writePlan(p *page, planned schemas.Plan) {
	var starts, stops, pending, stranded, divided int
	for _, app := range planned.Apps {
		if app.Division != nil || len(app.SharesBefore) > 0 {
			divided++
		}
		starts, stops, pending, stranded = starts+len(app.Placed), stops+len(app.Stopped), pending+app.Pending, stranded+len(app.Stranded)
		p.linef("%s/%s%s: %d wanted, %d pending", app.Tenant, app.Name, outcomes[app.Outcome], app.Desired, app.Pending)
		writeAppSteps(p, app, "strand")
		if len(app.Candidates) > 0 {
			p.row("", "NODE", "FITS", "SCORE", "WHY")
		}
		for _, c := range app.Candidates {
			switch node := c.Site + "/" + c.Node; {
			case !c.Feasible:
				p.row("", node, "no", "-", strings.Join(c.Reasons, "; "))
			case c.LastResort != "":
				p.row("", node, "last resort", strconv.Itoa(c.Score), c.LastResort)
			default:
				p.row("", node, "yes", strconv.Itoa(c.Score), listScores(c.Scores))
			}
		}
		p.row()
	}
	if planned.Unfinished {
		p.linef("An update goes on beyond these steps.")
	}
	if divided > 0 {
		p.linef("The Pods in clusters are not counted as tasks below.")
	}
	p.linef("In all, %s would start, %d stop, %d be stranded and %d stay pending (policy %s). Nothing was changed.",
		units.Count(starts, "task"), stops, stranded, pending, planned.Policy)
}

func because(cause string) string {
	if why, known := planCauses[cause]; known {
		return why
	}
	return " (" + cause + ")"
}

func writeAppSteps(p *page, app schemas.PlannedApp, stay string) {
	for _, line := range changedShares(app) {
		p.linef("  %s", line)
	}
	if app.Division != nil {
		writeClusterRefusals(p, app.Division)
	}
	writeSteps(p, "start", app.Placed)
	writeSteps(p, "stop", app.Stopped)
	writeSteps(p, stay, app.Stranded)
	writeRefusals(p, app.Refusals, app.Nearest)
	if app.Note != "" {
		p.linef("  %s", app.Note)
	}
}

// writeSteps has a line for each cause.
func writeSteps(p *page, verb string, tasks []schemas.PlannedTask) {
	byCause := map[string]map[string]int{}
	for _, task := range tasks {
		if byCause[task.Cause] == nil {
			byCause[task.Cause] = map[string]int{}
		}
		byCause[task.Cause][task.Site+"/"+task.Node]++
	}
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		var names []string
		total := 0
		for _, node := range slices.Sorted(maps.Keys(byCause[cause])) {
			count := byCause[cause][node]
			if total += count; count > 1 {
				node += fmt.Sprintf(" (%d)", count)
			}
			names = append(names, node)
		}
		if len(names) > namedNodes {
			names = append(names[:namedNodes-1], fmt.Sprintf("and %d more nodes", len(names)-namedNodes+1))
		}
		p.linef("  %s %d%s: %s", verb, total, because(cause), strings.Join(names, ", "))
	}
}
