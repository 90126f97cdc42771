package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/process"
)

const (
	// pullStall is how long a pull may make no progress before it is started afresh, and mirrorStall before a mirror is passed over.
	pullStall     = 10 * time.Minute
	mirrorStall   = time.Minute
	lookupTimeout = 5 * time.Second
)

func (a *Agent) imageUse() converge.ImageUse {
	if _, pins := a.runtime.(runtimes.Registry); pins {
		return converge.ByDigest
	}
	if a.config.Runtime == process.Name {
		return converge.NoImages
	}
	return converge.ByName
}

// sources has an image's name at its site's mirror, if there is one, and then its own. The caller holds the lock.
func (a *Agent) sources(image string) []string {
	if command := a.machine.Command(); command != nil {
		if mirrored, ok := runtimes.AtMirror(image, command.Mirrors); ok {
			return []string{mirrored, image}
		}
	}
	return []string{image}
}

// find returns the image that the node holds for a pull, as of the last survey, or nil. The caller holds the lock.
func (a *Agent) find(p converge.Pull) *runtimes.Image {
	for _, source := range slices.Backward(a.sources(p.Reference())) {
		if held := a.site.held(source); held != nil {
			return held
		}
	}
	// It may have come through a former mirror. Any node may have named the digest, so no other repository's image will do.
	if tagged := a.site.held(p.Image); tagged != nil && p.Digest != "" {
		for i, held := range a.site.images {
			if held.ID == tagged.ID && strings.HasSuffix(held.Name, "@"+p.Digest) {
				return &a.site.images[i]
			}
		}
	}
	return nil
}

// usable is the name under which a tenant, or with none anyone, can run an image, or empty. The caller holds the lock.
func (a *Agent) usable(p converge.Pull, tenant string) string {
	if held := a.find(p); held != nil && a.grants.allow(tenant, a.site.namesOf(held.ID)) {
		return held.Name
	}
	return ""
}

func (a *Agent) pull(ctx context.Context, p converge.Pull) {
	var held bool
	if !p.Afresh && a.surveyImages(ctx) {
		a.locked(func() { held = a.usable(p, p.Tenant) != "" })
	}
	var err error
	switch {
	case held:
	case p.Never:
		err = fmt.Errorf("this node has no image %s, and with imagePullPolicy Never it pulls none", p.Image)
	default:
		if err = a.fetch(ctx, p); err == nil {
			a.log.Info("pulled an image", "image", p.Reference())
		} else if ctx.Err() == nil {
			a.log.Warn("cannot pull an image", "image", p.Reference(), "error", err)
		}
	}
	a.change(func() {
		delete(a.pulls, p.Key)
		a.machine.Pulled(p.Key, message(err), time.Now())
	})
}

// fetch tries each source, and fails with the registry's error first.
func (a *Agent) fetch(ctx context.Context, p converge.Pull) error {
	var sources []string
	a.locked(func() { sources = a.sources(p.Reference()) })
	var atMirror error
	if len(sources) > 1 {
		if atMirror = a.fetchFrom(ctx, p, sources[0], mirrorStall); atMirror == nil || ctx.Err() != nil {
			return atMirror
		}
	}
	err := a.fetchFrom(ctx, p, p.Reference(), pullStall)
	if err != nil && atMirror != nil {
		return fmt.Errorf("%w; and at the mirror: %w", err, atMirror)
	}
	return err
}

func (a *Agent) fetchFrom(ctx context.Context, p converge.Pull, source string, stall time.Duration) (err error) {
	var login *runtimes.Login
	if p.Template != nil {
		if login, err = a.loginFor(ctx, p.Template, source); err != nil {
			return err
		}
	}
	name, grantee := runtimes.ShortName(source), anyone
	if login != nil {
		grantee = p.Tenant
		a.editGrants(func(g grants) { g.reserve(name, p.Tenant) })
		defer a.editGrants(func(g grants) { g.release(name, p.Tenant) })
	}
	watched, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	stalled := time.AfterFunc(stall, func() { giveUp(fmt.Errorf("the pull made no progress for %s", stall)) })
	defer stalled.Stop()
	err = a.runtime.Pull(watched, source, login, func(doneBytes, totalBytes int64) {
		stalled.Reset(stall)
		a.locked(func() { a.machine.Progress(p.Key, max(doneBytes, 0), max(totalBytes, 0)) })
		a.tell.Send()
	})
	if err != nil {
		return cmp.Or(context.Cause(watched), err)
	}
	// What has been pulled is recorded even if it is no longer wanted.
	ctx = context.WithoutCancel(ctx)
	a.editGrants(func(g grants) { g.add(name, grantee) })
	a.shelf.note(name)
	a.name(ctx, p, name)
	if !a.surveyImages(ctx) {
		return errors.New("the runtime does not list its images")
	}
	return nil
}

// name gives the tag that a template has to an image that came by digest or from a mirror, unless that is the name of a local build.
func (a *Agent) name(ctx context.Context, p converge.Pull, pulled string) {
	registry, tags := a.runtime.(runtimes.Registry)
	var local bool
	a.locked(func() { local = a.site.held(p.Image) != nil && a.heldDigest(p.Image) == "" })
	if !tags || local && !p.Afresh || strings.Contains(p.Image, "@") || pulled == runtimes.ShortName(p.Image) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	if err := registry.Tag(ctx, pulled, p.Image); err != nil {
		a.log.Warn("an image is listed only by where it came from", "error", err)
		return
	}
	a.shelf.note(p.Image)
}

// heldDigest is that of the image that the node holds under a tag, or empty if it has none. The caller holds the lock.
func (a *Agent) heldDigest(image string) string {
	if held := a.find(converge.Pull{Image: image}); held != nil {
		for _, name := range a.site.namesOf(held.ID) {
			if digest, ok := runtimes.DigestFrom(name, image); ok {
				return digest
			}
		}
	}
	return ""
}

func (a *Agent) lookUp(ctx context.Context, step converge.Lookup) {
	digest, err := a.resolve(ctx, step)
	if err != nil && ctx.Err() == nil {
		a.log.Warn("cannot tell what a tag stands for", "error", err)
	}
	a.change(func() { a.machine.LookedUp(step, digest, err != nil, time.Now()) })
}

// resolve returns no digest for an image that the node holds and no registry has.
func (a *Agent) resolve(ctx context.Context, step converge.Lookup) (string, error) {
	a.surveyImages(ctx)
	var sources []string
	var held, pulled bool
	var last string
	a.locked(func() {
		sources, held, last = a.sources(step.Image), a.usable(converge.Pull{Image: step.Image}, step.Template.Tenant) != "", a.heldDigest(step.Image)
		pulled = held && a.grants.pulled(a.site.namesOf(a.find(converge.Pull{Image: step.Image}).ID))
	})
	if held && last == "" {
		return "", nil
	}
	var err error
	for _, source := range sources {
		var digest string
		if digest, err = a.resolveAt(ctx, step, source); err == nil {
			return digest, nil
		}
	}
	switch {
	case !held:
		return "", err
	case !pulled, errors.Is(err, runtimes.ErrRefused):
		return "", nil // some engines give their own builds a digest too
	}
	return last, nil
}

func (a *Agent) resolveAt(ctx context.Context, step converge.Lookup, source string) (string, error) {
	login, err := a.loginFor(ctx, &step.Template, source)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	return a.runtime.(runtimes.Registry).Resolve(ctx, source, login)
}

func (a *Agent) dropUnwantedPulls() {
	for key, cancel := range a.pulls {
		if !a.machine.WantsPull(key) {
			cancel()
		}
	}
}
