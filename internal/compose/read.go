// Package compose converts Compose projects to manifests. It reads local files and
// the environment, so it is for the command line only, and never for a centre.
//
// Each file is parsed into a tree that knows its lines. Variables, include and extends
// are settled there, and compose-go then merges and validates the trees. Conversion
// takes fields out of its model, and whatever is left is warned of or refused.
package compose

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/internal/core/yamltext"
	"github.com/skerry-edge/skerry/internal/manifest"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// file is a Compose file as it was saved.
type file struct {
	name string
	data []byte
}

// Read adds files and folders of any kind to a set. The Compose files among paths are
// merged in order into one project, and each in a folder is one of its own. environ is as os.Environ.
func Read(set *manifest.Set, paths []string, stdin io.Reader, environ []string) {
	var merged []file
	for _, path := range paths {
		if info, err := os.Stat(path); path != Stdin && (err != nil || info.IsDir()) {
			readFolder(set, path, environ)
			continue
		}
		switch f, err := readFile(path, stdin); {
		case err != nil:
			set.Failf("%v", err)
		case isCompose(f):
			merged = append(merged, f)
		default:
			set.Read(f.name, bytes.NewReader(f.data))
		}
	}
	if len(merged) == 1 && slices.Contains(cli.DefaultFileNames, filepath.Base(merged[0].name)) {
		dir := filepath.Dir(merged[0].name)
		if override := firstIn(dir, cli.DefaultOverrideFileNames); override != "" {
			set.Warnf("%s: is left out, as -f names only %s; to merge the two, write -f %s", override, merged[0].name, dir)
		}
	}
	if len(merged) > 0 {
		newProject(set, filepath.Dir(merged[0].name), environ).convert(merged)
	}
}

// readFile stops just past what one apply takes.
func readFile(path string, stdin io.Reader) (file, error) {
	name, from := "stdin", stdin
	if path != Stdin {
		opened, err := os.Open(path)
		if err != nil {
			return file{}, err
		}
		defer func() { _ = opened.Close() }()
		name, from = path, opened
	}
	data, err := io.ReadAll(io.LimitReader(from, manifest.MaxBytes+1))
	return file{name, data}, err
}

// readFolder takes a folder with a compose.yaml for a project, whose other files are its own affair.
func readFolder(set *manifest.Set, root string, environ []string) {
	projects := map[string]bool{}
	var inProject func(dir string) bool
	inProject = func(dir string) bool {
		if _, seen := projects[dir]; !seen {
			projects[dir] = dir != filepath.Clean(root) && inProject(filepath.Dir(dir)) || readProject(set, dir, environ)
		}
		return projects[dir]
	}
	if inProject(filepath.Clean(root)) {
		return
	}
	set.Skip = func(name string) bool {
		if inProject(filepath.Dir(name)) {
			return true
		}
		f, err := readFile(name, nil)
		if err != nil || !isCompose(f) {
			return false
		}
		newProject(set, filepath.Dir(name), environ).convert([]file{f})
		return true
	}
	set.ReadPath(root)
	set.Skip = nil
}

// readProject reads what docker compose would in a folder, and reports whether there is any.
func readProject(set *manifest.Set, dir string, environ []string) bool {
	main := firstIn(dir, cli.DefaultFileNames)
	if main == "" {
		return false
	}
	if f, err := readFile(main, nil); err == nil && !isCompose(f) {
		return false
	}
	p := newProject(set, dir, environ)
	names := []string{main}
	if listed := p.top.env["COMPOSE_FILE"]; listed != "" {
		names = filepath.SplitList(listed)
		for i, name := range names {
			names[i] = p.top.path(name)
		}
	} else if override := firstIn(dir, cli.DefaultOverrideFileNames); override != "" {
		names = append(names, override)
	}
	files := make([]file, len(names))
	for i, name := range names {
		var err error
		if files[i], err = readFile(name, strings.NewReader("")); err != nil {
			set.Failf("%v", err)
			return true
		}
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name := filepath.Join(dir, entry.Name()); entry.Type().IsRegular() && slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(name)) {
			if f, _ := readFile(name, nil); manifestPattern.Match(f.data) {
				set.Warnf("%s: is left out, as its folder is a Compose project; to apply it too, add -f %[1]s", name)
			}
		}
	}
	p.convert(files)
	return true
}

func firstIn(dir string, names []string) string {
	for _, name := range names {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

var (
	manifestPattern = regexp.MustCompile(`(?m)^apiVersion:`)
	servicesPattern = regexp.MustCompile(`(?m)^services:`)
	sections        = []string{"services", "include", "jobs", "volumes", "networks", "configs", "secrets", "name", "version"}
)

// isCompose goes by a file's first document or, if that cannot be read, by its name and looks.
func isCompose(f file) bool {
	text, err := manifest.DecodeText(f.name, f.data)
	if err != nil {
		return false
	}
	named := strings.Contains(strings.ToLower(filepath.Base(f.name)), "compose")
	for decoder := yaml.NewDecoder(bytes.NewReader(yamltext.FromJSON(text))); len(text) <= maxFileBytes; {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			break
		}
		top := document.Content[0]
		if top.Tag == "!!null" {
			continue
		}
		if top.Kind != yaml.MappingNode {
			return false
		}
		keys, onlySections := map[string]bool{}, len(top.Content) > 0
		for pair := range slices.Chunk(top.Content, 2) {
			key := pair[0].Value
			keys[key], onlySections = true, onlySections && (slices.Contains(sections, key) || strings.HasPrefix(key, "x-"))
		}
		return !keys["apiVersion"] && !keys["kind"] && (keys["services"] || onlySections || named)
	}
	return !bytes.Contains(text, []byte("apiVersion")) && (named || servicesPattern.Match(text))
}
