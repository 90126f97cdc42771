package converge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

// digestWait is how long a node that has found a digest waits for the fleet's, before it goes on with its own.
const digestWait = 3 * time.Second

// ImageUse is what a runtime makes of images.
type ImageUse int

// The uses of images.
const (
	ByName   ImageUse = iota // it pulls them as templates name them
	ByDigest                 // it pins each tag to a digest
	NoImages
)

// UseImages is called before the first Next, if the use is not ByName.
func (m *Machine) UseImages(use ImageUse) { m.use = use }

// Lookup asks what a tag of a template, by its hash, stands for.
type Lookup struct {
	Hash, Image string
	Template    schemas.Template
}

type tag struct{ hash, image string }

type lookup struct {
	busy bool
	// digest is empty if the image is the node's own, or if the lookup failed. That is made once more after a pull.
	digest          string
	failed, retried bool
	// settled is set once it is past waitUntil.
	waitUntil time.Time
	settled   bool
}

// given is the command's digest for a tag.
func (m *Machine) given(hash, image string) string {
	if i := slices.IndexFunc(m.command.Digests, func(d schemas.Digest) bool { return d.Template == hash && d.Image == image }); i >= 0 {
		return m.command.Digests[i].Digest
	}
	return ""
}

func (m *Machine) pinnable(c *schemas.TaskContainer) bool {
	return m.use == ByDigest && c.PullPolicy != schemas.PullNever && !strings.Contains(c.Image, "@")
}

// open has the lookup of each tag of a template to which the command gives no digest.
func (m *Machine) open(hash string, template *schemas.Template) (tags []tag) {
	if m.use != ByDigest {
		return nil
	}
	for _, c := range template.Containers() {
		if m.pinnable(&c) && m.given(hash, c.Image) == "" {
			tags = append(tags, tag{hash, c.Image})
		}
	}
	return tags
}

// pin reports whether it is settled which images a template runs, and adds the lookups that it takes to steps.
func (m *Machine) pin(hash string, template *schemas.Template, steps *Steps, due func(time.Time) bool) bool {
	pinned := true
	for _, tag := range m.open(hash, template) {
		l := m.lookups[tag]
		if l == nil || l.failed && l.retried && !l.settled {
			l = &lookup{busy: true, retried: l != nil}
			m.lookups[tag] = l
			steps.Lookups = append(steps.Lookups, Lookup{Hash: hash, Image: tag.image, Template: *template})
		}
		l.settled = l.settled || !l.busy && due(l.waitUntil)
		pinned = pinned && l.settled
	}
	return pinned
}

// LookedUp takes the result of a Lookup. With digest empty, the image is run by its name.
func (m *Machine) LookedUp(step Lookup, digest string, failed bool, now time.Time) {
	l := m.lookups[tag{step.Hash, step.Image}]
	if l == nil || !l.busy {
		return
	}
	if l.busy, l.failed, l.settled = false, failed, true; report.IsDigest(digest) {
		l.digest, l.waitUntil, l.settled = digest, now.Add(digestWait), false
	}
}

// lookAgain follows the pull of a tag: the registry may have come back.
func (m *Machine) lookAgain(image string) {
	for tag, l := range m.lookups {
		if tag.image == image && l.failed && !l.retried {
			l.retried, l.settled = true, false
		}
	}
}

// Digests has what the node found for the tags to which the command gives none.
func (m *Machine) Digests() (digests []schemas.Digest) {
	for tag, l := range m.lookups {
		if l.digest != "" && m.given(tag.hash, tag.image) == "" {
			digests = append(digests, schemas.Digest{Template: tag.hash, Image: tag.image, Digest: l.digest})
		}
	}
	slices.SortFunc(digests, func(a, b schemas.Digest) int {
		return cmp.Or(cmp.Compare(a.Template, b.Template), cmp.Compare(a.Image, b.Image))
	})
	return digests[:min(len(digests), report.MaxDigests)]
}

// Pull is an image to get, and on whose behalf.
type Pull struct {
	// Key is what Steps.Pulls has. Unless it has a Tenant, that is Image with any digest.
	Key string
	// Image is as a template or the command names it, and Digest what that must stand for, if anything.
	Image, Digest string
	// Tenant is empty if the pull is the same for all. Otherwise Template has its credentials.
	Tenant   string
	Template *schemas.Template
	// Never is set if the node must hold it already, and Afresh if that is not enough.
	Never, Afresh bool
}

// Reference is the image with its digest.
func (p Pull) Reference() string {
	if p.Digest == "" {
		return p.Image
	}
	return p.Image + "@" + p.Digest
}

// pullsOf has one for each of a template's Containers, in their order.
func (m *Machine) pullsOf(hash string, template *schemas.Template) (pulls []Pull) {
	for _, c := range template.Containers() {
		p := Pull{Image: c.Image, Never: c.PullPolicy == schemas.PullNever}
		if m.pinnable(&c) {
			p.Digest = m.given(hash, c.Image)
			if l := m.lookups[tag{hash, c.Image}]; l != nil {
				p.Digest = cmp.Or(p.Digest, l.digest)
			}
		}
		// One app's wrong credentials must not hold up another's pull.
		if p.Key = p.Reference(); p.Never || len(template.PullSecrets) > 0 {
			p.Tenant, p.Template = template.Tenant, new(*template)
			p.Key = fmt.Sprintln(p.Key, p.Never, p.Tenant, template.PullSecrets)
		}
		pulls = append(pulls, p)
	}
	return pulls
}

// Ahead answers the command's: it has the templates whose images are all there, or one of whose pulls has failed.
func (m *Machine) Ahead() (answers []schemas.Pulled) {
	for hash, template := range m.ahead() {
		answer, waiting := schemas.Pulled{Template: hash}, false
		for _, tag := range m.open(hash, template) {
			waiting = waiting || m.lookups[tag] == nil || !m.lookups[tag].settled
		}
		for _, wanted := range m.pullsOf(hash, template) {
			p := m.images.pulls[wanted.Key]
			if m.use == NoImages || p != nil && p.status.State == schemas.ImagePresent {
				continue
			}
			if waiting = true; p != nil {
				answer.Error = cmp.Or(answer.Error, p.status.Error)
			}
		}
		if (!waiting || answer.Error != "") && len(answers) < report.MaxAhead {
			answers = append(answers, answer)
		}
	}
	return answers
}
