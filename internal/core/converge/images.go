package converge

import (
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxPullsAhead bounds the pulls that no task waits for. Others are not
	// bounded, so that a pull that hangs holds up only the tasks that need it.
	maxPullsAhead = 3
	// pullBackOff is how many doublings ahead of other steps a pull's back-off starts.
	pullBackOff = 2
)

// images tracks the pulls that tasks need and that the command asks for.
type images struct {
	pulls map[string]*pull
}

type pull struct {
	status schemas.ImageStatus
	// asked is the command's request for the image, or 0. The status answers status.Request.
	asked  uint64
	needed bool
	busy   bool
	// ended is the tick at which the last pull did.
	ended    uint64
	failures int
	retryAt  time.Time
}

func (p *pull) outstanding() bool {
	return p.needed || p.asked != 0 && (p.status.Request != p.asked || p.status.State != schemas.ImagePresent)
}

func (im *images) get(image string) *pull {
	p := im.pulls[image]
	if p == nil {
		p = &pull{status: schemas.ImageStatus{Image: image, State: schemas.ImageWaiting}}
		im.pulls[image] = p
	}
	return p
}

func (im *images) request(requests []schemas.ImagePull) {
	asked := map[string]uint64{}
	for _, request := range requests {
		asked[request.Image] = request.Request
		im.get(request.Image)
	}
	for image, p := range im.pulls {
		if p.asked != asked[image] {
			p.asked, p.failures, p.retryAt = asked[image], 0, time.Time{}
		}
	}
}

func (im *images) next(needed map[string]bool, due func(time.Time) bool) []string {
	for image := range needed {
		im.get(image)
	}
	ahead := 0
	for image, p := range im.pulls {
		p.needed = needed[image]
		if p.busy && !p.needed {
			ahead++
		}
		if !p.busy && !p.needed && p.asked == 0 {
			delete(im.pulls, image)
		}
	}
	var pulls []string
	for _, image := range slices.Sorted(maps.Keys(im.pulls)) {
		p := im.pulls[image]
		if p.busy || !p.outstanding() || !p.needed && ahead >= maxPullsAhead || !due(p.retryAt) {
			continue
		}
		if !p.needed {
			ahead++
		}
		// The last error stays in view while the pull is tried again.
		p.busy, p.status = true, schemas.ImageStatus{Image: image, State: schemas.ImagePulling, Request: p.asked, Error: p.status.Error}
		pulls = append(pulls, image)
	}
	return pulls
}

func (m *Machine) neededImages() map[string]bool {
	needed := map[string]bool{}
	for _, t := range m.tasks {
		if t.needsImage && !t.leaving() {
			needed[t.template.Image] = true
		}
	}
	return needed
}

// WantsPull reports whether a pull that is under way is still of use, as of the last Next.
func (m *Machine) WantsPull(image string) bool {
	p := m.images.pulls[image]
	return p != nil && (p.needed || p.asked != 0)
}

// Progress notes how far a pull is.
func (m *Machine) Progress(image string, doneBytes, totalBytes int64) {
	if p := m.images.pulls[image]; p != nil && p.busy {
		p.status.DoneBytes, p.status.TotalBytes = doneBytes, totalBytes
	}
}

// Pulled takes the result of a pull. With failure empty, the image is there.
func (m *Machine) Pulled(image, failure string, now time.Time) {
	p := m.images.get(image)
	p.busy, p.needed, p.ended, p.status.Error = false, false, m.nextTick(), failure
	if failure == "" {
		p.status.State, p.failures = schemas.ImagePresent, 0
	} else {
		p.failures++
		p.status.State, p.retryAt = schemas.ImageFailed, now.Add(backOff(p.failures+pullBackOff))
	}
	for _, t := range m.sortedTasks() {
		if !t.needsImage || t.leaving() || t.template.Image != image {
			continue
		}
		if failure == "" {
			t.needsImage = false
		} else {
			m.block(t, schemas.ReasonPullFailed, failure, now)
		}
	}
}

// Holds takes the images that the machine held at the start of a listing. One
// may have come by other means, such as a local build, or gone.
func (m *Machine) Holds(listing Listing, held func(image string) bool) {
	for image, p := range m.images.pulls {
		if p.status.State == schemas.ImagePresent && p.ended < listing.tick && !held(image) {
			p.status = schemas.ImageStatus{Image: image, State: schemas.ImageWaiting}
		}
	}
	for _, t := range m.tasks {
		if t.needsImage && held(t.template.Image) {
			t.needsImage = false
		}
	}
}

// Pulls returns the status of every image that is asked for or being pulled, by name.
func (m *Machine) Pulls() []schemas.ImageStatus {
	var statuses []schemas.ImageStatus
	for _, image := range slices.Sorted(maps.Keys(m.images.pulls)) {
		statuses = append(statuses, m.images.pulls[image].status)
	}
	return statuses
}
