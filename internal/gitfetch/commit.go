package gitfetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxAuthorBytes  = 200
	maxSubjectBytes = 200
	// maxObjectBytes bounds a commit, a tag, a folder's listing, and a file that is read.
	maxObjectBytes = 16 << 20
	maxNestedTags  = 8
)

// Commit can be read until the Read that gave it returns.
type Commit struct {
	schemas.Commit
	// Subject is the first line of its message.
	Subject string

	ctx  context.Context
	find objects
	root plumbing.Hash
	// folders has those that were listed, and visited counts their entries, once more for each that is walked.
	folders map[plumbing.Hash][]object.TreeEntry
	visited int
}

// Read unpacks a download and calls use, within a time. It takes a core and memory, and waits for nothing.
func (d *Download) Read(ctx context.Context, use func(*Commit) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	defer func() {
		// The library decodes what a stranger sends, and a slip of its own must not end the centre.
		if cause := recover(); cause != nil {
			err = damaged(fmt.Errorf("%v", cause))
		} else if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("the commit could not be unpacked within %s; keep the manifests in a smaller repository or branch", readTimeout)
		}
	}()
	c := &Commit{ctx: ctx, folders: map[plumbing.Hash][]object.TreeEntry{}}
	if c.find, err = d.open(ctx); err != nil {
		return err
	}
	if err := c.peel(plumbing.NewHash(d.Tip)); err != nil {
		return err
	}
	return use(c)
}

// peel follows annotated tags to their commit.
func (c *Commit) peel(id plumbing.Hash) error {
	for range maxNestedTags {
		encoded, err := c.object(id)
		if err != nil {
			return err
		}
		var tag object.Tag
		var commit object.Commit
		if tag.Decode(encoded) == nil {
			id = tag.Target
			continue
		}
		if commit.Decode(encoded) != nil {
			break
		}
		subject, _, _ := strings.Cut(strings.TrimSpace(commit.Message), "\n")
		c.ID, c.Author = id.String(), report.Text(commit.Author.String(), maxAuthorBytes)
		c.Subject, c.root = report.Text(subject, maxSubjectBytes), commit.TreeHash
		return nil
	}
	return errors.New("spec.ref: it does not lead to a commit; name a branch, or the tag of a commit")
}

// ErrDamaged marks an object that is missing or unreadable, as one may be for a moment while a local repository is repacked.
var ErrDamaged = errors.New("the repository's objects cannot be read")

func damaged(err error) error { return fmt.Errorf("%w (%w); check it with git fsck", ErrDamaged, err) }

func (c *Commit) object(id plumbing.Hash) (plumbing.EncodedObject, error) {
	if err := c.ctx.Err(); err != nil {
		return nil, err
	}
	encoded, err := c.find(id)
	if err != nil {
		return nil, damaged(err)
	} else if encoded.Size() > maxObjectBytes {
		return nil, fmt.Errorf("it is over %d MiB; make it smaller, or move it out of the source's path", maxObjectBytes>>20)
	}
	return encoded, nil
}

func (c *Commit) content(id plumbing.Hash) ([]byte, error) {
	encoded, err := c.object(id)
	if err != nil {
		return nil, err
	}
	r, err := encoded.Reader()
	if err != nil {
		return nil, damaged(err)
	}
	defer func() { _ = r.Close() }()
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, damaged(err)
	}
	return data, nil
}
