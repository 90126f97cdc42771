package gitfetch

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// A small repository can hold one folder a billion times over, so a walk has bounds of its own.
const (
	maxVisited   = 2 * maxObjects
	maxDepth     = 32
	maxFiles     = 10_000
	maxFileBytes = 16 << 20
	maxLinks     = 8
	maxPathBytes = 1024
)

// ErrMissing says that a commit has nothing at a path.
var ErrMissing = errors.New("is not in the commit")

var (
	errOutside   = errors.New("is a symbolic link that leads out of the repository; commit the file itself")
	errSubmodule = errors.New("is a submodule, which is not fetched; move it out of the source's path, and give it a GitSource of its own")
)

// File is one of a commit.
type File struct {
	// Name is from the top of the repository.
	Name string
	Data []byte
}

// Folder is what was found at a path.
type Folder struct {
	Files []File
	// Skipped has the symbolic links to folders, which are not followed.
	Skipped []string

	commit     *Commit
	extensions []string
	bytes      int
}

// Files reads a file, or those in and under a folder that have one of some extensions. Hidden
// names are passed over. Whatever might hold such files and cannot be read is an error, so none goes missing unseen.
func (c *Commit) Files(name string, extensions []string) (*Folder, error) {
	f := &Folder{commit: c, extensions: extensions}
	at, entry, err := c.resolve(nil, name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s %w", name, err)
	case entry.Mode == filemode.Dir:
		return f, f.walk(name, append(at, entry.Hash))
	}
	return f, f.add(name, entry.Hash)
}

// walk takes the folders from the top down to the one that is called name.
func (f *Folder) walk(name string, at []plumbing.Hash) error {
	entries, err := f.commit.list(at[len(at)-1])
	if err != nil {
		return err
	}
	if err := f.commit.visit(1 + len(entries)); err != nil {
		return err
	}
	if len(at) > maxDepth || len(name) > maxPathBytes {
		return fmt.Errorf("%.200s lies over %d folders or %d bytes deep; move it up", name, maxDepth, maxPathBytes)
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name, ".") {
			continue
		}
		child, wanted := path.Join(name, entry.Name), slices.Contains(f.extensions, strings.ToLower(path.Ext(entry.Name)))
		switch {
		case entry.Mode == filemode.Submodule:
			err = fmt.Errorf("%s %w", child, errSubmodule)
		case entry.Mode == filemode.Dir:
			err = f.walk(child, append(slices.Clip(at), entry.Hash))
		case entry.Mode == filemode.Symlink:
			err = f.follow(child, at, entry.Name, wanted)
		case wanted:
			err = f.add(child, entry.Hash)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *Folder) follow(name string, at []plumbing.Hash, link string, wanted bool) error {
	switch _, target, err := f.commit.resolve(at, link); {
	case err == nil && target.Mode == filemode.Dir:
		f.Skipped = append(f.Skipped, name)
	case errors.Is(err, ErrTooLarge):
		return err
	case !wanted:
	case errors.Is(err, ErrMissing):
		return fmt.Errorf("%s is a symbolic link to something that is not in the commit; commit that too", name)
	case err != nil:
		return fmt.Errorf("%s %w", name, err)
	default:
		return f.add(name, target.Hash)
	}
	return nil
}

func (f *Folder) add(name string, id plumbing.Hash) error {
	data, err := f.commit.content(id)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if f.bytes += len(data) + len(name); f.bytes > maxFileBytes || len(f.Files) == maxFiles {
		return fmt.Errorf("%.200s: there are over %d files or %d MiB by this one; divide them among several GitSources", name, maxFiles, maxFileBytes>>20)
	}
	f.Files = append(f.Files, File{Name: name, Data: data})
	return nil
}

// resolve follows a path from the last of some folders, or with none from the top. It returns the folders
// above what it finds. Symbolic links are followed within the commit, and never to a file system.
func (c *Commit) resolve(from []plumbing.Hash, name string) (at []plumbing.Hash, entry object.TreeEntry, err error) {
	if at = slices.Clone(from); at == nil {
		at = []plumbing.Hash{c.root}
	}
	for rest, links := strings.Split(name, "/"), 0; len(rest) > 0; {
		part := rest[0]
		if rest = rest[1:]; part == "" || part == "." {
			continue
		} else if part == ".." {
			if at = at[:len(at)-1]; len(at) == 0 {
				return nil, entry, errOutside
			}
			continue
		}
		entries, err := c.list(at[len(at)-1])
		if err != nil {
			return nil, entry, fmt.Errorf("cannot be found: %w", err)
		}
		i := slices.IndexFunc(entries, func(e object.TreeEntry) bool { return e.Name == part })
		if i < 0 {
			return nil, entry, ErrMissing
		}
		switch entry = entries[i]; entry.Mode {
		case filemode.Dir:
			at = append(at, entry.Hash)
		case filemode.Submodule:
			return nil, entry, errSubmodule
		case filemode.Symlink:
			target, err := c.content(entry.Hash)
			if links++; err != nil {
				return nil, entry, fmt.Errorf("cannot be followed: %w", err)
			} else if links > maxLinks || len(target) > maxPathBytes {
				return nil, entry, errors.New("is a symbolic link that does not end; commit the file itself")
			} else if path.IsAbs(string(target)) {
				return nil, entry, errOutside
			}
			rest = append(strings.Split(string(target), "/"), rest...)
		default:
			if len(rest) > 0 {
				return nil, entry, ErrMissing
			}
			return at, entry, nil
		}
	}
	return at[:len(at)-1], object.TreeEntry{Mode: filemode.Dir, Hash: at[len(at)-1]}, nil
}

func (c *Commit) list(id plumbing.Hash) ([]object.TreeEntry, error) {
	if entries, listed := c.folders[id]; listed {
		return entries, c.ctx.Err()
	}
	encoded, err := c.object(id)
	if err != nil {
		return nil, err
	}
	var tree object.Tree
	if err := tree.Decode(encoded); err != nil {
		return nil, damaged(err)
	}
	c.folders[id] = tree.Entries
	return tree.Entries, c.visit(len(tree.Entries))
}

func (c *Commit) visit(entries int) error {
	if c.visited += entries; c.visited > maxVisited {
		return tooLarge("the source's path has too many files and folders")
	}
	return nil
}
