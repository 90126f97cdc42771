package observe

import (
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// readImages concludes what the node's latest word on its images says of its own tasks.
func (c *conclusion) readImages() {
	images := c.heard.images
	if c.heard.pulling = false; images == nil {
		for _, task := range c.node.Tasks {
			c.heard.pulling = c.heard.pulling || task.Ahead != nil && !task.Ahead.Done
		}
		return
	}
	for _, task := range state.SortedTasks(c.node.Tasks) {
		if task.Orphan {
			continue
		}
		c.resolve(task, task.Revision, images.Digests)
		next := c.state.Next(task)
		if next == nil {
			continue
		}
		c.resolve(task, next, images.Digests)
		at := slices.IndexFunc(images.Ahead, func(p schemas.Pulled) bool { return p.Template == next.Hash })
		if c.heard.pulling = c.heard.pulling || !task.Ahead.Done; at < 0 || task.Ahead.Done || task.Ahead.Error != "" && images.Ahead[at].Error != "" {
			continue
		}
		event := task.Event(schemas.EventTaskPulledAhead, state.Reconciler)
		if event.Revision, event.Message = next.Number, images.Ahead[at].Error; event.Message != "" {
			event.Reason = schemas.ReasonPullFailed
		}
		c.events = append(c.events, event)
	}
}

// resolve takes a node's word for the tags of a revision that it has been given, if they have no digest yet.
func (c *conclusion) resolve(task *state.Task, revision *state.Revision, found []schemas.Digest) {
	for _, d := range found {
		version := c.state.Apps[task.App].Numbered(revision.Number)
		key := resolving{version, d.Image}
		if d.Template != revision.Hash || version == nil || version.Digests[d.Image] != "" || c.resolved[key] ||
			!slices.ContainsFunc(revision.Template.Containers(), func(in schemas.TaskContainer) bool { return in.Image == d.Image }) {
			continue
		}
		c.resolved[key] = true
		c.aboutNode(schemas.EventAppResolved, schemas.EventData{
			Tenant: task.App.Tenant, App: task.App.Name, Revision: revision.Number, Image: d.Image, Digest: d.Digest, Message: d.Image + " is " + d.Digest,
		})
	}
}

type resolving struct {
	version *state.Version
	image   string
}

func (c *conclusion) findDropped(list *schemas.Containers) {
	for _, volume := range c.node.Drop {
		if slices.Contains(list.Dropped, volume) {
			c.aboutNode(schemas.EventVolumeRemoved, schemas.EventData{Tenant: volume.Tenant, Name: volume.Name, Message: "the volume " + volume.Name + " is gone"})
		}
	}
}
