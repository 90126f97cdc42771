package converge

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxPullsAhead bounds the pulls that no task or rollout waits for. Others are not
	// bounded, so that a pull that hangs holds up only the tasks that need it.
	maxPullsAhead = 3
	// pullBackOff is how many doublings ahead of other steps a pull's back-off starts.
	pullBackOff = 2
)

// images tracks the pulls that tasks need and that the command asks for.
type images struct {
	// pulls are by Key.
	pulls map[string]*pull
}

type pull struct {
	Pull
	status schemas.ImageStatus
	// asked is the command's request for the image, or 0. The status answers status.Request.
	asked uint64
	// needed is set while a task waits for it, and ahead while a template of the command's Ahead has it.
	needed, ahead bool
	busy          bool
	// ended is the tick at which the last pull did.
	ended    uint64
	failures int
	retryAt  time.Time
}

func (p *pull) outstanding() bool {
	absent := p.status.State != schemas.ImagePresent
	return p.needed || p.ahead && absent || p.asked != 0 && (p.status.Request != p.asked || absent)
}

func (p *pull) urgent() bool { return p.needed || p.ahead }

func (im *images) get(wanted Pull) *pull {
	p := im.pulls[wanted.Key]
	if p == nil {
		p = &pull{Pull: wanted, status: schemas.ImageStatus{Image: wanted.Image, State: schemas.ImageWaiting}}
		im.pulls[wanted.Key] = p
	}
	return p
}

func (im *images) request(requests []schemas.ImagePull) {
	asked := map[string]uint64{}
	for _, request := range requests {
		asked[request.Image] = request.Request
		im.get(Pull{Key: request.Image, Image: request.Image})
	}
	for image, p := range im.pulls {
		if p.asked != asked[image] {
			p.asked, p.failures, p.retryAt = asked[image], 0, time.Time{}
		}
	}
}

func (im *images) next(due func(time.Time) bool) []string {
	idle := 0
	for key, p := range im.pulls {
		if p.busy && !p.urgent() {
			idle++
		}
		if !p.busy && !p.urgent() && p.asked == 0 {
			delete(im.pulls, key)
		}
	}
	var pulls []string
	for _, key := range slices.Sorted(maps.Keys(im.pulls)) {
		p := im.pulls[key]
		if p.busy || !p.outstanding() || !p.urgent() && idle >= maxPullsAhead || !due(p.retryAt) {
			continue
		}
		if !p.urgent() {
			idle++
		}
		// The last error stays in view while the pull is tried again.
		p.busy, p.Afresh = true, p.asked != 0
		p.status = schemas.ImageStatus{Image: p.Image, State: schemas.ImagePulling, Request: p.asked, Error: p.status.Error}
		pulls = append(pulls, key)
	}
	return pulls
}

// ahead yields the templates whose images the command wants before their tasks, by hash.
func (m *Machine) ahead() iter.Seq2[string, *schemas.Template] {
	return func(yield func(string, *schemas.Template) bool) {
		if m.command == nil {
			return
		}
		for _, hash := range m.command.Ahead {
			if template, ok := m.command.Templates[hash]; ok && !yield(hash, &template) {
				return
			}
		}
	}
}

// lacks has the pulls that a task waits for.
func (m *Machine) lacks(t *task) []Pull {
	if !t.needsImage || t.leaving() {
		return nil
	}
	return slices.DeleteFunc(m.pullsOf(t.assignment.Template, &t.template), func(p Pull) bool { return slices.Contains(t.pulled, p.Key) })
}

func (m *Machine) nextPulls(tasks []*task, steps *Steps, due func(time.Time) bool) {
	for _, p := range m.images.pulls {
		p.needed, p.ahead = false, false
	}
	for _, t := range tasks {
		for _, wanted := range m.lacks(t) {
			m.images.get(wanted).needed = true
		}
	}
	for hash, template := range m.ahead() {
		if m.use != NoImages && m.pin(hash, template, steps, due) {
			for _, wanted := range m.pullsOf(hash, template) {
				m.images.get(wanted).ahead = true
			}
		}
	}
	steps.Pulls = m.images.next(due)
}

// Pull describes one of Steps.Pulls, until it is answered.
func (m *Machine) Pull(key string) Pull { return m.images.get(Pull{Key: key, Image: key}).Pull }

// WantsPull reports whether a pull that is under way is still of use, as of the last Next.
func (m *Machine) WantsPull(key string) bool {
	p := m.images.pulls[key]
	return p != nil && (p.urgent() || p.asked != 0)
}

// Progress notes how far a pull is.
func (m *Machine) Progress(key string, doneBytes, totalBytes int64) {
	if p := m.images.pulls[key]; p != nil && p.busy {
		p.status.DoneBytes, p.status.TotalBytes = doneBytes, totalBytes
	}
}

// Pulled takes the result of a pull. With failure empty, the image is there.
func (m *Machine) Pulled(key, failure string, now time.Time) {
	p := m.images.get(Pull{Key: key, Image: key})
	p.busy, p.needed, p.ended, p.status.Error = false, false, m.nextTick(), failure
	if failure == "" {
		p.status.State, p.failures = schemas.ImagePresent, 0
		m.lookAgain(p.Reference())
	} else {
		p.failures++
		p.status.State, p.retryAt = schemas.ImageFailed, now.Add(backOff(p.failures+pullBackOff))
	}
	for _, t := range m.sortedTasks() {
		switch {
		case !slices.ContainsFunc(m.lacks(t), func(p Pull) bool { return p.Key == key }):
		case failure == "":
			t.pulled = append(t.pulled, key)
			t.needsImage = len(m.lacks(t)) > 0
		case !t.running:
			m.block(t, schemas.ReasonPullFailed, failure, now)
		}
	}
}

// Holds takes the images that the machine held at the start of a listing. One
// may have come by other means, such as a local build, or gone.
func (m *Machine) Holds(listing Listing, held func(Pull) bool) {
	for _, p := range m.images.pulls {
		if p.status.State == schemas.ImagePresent && p.ended < listing.tick && !held(p.Pull) {
			p.status = schemas.ImageStatus{Image: p.Image, State: schemas.ImageWaiting}
		}
	}
	for _, t := range m.tasks {
		t.needsImage = slices.ContainsFunc(m.lacks(t), func(p Pull) bool { return !held(p) })
	}
}

// Pulls returns the status of every image that is asked for or being pulled, by name.
// Of several with one name, it is the one that was asked for, or else one that is not there yet.
func (m *Machine) Pulls() []schemas.ImageStatus {
	byName := map[string]*pull{}
	for _, key := range slices.Sorted(maps.Keys(m.images.pulls)) {
		p := m.images.pulls[key]
		if other := byName[p.Image]; other == nil || p.asked != 0 || other.asked == 0 && other.status.State == schemas.ImagePresent {
			byName[p.Image] = p
		}
	}
	var statuses []schemas.ImageStatus
	for _, image := range slices.Sorted(maps.Keys(byName)) {
		statuses = append(statuses, byName[image].status)
	}
	return statuses
}
