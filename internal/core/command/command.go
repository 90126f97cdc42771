// Package command derives each node's command from the state.
package command

import (
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// For returns everything that a node should run and hold.
func For(s *state.State, node *state.Node) schemas.Command {
	command := schemas.Command{
		Version: schemas.CommandVersion, Node: node.ID, Log: s.Fleet.Log, Revision: node.Revision, Timings: s.TimingsOf(node.ID.Site),
		Centres:   s.Centres(),
		Tasks:     []schemas.Assignment{},
		Templates: map[string]schemas.Template{},
		Zombies:   slices.Sorted(maps.Keys(node.Zombies)),
		Images:    Pulls(s, node.ID.Site),
	}
	if s.Fleet.Resumed {
		command.Supersedes = s.Fleet.Former
	}
	for _, task := range state.SortedTasks(node.Tasks) {
		if task.Stopping() {
			continue
		}
		command.Tasks = append(command.Tasks, schemas.Assignment{Task: task.ID, Template: task.Revision.Hash, HostPorts: task.Placement.HostPorts})
		command.Templates[task.Revision.Hash] = task.Revision.Template
	}
	return command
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
