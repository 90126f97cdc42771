package main

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

const (
	module   = "github.com/skerry-edge/skerry"
	homepage = "https://" + module
)

// target is a platform, as Go, images and Debian name it.
type target struct{ os, arch, variant, debianArch string }

var targets = []target{
	{"linux", "amd64", "", "amd64"}, {"linux", "arm64", "", "arm64"}, {"linux", "arm", "v7", "armhf"},
	{os: "darwin", arch: "amd64"}, {os: "darwin", arch: "arm64"}, {os: "windows", arch: "amd64"},
}

func (t target) String() string { return t.os + "/" + t.arch + t.variant }

func (t target) isLinux() bool { return t.os == "linux" }

func (t target) isWindows() bool { return t.os == "windows" }

func (t target) programs() []string {
	if t.isWindows() {
		return []string{"skerry"}
	}
	return []string{"skerry", "skerry-agent"}
}

// build is a release for one target. Its programs are in work.
type build struct {
	release
	target
	root, work string
}

// stem begins the names of its archive and its image.
func (b build) stem() string {
	return strings.Join([]string{"skerry", b.number(), b.os, b.arch + b.variant}, "_")
}

// compile gives the compiler no flag of its own, so it shares the cache of every other build.
func (b build) compile() error {
	args := []string{"build", "-ldflags", "-s -w -X " + module + "/internal/version.stamp=" + b.version, "-o", b.work + "/"}
	for _, program := range b.programs() {
		args = append(args, "./cmd/"+program)
	}
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = b.root, os.Stderr
	cmd.Env = append(os.Environ(), "GOWORK=off", "CGO_ENABLED=0", "GOOS="+b.os, "GOARCH="+b.arch, "GOARM=7")
	return cmd.Run()
}

// file is one to deliver. A folder's name ends in a slash.
type file struct {
	name string
	mode fs.FileMode
	data []byte
}

// files gathers them, and the first error in that.
type files struct {
	list []file
	err  error
}

func (f *files) add(name string, mode fs.FileMode, data []byte) {
	f.list = append(f.list, file{name, mode, data})
}

func (f *files) copy(name string, mode fs.FileMode, source ...string) {
	data, err := os.ReadFile(filepath.Join(source...))
	f.err = errors.Join(f.err, err)
	f.add(name, mode, data)
}

// completion adds what PROGRAM completion SHELL prints. That only calls the program, so it is the same for every build.
func (f *files) completion(name, program, shell string) {
	var script bytes.Buffer
	command := &cobra.Command{Use: program}
	command.SetOut(&script)
	command.SetArgs([]string{"completion", shell})
	f.err = errors.Join(f.err, command.Execute())
	f.add(name, 0o644, script.Bytes())
}
