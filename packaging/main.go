// Command packaging builds what make dist and make image deliver. It is a module
// of its own, so that go install needs none of its libraries.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const checksums = "SHA256SUMS"

// format is one kind of file that programs are delivered in.
type format struct {
	name      string
	linuxOnly bool
	// write returns the names of the files that it made in out.
	write func(b build, out string) ([]string, error)
}

var formats = []format{{"archive", false, writeArchive}, {"deb", true, writeDebs}, {"image", true, writeImage}}

type options struct{ root, out, version, targets, formats string }

func main() {
	var o options
	flag.StringVar(&o.root, "root", "..", "the repository")
	flag.StringVar(&o.out, "out", "dist", "the folder to fill, from the repository's root")
	flag.StringVar(&o.version, "version", "", "such as v1.2.3 (default: from Git)")
	flag.StringVar(&o.targets, "targets", "", "such as linux/arm64,windows (default: all)")
	flag.StringVar(&o.formats, "formats", "", "some of archive, deb and image (default: all)")
	flag.Parse()
	if err := o.run(); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// choose returns those of all that a list names, or all for an empty one. linux stands for linux/amd64 and the like.
func choose[T any](variable, list string, all []T, name func(T) string) ([]T, error) {
	words := strings.Fields(strings.ReplaceAll(list, ",", " "))
	var names []string
	for _, one := range all {
		names = append(names, name(one))
	}
	stands := func(word, name string) bool { return strings.HasPrefix(name+"/", word+"/") }
	for _, word := range words {
		if !slices.ContainsFunc(names, func(name string) bool { return stands(word, name) }) {
			return nil, fmt.Errorf("%s has %q; choose from %s", variable, word, strings.Join(names, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool {
		return len(words) > 0 && !slices.ContainsFunc(words, func(word string) bool { return stands(word, name(one)) })
	}), nil
}

func (o options) run() error {
	platforms, targetsErr := choose("TARGETS", o.targets, targets, target.String)
	wanted, formatsErr := choose("FORMATS", o.formats, formats, func(f format) string { return f.name })
	release, err := findRelease(o.root, o.version)
	if err := errors.Join(targetsErr, formatsErr, err); err != nil {
		return err
	}
	linux := slices.ContainsFunc(platforms, target.isLinux)
	if _, err := exec.LookPath("dpkg-deb"); err != nil && linux && slices.ContainsFunc(wanted, func(f format) bool { return f.name == "deb" }) {
		return errors.New("the Debian packages need dpkg-deb; install dpkg, or leave them out with FORMATS=archive,image")
	}
	if !linux && !slices.ContainsFunc(wanted, func(f format) bool { return !f.linuxOnly }) {
		return errors.New("packages and images are for Linux, which TARGETS leaves out")
	}
	if !filepath.IsAbs(o.out) {
		o.out = filepath.Join(o.root, o.out)
	}
	if err := emptyOut(o.out); err != nil {
		return err
	}
	for _, platform := range platforms {
		if err := deliver(build{release: release, target: platform, root: o.root}, wanted, o.out); err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
	}
	return nil
}

// emptyOut removes the files of the last run, and no others.
func emptyOut(out string) error {
	listed, _ := os.ReadFile(filepath.Join(out, checksums)) // there may have been no run
	for line := range strings.Lines(string(listed)) {
		if _, name, found := strings.Cut(strings.TrimSpace(line), "  "); found {
			_ = os.Remove(filepath.Join(out, filepath.Base(name))) // it may be gone already
		}
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(out, checksums), nil, 0o644)
}

func deliver(b build, wanted []format, out string) (err error) {
	wanted = slices.DeleteFunc(slices.Clone(wanted), func(f format) bool { return f.linuxOnly && !b.isLinux() })
	if len(wanted) == 0 {
		return nil
	}
	if b.work, err = os.MkdirTemp("", "skerry-dist"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(b.work) }()
	fmt.Fprintf(os.Stderr, "Building %s for %s.\n", b.version, b.target)
	if err := b.compile(); err != nil {
		return err
	}
	for _, f := range wanted {
		names, err := f.write(b, out)
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		for _, name := range names {
			if err := addChecksum(out, name); err != nil {
				return err
			}
			fmt.Println(name)
		}
	}
	return nil
}

func addChecksum(out, name string) error {
	source, err := os.Open(filepath.Join(out, name))
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	sum := sha256.New()
	if _, err := io.Copy(sum, source); err != nil {
		return err
	}
	list, err := os.OpenFile(filepath.Join(out, checksums), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(list, "%x  %s\n", sum.Sum(nil), name)
	return errors.Join(err, list.Close())
}
