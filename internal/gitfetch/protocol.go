package gitfetch

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
)

// This is version 0 of Git's protocol, which every server speaks. go-git's own clients
// keep every ref in memory, and read the machine's SSH settings.

var (
	errNotGit = errors.New("the answer is not in Git's protocol; check spec.url")
	errSHA256 = errors.New("the repository has SHA-256 IDs, which Skerry does not read; use one with SHA-1")
)

// candidates has the full names that a ref may stand for.
func candidates(ref string) []string {
	switch {
	case ref == "":
		return []string{"HEAD"}
	case strings.HasPrefix(ref, "refs/"):
		return []string{ref}
	}
	return []string{"refs/heads/" + ref, "refs/tags/" + ref}
}

// choose takes the IDs of those candidates that exist. It prefers neither a branch nor a tag, as often other people may push the other.
func choose(ref string, found []plumbing.Hash) (plumbing.Hash, error) {
	switch found = slices.Compact(found); {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return plumbing.ZeroHash, fmt.Errorf("spec.ref: %q is both a branch and a tag; write refs/heads/%[1]s or refs/tags/%[1]s", ref)
	case plumbing.IsHash(ref):
		return plumbing.ZeroHash, errors.New("spec.ref: a commit's ID cannot be followed; tag that commit, and name the tag")
	case ref == "":
		return plumbing.ZeroHash, errors.New("spec.ref: the repository's HEAD names no commit; push one, or name a branch or tag")
	}
	return plumbing.ZeroHash, fmt.Errorf("spec.ref: the repository has no branch or tag %q; push it, or name another", ref)
}

// offer is what counts of a server's first words.
type offer struct {
	tip          plumbing.Hash
	capabilities []string
}

func readOffer(r io.Reader, ref string) (o offer, err error) {
	lines, wanted := pktline.NewScanner(bufio.NewReader(r)), candidates(ref)
	var found []plumbing.Hash
	for preamble := false; lines.Scan(); {
		line, capabilities, first := strings.Cut(strings.TrimSuffix(string(lines.Bytes()), "\n"), "\x00")
		if first {
			o.capabilities = strings.Fields(capabilities)
		}
		switch id, name, _ := strings.Cut(line, " "); {
		case slices.Contains(o.capabilities, "object-format=sha256"):
			return o, errSHA256
		case id == "#":
			preamble = true
		case line == "" && preamble:
			preamble = false
		case line == "":
			o.tip, err = choose(ref, found)
			return o, err
		case slices.Contains(wanted, name) && plumbing.IsHash(id) && len(found) <= len(wanted):
			found = append(found, plumbing.NewHash(id))
		}
	}
	return o, endedEarly(lines)
}

func endedEarly(lines *pktline.Scanner) error {
	if said, ok := errors.AsType[*pktline.ErrorLine](lines.Err()); ok {
		return fmt.Errorf("the server says %.300q", said.Text)
	} else if errors.Is(lines.Err(), pktline.ErrInvalidPktLen) {
		return errNotGit
	}
	return cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
}

func (o offer) can(capability string) bool { return slices.Contains(o.capabilities, capability) }

// request asks for the tip alone, as one who has nothing.
func (o offer) request() []byte {
	// Some servers insist on multi_ack, which changes nothing for such a request.
	asked := slices.DeleteFunc([]string{"multi_ack_detailed", "side-band-64k", "ofs-delta", "shallow", "no-progress"}, func(c string) bool { return !o.can(c) })
	lines := []string{strings.Join(append([]string{"want", o.tip.String()}, asked...), " ") + "\n"}
	if o.can("shallow") {
		lines = append(lines, "deepen 1\n")
	}
	var request bytes.Buffer
	_ = pktline.NewEncoder(&request).EncodeString(append(lines, pktline.FlushString, "done\n")...) // the lines are short
	return request.Bytes()
}

// copyPack takes the answer to request.
func (o offer) copyPack(to io.Writer, answer io.Reader) error {
	answer = bufio.NewReader(answer)
	for lines := pktline.NewScanner(answer); !bytes.HasPrefix(lines.Bytes(), []byte("NAK")); {
		if !lines.Scan() {
			return endedEarly(lines)
		}
	}
	if o.can("side-band-64k") {
		answer = sideband.NewDemuxer(sideband.Sideband64k, answer)
	}
	_, err := io.Copy(to, answer)
	if _, unwritten := errors.AsType[*fs.PathError](err); unwritten {
		return errNoRoom
	}
	return err
}
