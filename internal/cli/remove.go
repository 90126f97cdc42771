package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

func (u *upkeep) remove(ctx context.Context) error {
	ids, ready, err := u.toRemove(ctx)
	if err != nil {
		return err
	}
	var moves schemas.Moves
	if ready {
		if moves, err = u.set(ctx, schemas.Emptying, u.DryRun); err != nil {
			return err
		}
	}
	if ready && !u.DryRun {
		left, err := u.awaitMoves(ctx, moves)
		if err != nil {
			return fmt.Errorf("%w\n%s is not removed; run this again, or uncordon it", err, u.target())
		}
		if len(left) > 0 {
			return fmt.Errorf("%s is not removed, as it still has %s; run this again, or uncordon it", u.target(), listTasks(left))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, id := range ids {
		if !u.DryRun {
			err = u.centre.RemoveNode(ctx, id)
		} else if !ready {
			err = u.centre.CheckRemoveNode(ctx, id)
		}
		if err != nil {
			return err
		}
	}
	text := func(p *page) {
		if u.DryRun {
			writeMoves(p, moves)
		}
		p.row(u.outcome("removed"))
	}
	if u.Node != "" {
		return show(u.cli, ids[0], text)
	}
	return show(u.cli, ids, text)
}

// toRemove lists the nodes, and says whether any is ready. Without force, it refuses if data or work would be lost with them.
func (u *upkeep) toRemove(ctx context.Context) (ids []schemas.NodeID, ready bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	nodes, err := u.centre.Nodes(ctx, u.Site)
	if err != nil {
		return nil, false, err
	}
	for _, node := range nodes {
		if u.Node == "" || node.Name == u.Node {
			ids, ready = append(ids, schemas.NodeID{Site: node.Site, Host: node.Name}), ready || node.State == schemas.NodeReady
		}
	}
	switch {
	case len(ids) == 0 && u.Node == "":
		return nil, false, fmt.Errorf("site %q has no nodes; see skerry get sites", u.Site)
	case len(ids) == 0: // one that was revoked is not listed, but can be removed
		return []schemas.NodeID{{Site: u.Site, Host: u.Node}}, false, nil
	case u.force:
		return ids, ready, nil
	}

	volumes, err := u.centre.Volumes(ctx, "")
	if err != nil {
		return nil, false, err
	}
	var held []string
	for _, volume := range volumes {
		if !volume.Deleting && slices.Contains(ids, schemas.NodeID{Site: volume.Site, Host: volume.Node}) {
			held = append(held, volume.String())
		}
	}
	if len(held) > 0 {
		return nil, false, fmt.Errorf("%s holds the data of %s; see skerry get volumes -A, or give it up with --force", u.target(), listSome(held))
	}
	if !ready {
		return ids, false, nil
	}
	moves, err := u.set(ctx, schemas.Draining, true)
	for _, app := range moves.Apps {
		for _, task := range app.Stranded {
			if task.Cause != workload.StaysLocal {
				return nil, false, fmt.Errorf("%s has tasks of %s/%s%s; make room or wait, or stop them with --force", u.target(), app.Tenant, app.Name, because(task.Cause))
			}
		}
	}
	return ids, true, err
}
