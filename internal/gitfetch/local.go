package gitfetch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

const localCacheBytes = 16 << 20

// errNotFound is also that of a sound repository: the library reads neither git maintenance's packs of loose objects, nor relative alternates.
var errNotFound = errors.New("one is not found: a partial clone will not do, and any other may need git repack -a -d")

// openLocal reads a repository where it lies. Only what is committed counts.
func (r *Remote) openLocal() (*Download, error) {
	if !r.Inside {
		return nil, errNotInside
	}
	dir, err := gitDir(r.URL.Path)
	if err != nil {
		return nil, err
	}
	if config, _ := os.ReadFile(filepath.Join(dir, "config")); bytes.Contains(config, []byte("objectformat = sha256")) {
		return nil, errSHA256
	}
	storage := filesystem.NewStorageWithOptions(osfs.New(dir), cache.NewObjectLRU(localCacheBytes), filesystem.Options{
		LargeObjectThreshold: localCacheBytes, AlternatesFS: osfs.New("/"),
	})
	var found []plumbing.Hash
	for _, name := range candidates(r.Ref) {
		if ref, err := storer.ResolveReference(storage, plumbing.ReferenceName(name)); err == nil {
			found = append(found, ref.Hash())
		} else if !errors.Is(err, plumbing.ErrReferenceNotFound) {
			return nil, fmt.Errorf("read %s of %s: %w", name, dir, err)
		}
	}
	tip, err := choose(r.Ref, found)
	if err != nil {
		return nil, err
	}
	find := func(id plumbing.Hash) (plumbing.EncodedObject, error) {
		encoded, err := storage.EncodedObject(plumbing.AnyObject, id)
		if errors.Is(err, plumbing.ErrObjectNotFound) {
			err = errNotFound
		}
		return encoded, err
	}
	return &Download{Tip: tip.String(), open: func(context.Context) (objects, error) { return find, nil }, Close: func() { _ = storage.Close() }}, nil
}

// gitDir looks where git does.
func gitDir(path string) (string, error) {
	for _, dir := range []string{filepath.Join(path, ".git"), path, path + ".git"} {
		if info, err := os.Stat(filepath.Join(dir, "objects")); err == nil && info.IsDir() {
			return dir, nil
		} else if errors.Is(err, os.ErrPermission) {
			return "", fmt.Errorf("spec.url: the centre may not read %s; let its user read that", dir)
		}
	}
	if info, err := os.Stat(filepath.Join(path, ".git")); err == nil && !info.IsDir() {
		return "", fmt.Errorf("spec.url: %s is a work tree whose repository lies elsewhere; name that, and the branch in spec.ref", path)
	}
	return "", fmt.Errorf("spec.url: %s is not a Git repository on the centre's machine; name the top folder of one", path)
}
