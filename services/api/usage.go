package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// One request asks up to maxMeasured nodes, maxMeasuring at a time.
	maxMeasured  = 1000
	maxMeasuring = 100
	// Each gets measureTimeout to answer, and all together surveyTimeout.
	measureTimeout = 12 * time.Second
	surveyTimeout  = 50 * time.Second
)

// gauge asks nodes what is being used, only while someone waits for the answer.
type gauge struct {
	*Server
	asking turns
}

type usageInput struct {
	Tenant string `query:"tenant"`
	App    string `query:"app"`
	Site   string `query:"site"`
}

func (g *gauge) tasks(ctx context.Context, in *usageInput) ([]schemas.Measured, error) {
	tasks, err := g.listTasks(ctx, &tasksInput{Tenant: in.Tenant, App: in.App, Site: in.Site})
	if err != nil {
		return nil, err
	}
	rows := make([]schemas.Measured, len(tasks))
	for i, task := range tasks {
		rows[i] = schemas.Measured{Tenant: task.Tenant, App: task.App, Task: task.ID, Site: task.Site, Node: task.Node}
	}
	return rows, g.fill(ctx, rows, schemas.UsageRequest{Tenant: within(ctx, in.Tenant), App: in.App})
}

func (g *gauge) nodes(ctx context.Context, in *siteInput) ([]schemas.Measured, error) {
	rows, err := read(ctx, g.Server, func(st *state.State) ([]schemas.Measured, error) {
		rows := []schemas.Measured{}
		for _, node := range in.nodes(st) {
			row := schemas.Measured{Site: node.ID.Site, Node: node.ID.Host}
			if node.Resource != nil {
				row.Capacity = node.Resource.Capacity
			}
			rows = append(rows, row)
		}
		return rows, nil
	})
	if err != nil {
		return nil, err
	}
	return rows, g.fill(ctx, rows, schemas.UsageRequest{Machine: true})
}

// fill gives each row its usage, or the reason for having none.
func (g *gauge) fill(ctx context.Context, rows []schemas.Measured, request schemas.UsageRequest) error {
	byNode := map[schemas.NodeID][]*schemas.Measured{}
	for i, row := range rows {
		node := schemas.NodeID{Site: row.Site, Host: row.Node}
		byNode[node] = append(byNode[node], &rows[i])
	}
	if len(byNode) > maxMeasured {
		return intent.Refuse(intent.Invalid, "this would ask %d nodes, and the limit is %d; name a site with --site", len(byNode), maxMeasured)
	}
	done, err := g.asking.take(ctx)
	if err != nil {
		return err
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(maxMeasuring)
	for node, rows := range byNode {
		group.Go(func() error {
			g.fillNode(ctx, node, rows, request)
			return nil
		})
	}
	return group.Wait()
}

func (g *gauge) fillNode(ctx context.Context, node schemas.NodeID, rows []*schemas.Measured, request schemas.UsageRequest) {
	answer, err := g.ask(ctx, node, request)
	for _, row := range rows {
		usage, measured := answer.Tasks[row.Task]
		if request.Machine && answer.Machine != nil {
			usage, measured = *answer.Machine, true
		}
		switch {
		case err != nil:
			row.Unknown = err.Error()
		case measured && min(usage.CPUMillis, usage.MemoryBytes, usage.InBits, usage.OutBits) >= 0:
			row.Usage = &usage
		case request.Machine:
			row.Unknown = "it could not measure itself"
		default:
			row.Unknown = "it is not running, or its runtime did not answer"
		}
	}
}

func (g *gauge) ask(ctx context.Context, node schemas.NodeID, request schemas.UsageRequest) (answer schemas.NodeUsage, err error) {
	if ctx.Err() != nil {
		return answer, fmt.Errorf("there was no time left to ask %s", node)
	}
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	stream, err := g.DialBack(ctx, node, schemas.OpenStream{Usage: &request})
	if err != nil {
		return answer, err
	}
	if json.NewDecoder(io.LimitReader(stream, report.MaxBytes)).Decode(&answer) != nil {
		return answer, fmt.Errorf("%s did not finish its answer", node)
	}
	return answer, nil
}
