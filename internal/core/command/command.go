// Package command derives each node's command from the state.
package command

import (
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// MaxBytes bounds the tasks and the pulls ahead in a command, which is one message.
const MaxBytes = 832 << 10

// For returns everything that a node should run and hold.
func For(s *state.State, node *state.Node) schemas.Command {
	command := schemas.Command{
		Version: schemas.CommandVersion, Node: node.ID, Log: s.Fleet.Log, Revision: node.Revision, Timings: s.TimingsOf(node.ID.Site),
		Centres:   s.Centres(),
		Tasks:     []schemas.Assignment{},
		Templates: map[string]schemas.Template{},
		Zombies:   slices.Sorted(maps.Keys(node.Zombies)),
		Images:    Pulls(s, node.ID.Site),
		Mirrors:   s.SiteSettings[node.ID.Site].Mirrors,
		Keep:      slices.Sorted(maps.Keys(node.Kept)),
		Drop:      node.Drop,
	}
	if s.Fleet.Resumed {
		command.Supersedes = s.Fleet.Former
	}
	size := node.Usage.CommandBytes
	describe := func(app *state.App, revision *state.Revision) {
		if _, described := command.Templates[revision.Hash]; !described {
			command.Templates[revision.Hash] = revision.Template
			command.Digests = append(command.Digests, digests(app, revision)...)
		}
	}
	for _, task := range state.SortedTasks(node.Tasks) {
		app := s.Apps[task.App]
		if next := s.Next(task); next != nil && !slices.Contains(command.Ahead, next.Hash) && size+next.Bytes <= MaxBytes {
			command.Ahead, size = append(command.Ahead, next.Hash), size+next.Bytes
			describe(app, next)
		}
		if task.Commanded() {
			command.Tasks = append(command.Tasks, schemas.Assignment{
				Task: task.ID, Template: task.Revision.Hash, HostPorts: task.Placement.HostPorts, Address: task.Address(),
				Slot: task.Placement.Slot, Metered: app.Spec.Autoscale != nil,
			})
			describe(app, task.Revision)
		} else if task.Keep {
			command.Keep = append(command.Keep, task.ID)
		}
	}
	return command
}

func digests(app *state.App, revision *state.Revision) (found []schemas.Digest) {
	version := app.Numbered(revision.Number)
	if version == nil || len(version.Digests) == 0 {
		return nil
	}
	for _, c := range revision.Template.Containers() {
		if d := (schemas.Digest{Template: revision.Hash, Image: c.Image, Digest: version.Digests[c.Image]}); d.Digest != "" && !slices.Contains(found, d) {
			found = append(found, d)
		}
	}
	return found
}

// Pulls lists the images that the nodes of a site should hold, each with its latest request.
func Pulls(s *state.State, site string) []schemas.ImagePull {
	latest := map[string]uint64{}
	for request, seq := range s.Pulls {
		if request.Site == "" || request.Site == site {
			latest[request.Image] = max(latest[request.Image], seq)
		}
	}
	var pulls []schemas.ImagePull
	for _, image := range slices.Sorted(maps.Keys(latest)) {
		pulls = append(pulls, schemas.ImagePull{Image: image, Request: latest[image]})
	}
	return pulls
}
