package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/yamltext"
	"github.com/skerry-edge/skerry/schemas"
)

// Extensions are those of the files that are read under a folder.
func Extensions() []string { return []string{".yaml", ".yml", ".json"} }

// ReadPath adds a file, or the .yaml, .yml and .json files in and under a folder.
func (s *Set) ReadPath(path string) {
	files, err := filesAt(path, Extensions()...)
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no .yaml, .yml or .json file", path)
	}
	if err != nil {
		s.Failf("%v", err)
	}
	for _, name := range files {
		if s.Skip != nil && name != path && s.Skip(name) {
			continue
		}
		file, err := os.Open(name)
		if err != nil {
			s.Failf("%v", err)
			continue
		}
		s.Read(name, file)
		_ = file.Close()
	}
}

// ReadPolicy reads a Rego file, or the Rego and data files in and under a folder, with its tests.
func ReadPolicy(path string) ([]schemas.PolicyFile, error) {
	names, err := filesAt(path, policy.Extensions()...)
	if err != nil {
		return nil, err
	}
	files := []schemas.PolicyFile{}
	for _, name := range names {
		relative := filepath.Base(name)
		if name != path {
			relative, _ = filepath.Rel(path, name) // name was found under path
		} else if policy.IsTest(name) {
			return nil, fmt.Errorf("%s holds only tests; give the folder that has the policy too", name)
		}
		source, err := readText(name, policy.MaxSourceBytes, fmt.Sprintf("keep the whole policy within %d KiB", policy.MaxSourceBytes>>10))
		if err != nil {
			return nil, err
		}
		if !IsManifest(source) {
			files = append(files, schemas.PolicyFile{Name: filepath.ToSlash(relative), Source: string(source)})
		}
	}
	return files, nil
}

// IsManifest tells a file of apps that lies beside a policy from the policy's data.
func IsManifest(source []byte) bool {
	for root, err := range yamltext.Documents("", source) {
		if err == nil && slices.ContainsFunc(objectsIn(root), func(object *yaml.Node) bool {
			apiVersion, _ := member(object, "apiVersion")
			kind, _ := member(object, "kind")
			return apiVersion != nil && kind != nil
		}) {
			return true
		}
	}
	return false
}

// readText reads a file, or for - standard input, that must be within a limit.
func readText(name string, limit int64, remedy string) ([]byte, error) {
	file := os.Stdin
	if name != "-" {
		var err error
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
	}
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is too large; %s", name, remedy)
	}
	return DecodeText(name, data)
}

// filesAt is path itself, or for a folder its files with one of the extensions, in order. Hidden names are passed over.
func filesAt(path string, extensions ...string) ([]string, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: no such file or folder", path)
	}
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	var files []string
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch hidden := name != "." && strings.HasPrefix(filepath.Base(name), "."); {
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && !entry.IsDir() && slices.Contains(extensions, strings.ToLower(filepath.Ext(name))):
			files = append(files, filepath.Join(path, name))
		}
		return nil
	})
	return files, err
}
