// Package gitfetch reads the files of one commit of a Git repository, with no git program and no checkout.
//
// The repository is not trusted, so all that it sends is bounded. Nothing is taken from the
// machine's own settings for Git or SSH. An error is the same for as long as its cause is, and holds no credential.
package gitfetch

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/skerry-edge/skerry/internal/egress"
	"github.com/skerry-edge/skerry/schemas"
)

// The bounds on one exchange with a repository.
const (
	tipTimeout   = 30 * time.Second
	fetchTimeout = 2 * time.Minute
	readTimeout  = 30 * time.Second
	maxRefsBytes = 32 << 20
	maxPackBytes = 100 << 20
)

// ErrTooLarge marks the error of a commit that is not worth fetching again.
var ErrTooLarge = errors.New("the commit is too large")

func tooLarge(format string, args ...any) error {
	return fmt.Errorf("%w: %s; keep the manifests in a smaller repository or branch", ErrTooLarge, fmt.Sprintf(format, args...))
}

// Remote is a branch or tag of a repository.
type Remote struct {
	// URL is from kinds.ParseGitURL, and Ref empty for the repository's HEAD.
	URL *url.URL
	Ref string
	// Secret has any of schemas' GitKeys.
	Secret map[string][]byte
	// Inside allows this machine's files, addresses that are not public, and plain HTTP.
	Inside bool
	// Dir is made if it is needed. Its files last only while they are open.
	Dir string
}

func (r *Remote) guard() egress.Guard { return egress.Guard{Inside: r.Inside} }

func (r *Remote) plainly(err error) error {
	return r.guard().Plainly(err, schemas.KindGitSource, r.URL)
}

// session is one conversation with git-upload-pack. It ends with its context.
type session interface {
	// refs returns the server's first words, and pack its answer to a request that follows them.
	refs() (io.Reader, error)
	pack(request []byte) (io.Reader, error)
	// close returns err, or a better account of it.
	close(err error) error
}

var errNotInside = errors.New("only a GitSource that an admin has applied may use such a URL")

// talk lists the refs, and goes on with the one that is wanted.
func (r *Remote) talk(ctx context.Context, timeout time.Duration, then func(session, offer) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("%s did not finish answering within %s; it is asked again", r.URL.Host, timeout)
		} else if err != nil && !errors.Is(err, ErrTooLarge) {
			err = errors.New(r.scrub(r.plainly(err).Error()))
		}
	}()
	open := r.openHTTP
	if r.URL.Scheme == "ssh" {
		open = r.openSSH
	}
	s, err := open(ctx)
	if err != nil {
		return err
	}
	listing, err := s.refs()
	if err != nil {
		return s.close(err)
	}
	offered, err := readOffer(&bounded{listing, maxRefsBytes, fmt.Errorf("the repository's list of refs is over %d MiB; delete some", maxRefsBytes>>20)}, r.Ref)
	if err == nil {
		err = then(s, offered)
	}
	return s.close(err)
}

// scrub is for a server that repeats what it was sent.
func (r *Remote) scrub(text string) string {
	user, password := r.login()
	if password == "" {
		return text
	}
	const hidden = "(hidden)"
	return strings.NewReplacer(base64.StdEncoding.EncodeToString([]byte(user+":"+password)), hidden, password, hidden).Replace(text)
}

// value leaves out the line end that a file gives it.
func (r *Remote) value(key string) string { return strings.TrimRight(string(r.Secret[key]), "\r\n") }

// login has a user name for servers that want only a token.
func (r *Remote) login() (user, password string) {
	if user, password = r.value(schemas.GitKeyUsername), r.value(schemas.GitKeyPassword); user == "" && password != "" {
		user = "git"
	}
	return user, password
}

// Tip returns the ID that the ref has now, which for an annotated tag is not that of its commit. It fetches nothing.
func (r *Remote) Tip(ctx context.Context) (string, error) {
	if r.URL.Scheme == "file" {
		download, err := r.openLocal()
		if err != nil {
			return "", err
		}
		download.Close()
		return download.Tip, nil
	}
	var tip plumbing.Hash
	err := r.talk(ctx, tipTimeout, func(_ session, offered offer) error {
		tip = offered.tip
		return nil
	})
	return tip.String(), err
}

// Download is a commit that has arrived. Its holder closes it.
type Download struct {
	// Tip is as Remote.Tip would have given it.
	Tip   string
	open  func(context.Context) (objects, error)
	Close func()
}

// objects finds one by its ID.
type objects func(plumbing.Hash) (plumbing.EncodedObject, error)

// Fetch gets the ref's commit, without its history. It waits for the network, and takes little memory.
func (r *Remote) Fetch(ctx context.Context) (*Download, error) {
	if r.URL.Scheme == "file" {
		return r.openLocal()
	}
	file, err := r.scratch()
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // so that no crash leaves it behind
	download := &Download{open: func(ctx context.Context) (objects, error) { return openPack(ctx, file) }, Close: func() { _ = file.Close() }}
	err = r.talk(ctx, fetchTimeout, func(s session, offered offer) error {
		download.Tip = offered.tip.String()
		answer, err := s.pack(offered.request())
		if err != nil {
			return err
		}
		return offered.copyPack(file, &bounded{answer, maxPackBytes, tooLarge("its files come to over %d MiB when packed", maxPackBytes>>20)})
	})
	if err != nil {
		download.Close()
		return nil, err
	}
	return download, nil
}

func (r *Remote) scratch() (*os.File, error) {
	if err := os.MkdirAll(r.Dir, 0o700); err != nil {
		return nil, errNoRoom
	}
	file, err := os.CreateTemp(r.Dir, "fetch")
	if err != nil {
		return nil, errNoRoom
	}
	return file, nil
}

var errNoRoom = errors.New("the centre cannot write to the folder git in its data folder; have an operator look at its disk")

// bounded fails, where io.LimitReader would end as if all were well.
type bounded struct {
	from io.Reader
	left int
	over error
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	if b.left -= n; b.left < 0 {
		return 0, b.over
	}
	return n, err
}
