package compose

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/skerry-edge/skerry/schemas"
)

const programMode schemas.FileMode = 0o755

// wholeProject is what the project's own folder is called in names.
const wholeProject = "project"

var (
	windowsPattern = regexp.MustCompile(`^([A-Za-z]:|\\\\)`)
	// These tell, by names alone, what a service reads from what it writes.
	configFilePattern   = regexp.MustCompile(`(?i)(\.(conf|config|cfg|cnf|ini|toml|ya?ml|json|xml|properties|env|hcl|alloy|vcl|template|sql|sh|lua|pem|crt|key|html?|css|js)|file|htpasswd)$`)
	configTargetPattern = regexp.MustCompile(`(^|/)(etc|docker-entrypoint[^/]*)/`)
	dataPattern         = regexp.MustCompile(`(?i)(^|[/_.-])(data|db|logs?|state|storage|uploads?|cache|backups?|sqlite3?|acme|letsencrypt|var/lib)($|[/_.-])`)
	filePattern         = regexp.MustCompile(`[^./]\.[A-Za-z][A-Za-z0-9]+$|[A-Z][a-z]+file$|/\.env$`)
	privatePattern      = regexp.MustCompile(`(?i)(\.env|\.key|\.p12|\.pfx|\.jks|htpasswd)$|secret|password|credential`)
)

// bind mounts a path of this machine, which no node has. Files are copied, and a folder with no data becomes a volume.
func (s *service) bind(at *node, source string, created bool, mount schemas.VolumeMount) {
	const onTheNode = "put it on the node, and mount it by its absolute path"
	if windowsPattern.MatchString(source) {
		s.failf(at, "%s is a path of Windows; %s", source, onTheNode)
		return
	}
	local, _ := filepath.Abs(at.scope.path(source))
	root, within := s.rootOf(at, local)
	label := s.labelOf(local)
	files, err := readTree(local)
	missing := errors.Is(err, fs.ErrNotExist)
	switch folder := s.dataFolder(local); {
	case missing && (folder == "" || !created && folder == local || filePattern.MatchString(source)):
		s.failf(at, "%s does not exist; create it, or %s", source, onTheNode)
	case folder != "" || err == nil && len(files) == 0:
		folder = cmp.Or(folder, local)
		name := validName(s.name, s.labelOf(folder))
		if s.owners[[2]string{"folder", folder}] == nil {
			s.owners[[2]string{"folder", folder}] = at
			s.own("volume", name, at)
		}
		if folder != local {
			mount.SubPath = filepath.ToSlash(strings.TrimPrefix(local, folder+string(filepath.Separator)))
		}
		s.warnf(at, "%s is absent or empty, so it starts empty in the volume %s, on the node; nothing is written here", source, name)
		s.mount(at, schemas.VolumeSpec{Name: validName(s.labelOf(folder)), Claim: &schemas.ClaimSource{ClaimName: name}}, mount)
	case !within:
		s.failf(at, "%s is outside the project, so it is not copied; declare a file under configs: or secrets:, or %s", source, onTheNode)
	case err != nil:
		s.failf(at, "%s cannot be copied: %v; build it into the image, use a named volume, or %s", source, err, onTheNode)
	case !mount.ReadOnly && (label == wholeProject || !isConfig(files, filepath.ToSlash(label), mount.MountPath)):
		s.failf(at, "%s holds files and is writable, but no node has it; add :ro to have it copied, use a named volume to start empty, or %s", source, onTheNode)
	default:
		for name := range files {
			if target, err := filepath.EvalSymlinks(filepath.Join(local, name)); err != nil || !isWithin(root, target) {
				s.failf(at, "%s is a link that leads out of the project, so it is not copied; declare it under configs: or secrets:", path.Join(source, name))
				return
			}
		}
		s.copy(at, source, local, files, mount)
	}
}

// dataFolder is the outermost folder around a path that some service writes to, and that has no data yet.
func (p *project) dataFolder(local string) (outermost string) {
	if p.dataFolders == nil {
		p.dataFolders = []string{}
		for name, service := range p.model.Services {
			for _, mount := range service.Volumes {
				at := p.at("services", name, "volumes", path.Clean(mount.Target))
				if mount.Type != types.VolumeTypeBind || mount.ReadOnly || isOfNode(at, mount.Source) {
					continue
				}
				folder, _ := filepath.Abs(at.scope.path(mount.Source))
				if files, err := readTree(folder); errors.Is(err, fs.ErrNotExist) || err == nil && len(files) == 0 {
					p.dataFolders = append(p.dataFolders, folder)
				}
			}
		}
	}
	for _, folder := range p.dataFolders {
		if isWithin(folder, local) && (outermost == "" || len(folder) < len(outermost)) {
			outermost = folder
		}
	}
	return outermost
}

// rootOf is the folder, of the project or of the file at hand, that a path is in.
func (s *service) rootOf(at *node, local string) (string, bool) {
	for _, dir := range []string{s.top.dir, at.scope.dir} {
		if root, _ := filepath.Abs(dir); isWithin(root, local) {
			root, err := filepath.EvalSymlinks(root)
			return root, err == nil
		}
	}
	return "", false
}

// labelOf is what a path is called in names, wherever the project is checked out.
func (s *service) labelOf(local string) string {
	root, _ := filepath.Abs(s.top.dir)
	if !isWithin(root, local) {
		return filepath.Base(local)
	}
	label, _ := filepath.Rel(root, local)
	if label == "." {
		return wholeProject
	}
	return label
}

func isWithin(dir, name string) bool {
	relative, err := filepath.Rel(dir, name)
	return err == nil && filepath.IsLocal(relative)
}

// readTree has a folder's files by their paths in it, or a single file as ".".
func readTree(root string) (map[string][]byte, error) {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return nil, err
	}
	files, size := map[string][]byte{}, int64(0)
	return files, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() || name != root && slices.Contains([]string{".gitkeep", ".gitignore", ".keep", ".DS_Store"}, entry.Name()):
			return nil
		}
		relative, _ := filepath.Rel(root, name)
		info, err := os.Stat(name)
		if err != nil || !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a plain file", entry.Name())
		}
		if size += info.Size(); size > schemas.MaxConfigBytes || len(files) == schemas.MaxConfigKeys {
			return fmt.Errorf("it has more than %d KiB or %d files", schemas.MaxConfigBytes>>10, schemas.MaxConfigKeys)
		}
		files[filepath.ToSlash(relative)], err = os.ReadFile(name)
		return err
	})
}

// isConfig reports whether files that are mounted writable are plainly meant only to be read.
func isConfig(files map[string][]byte, label, target string) bool {
	inEtc := configTargetPattern.MatchString(target + "/")
	for name, content := range files {
		named := configFilePattern.MatchString(path.Join(label, name))
		// Servers keep their own state in JSON too.
		sure := named && name == "." && path.Ext(label) != ".json"
		if !isText(content) || name == "." && len(content) == 0 || !named && !inEtc || !sure && dataPattern.MatchString(target) {
			return false
		}
		if !sure && !inEtc && dataPattern.MatchString(label) {
			return false
		}
	}
	return true
}

func isProgram(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode()&0o100 != 0
}

// copy mounts files from a ConfigMap or, if any looks private, from a Secret.
func (s *service) copy(at *node, source, local string, files map[string][]byte, mount schemas.VolumeMount) {
	kind, values := schemas.KindConfigMap, map[string][]byte{}
	var items []schemas.KeyPath
	plain := true
	for _, name := range slices.Sorted(maps.Keys(files)) {
		item := schemas.KeyPath{Key: valueKey(name), Path: name}
		if name == "." {
			item.Key = valueKey(filepath.Base(local))
			item.Path, mount.SubPath = item.Key, item.Key
		}
		if isProgram(filepath.Join(local, name)) {
			item.Mode = new(programMode)
		}
		if privatePattern.MatchString(path.Join(s.labelOf(local), name)) || bytes.Contains(files[name], []byte("PRIVATE KEY")) {
			kind = schemas.KindSecret
		}
		values[item.Key], items, plain = files[name], append(items, item), plain && item.Key == item.Path && item.Mode == nil
	}
	if plain {
		items = nil
	}
	name := validName(s.name, s.labelOf(local))
	if s.owners[[2]string{"files", local}] == nil {
		if s.owners[[2]string{"files", local}] = at; s.own(kind, name, at) {
			s.emitValues(kind, name, values, at)
		}
	}
	s.warnf(at, "%s is copied into the %s %s, and is read-only; apply again when it changes", source, kind, name)
	mount.ReadOnly = true
	s.mount(at, volumeOf(kind, name, items, nil), mount)
}
