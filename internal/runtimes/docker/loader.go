package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/versions"

	"github.com/skerry-edge/skerry/schemas"
)

// maxFileBytes bounds all of a task's files, of which many may name one large secret.
const maxFileBytes = 8 << 20

// hostTypes has the kind of file that each type of host path must be.
var hostTypes = map[string]fs.FileMode{
	"Directory": fs.ModeDir, "DirectoryOrCreate": fs.ModeDir, "File": 0, "FileOrCreate": 0,
	"Socket": fs.ModeSocket, "CharDevice": fs.ModeDevice | fs.ModeCharDevice, "BlockDevice": fs.ModeDevice,
}

// loader readies a task's volumes through a container that mounts them all. It
// uses only the engine's API, so the engine need not see any folder of the agent's.
type loader struct {
	*maker
	id string
	// root is where they are, each under its number. It is random, so that no image can have a link there.
	root string
	// What is to be written is gathered in archive.
	archive   *tar.Writer
	fileBytes int
}

// load makes, checks and fills the volumes, and leaves the loader for the caller to discard.
func (m *maker) load(ctx context.Context) error {
	var packed bytes.Buffer
	l := &loader{maker: m, root: "/" + rand.Text(), archive: tar.NewWriter(&packed)}
	t := &m.task.Template
	host, fresh := &container.HostConfig{NetworkMode: "none"}, make([]bool, len(t.Volumes))
	for i := range t.Volumes {
		v := &t.Volumes[i]
		mounted := m.whole(v)
		switch mounted.Target = path.Join(l.root, strconv.Itoa(i)); {
		case v.HostType == "FileOrCreate":
			mounted.Source = path.Dir(v.Source)
		case v.Kind == schemas.VolumeHost:
		case v.Kind != schemas.VolumeFiles && len(m.subPaths(v)) > 0 && versions.LessThan(m.engine.ClientVersion(), subPathVersion):
			return errOldEngine(v)
		default:
			_, err := m.engine.VolumeInspect(ctx, mounted.Source)
			if fresh[i], mounted.VolumeOptions.NoCopy = errdefs.IsNotFound(err), true; err != nil && !fresh[i] {
				return fmt.Errorf("find the volume %s: %w", v.Name, plain(err))
			}
		}
		bind(host, mounted, v.Kind == schemas.VolumeHost && makesFolder(v))
	}
	name := containerName(m.task.ID, loaderPart)
	if err := m.discard(ctx, name); err != nil {
		return err
	}
	var err error
	if l.id, err = m.create(ctx, name, &container.Config{
		Image: m.supplies.Image(new(t.Main())), Entrypoint: []string{"none"}, Labels: m.labels(loaderPart, roleLoader),
	}, host); err != nil {
		return err
	}
	for i := range t.Volumes {
		if err := l.prepare(ctx, &t.Volumes[i], strconv.Itoa(i), fresh[i]); err != nil {
			return fmt.Errorf("the volume %s: %w", t.Volumes[i].Name, err)
		}
	}
	if packed.Len() > 0 {
		if err = l.archive.Close(); err == nil {
			err = m.engine.CopyToContainer(ctx, l.id, l.root, &packed, container.CopyToContainerOptions{})
		}
	}
	if err != nil {
		return fmt.Errorf("fill the volumes: %w", plain(err))
	}
	return nil
}

func (l *loader) prepare(ctx context.Context, v *schemas.TaskVolume, dir string, fresh bool) error {
	switch {
	case v.Kind == schemas.VolumeHost:
		if err := l.checkHost(ctx, v, dir); err != nil {
			return err
		}
	case v.Kind == schemas.VolumeFiles:
		return l.addFiles(v, dir)
	case v.Kind == schemas.VolumeEmpty, v.Kind == schemas.VolumeMemory && !l.inMemory(v), fresh && v.Kind != schemas.VolumeMemory:
		if err := l.addFolder(dir, 0o777); err != nil {
			return err
		}
	case v.Kind != schemas.VolumeMemory:
		// An earlier attempt may have made it, and got no further.
		untouched, err := l.untouched(ctx, dir)
		if untouched {
			err = l.addFolder(dir, 0o777)
		}
		if err != nil {
			return err
		}
	}
	for _, sub := range l.subPaths(v) {
		at := dir
		for name := range strings.SplitSeq(sub, "/") {
			at = path.Join(at, name)
			mode, found, err := l.stat(ctx, at)
			if mode.Type() == fs.ModeSymlink {
				return fmt.Errorf("its subPath %s leads through a symbolic link; mount what that points to", sub)
			}
			if err == nil && !found && v.Kind != schemas.VolumeHost {
				err = l.addFolder(at, 0o777)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loader) stat(ctx context.Context, name string) (mode fs.FileMode, found bool, err error) {
	stat, err := l.engine.ContainerStatPath(ctx, l.id, path.Join(l.root, name))
	if err != nil && !errdefs.IsNotFound(err) {
		return 0, false, plain(err)
	}
	return stat.Mode, err == nil, nil
}

// untouched reports whether a volume is as the engine makes one: empty, and root's with the mode 755.
func (l *loader) untouched(ctx context.Context, dir string) (bool, error) {
	if mode, _, err := l.stat(ctx, dir); mode != fs.ModeDir|0o755 {
		return false, err
	}
	contents, _, err := l.engine.CopyFromContainer(ctx, l.id, path.Join(l.root, dir))
	if err != nil {
		return false, plain(err)
	}
	defer func() { _ = contents.Close() }()
	entries := tar.NewReader(contents)
	if top, err := entries.Next(); err != nil || top.Uid != 0 || top.Gid != 0 {
		return false, err
	}
	if _, err = entries.Next(); errors.Is(err, io.EOF) {
		return true, nil
	}
	return false, err
}

func (l *loader) checkHost(ctx context.Context, v *schemas.TaskVolume, at string) error {
	want, typed := hostTypes[v.HostType]
	if !typed {
		return nil
	}
	if v.HostType == "FileOrCreate" {
		at = path.Join(at, path.Base(v.Source))
	}
	mode, found, err := l.stat(ctx, at)
	switch {
	case err != nil:
		return err
	case !found && v.HostType == "FileOrCreate":
		return l.archive.WriteHeader(&tar.Header{Name: at, Mode: 0o644, ModTime: time.Now()})
	case !found || mode.Type() != want && mode.Type() != fs.ModeSymlink:
		return fmt.Errorf("this node's %s is not of the type %s", v.Source, strings.TrimSuffix(v.HostType, "OrCreate"))
	}
	return nil
}

func (l *loader) addFolder(name string, mode int64) error {
	header := &tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode, ModTime: time.Now()}
	if group := l.fsGroup(); group != nil {
		header.Gid, header.Mode = *group, mode|0o2000
	}
	return l.archive.WriteHeader(header)
}

func (l *loader) addFiles(v *schemas.TaskVolume, dir string) error {
	paths := []string{"."}
	for _, file := range v.Files {
		if !filepath.IsLocal(file.Path) {
			return fmt.Errorf("the path %.80q leads out of it", file.Path)
		}
		for at := path.Clean(file.Path); !slices.Contains(paths, at); at = path.Dir(at) {
			paths = append(paths, at)
		}
		header, data := &tar.Header{Name: path.Join(dir, file.Path), Mode: int64(file.Mode & 0o777), ModTime: time.Now()}, file.Data
		if file.Secret != nil {
			var err error
			if data, err = l.supplies.Secrets.Value(*file.Secret); err != nil {
				return err
			}
		}
		if group := l.fsGroup(); group != nil {
			header.Gid, header.Mode = *group, header.Mode|0o440
		}
		if l.fileBytes += len(data); l.fileBytes > maxFileBytes {
			return fmt.Errorf("the task's files come to more than %d MiB; put large ones in the image", maxFileBytes>>20)
		}
		header.Size = int64(len(data))
		if err := l.archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := l.archive.Write(data); err != nil {
			return err
		}
	}
	// As in Kubernetes, a subPath that names no file, such as one of an optional Secret, is an empty folder.
	empty := l.mountPoints(v)
	for _, sub := range l.subPaths(v) {
		empty[path.Clean(sub)] = tar.TypeDir
	}
	for _, name := range slices.Sorted(maps.Keys(empty)) {
		if !filepath.IsLocal(name) || slices.Contains(paths, name) {
			continue
		}
		if err := l.archive.WriteHeader(&tar.Header{Typeflag: empty[name], Name: path.Join(dir, name), Mode: 0o755, ModTime: time.Now()}); err != nil {
			return err
		}
	}
	return nil
}

// mountPoints has the tar type of each place in a read-only volume at which another is mounted, as the engine cannot make one there.
func (l *loader) mountPoints(v *schemas.TaskVolume) map[string]byte {
	points := map[string]byte{}
	for _, c := range l.task.Template.Containers() {
		for _, outer := range c.Mounts {
			for _, inner := range c.Mounts {
				if below, nested := strings.CutPrefix(inner.MountPath, path.Clean(outer.MountPath)+"/"); nested && outer.Name == v.Name {
					points[path.Join(outer.SubPath, below)] = l.typeOf(inner)
				}
			}
		}
	}
	return points
}

func (l *loader) typeOf(at schemas.VolumeMount) byte {
	for _, v := range l.task.Template.Volumes {
		kind, typed := hostTypes[v.HostType]
		if v.Name == at.Name && (typed && !kind.IsDir() || slices.ContainsFunc(v.Files, func(f schemas.File) bool { return f.Path == at.SubPath })) {
			return tar.TypeReg
		}
	}
	return tar.TypeDir
}
