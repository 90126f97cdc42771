package compose

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *service) mounts() {
	for _, from := range take(&s.Volumes) {
		target := path.Clean(take(&from.Target))
		at, source := s.at("volumes", target), take(&from.Source)
		mount := schemas.VolumeMount{MountPath: target, ReadOnly: take(&from.ReadOnly)}
		if from.Volume != nil {
			mount.SubPath = take(&from.Volume.Subpath)
		}
		created := from.Bind != nil && bool(take(&from.Bind.CreateHostPath))
		switch kind := take(&from.Type); {
		case kind == types.VolumeTypeVolume && source == "":
			s.warnf(at, "becomes a volume for each replica, which keeps its task on one node until skerry delete volume; for scratch space, use tmpfs")
			s.mount(at, schemas.VolumeSpec{Local: &schemas.LocalSource{}}, mount)
		case kind == types.VolumeTypeVolume:
			s.named(at, source, mount)
		case kind == types.VolumeTypeBind && isOfNode(at, source):
			s.host(at, source, mount)
		case kind == types.VolumeTypeBind:
			s.bind(at, source, created, mount)
		case kind == types.VolumeTypeTmpfs:
			s.memory(at, take(&cmp.Or(from.Tmpfs, &types.ServiceVolumeTmpfs{}).Size), mount)
		default:
			s.failf(at, "a mount of the type %.80q cannot be kept; use volume, bind or tmpfs", kind)
		}
		s.accountFor(&from, s.section, s.key, "volumes", target)
	}
	for _, entry := range take(&s.Tmpfs) {
		s.tmpfs(entry)
	}
	if size := take(&s.ShmSize); size != 0 {
		s.memory(s.at("shm_size"), size, schemas.VolumeMount{MountPath: "/dev/shm"})
	}
	for _, config := range take(&s.Configs) {
		s.file("configs", types.FileReferenceConfig(config))
	}
	for _, secret := range take(&s.Secrets) {
		s.file("secrets", types.FileReferenceConfig(secret))
	}
}

// ownPathPattern finds paths that are absolute only once they name a folder of this machine.
var ownPathPattern = regexp.MustCompile(`^\$\{?(PWD|HOME)\b`)

func isOfNode(at *node, source string) bool {
	return path.IsAbs(source) && !ownPathPattern.MatchString(cmp.Or(at.get("source"), at).written)
}

// mount adds a volume, named for where it is mounted if it has no name.
func (s *service) mount(at *node, volume schemas.VolumeSpec, mount schemas.VolumeMount) {
	volume.Name = cmp.Or(volume.Name, validName(mount.MountPath))
	named := slices.IndexFunc(s.spec.Volumes, func(v schemas.VolumeSpec) bool { return v.Name == volume.Name })
	if named < 0 || volume.Claim == nil || s.spec.Volumes[named].Claim == nil || *s.spec.Volumes[named].Claim != *volume.Claim {
		if named >= 0 {
			volume.Name = validName(volume.Name, hashOf(mount.MountPath))
		}
		s.origins[kinds.Path("spec.volumes").Index(len(s.spec.Volumes))] = at
		s.spec.Volumes = append(s.spec.Volumes, volume)
	}
	mount.Name = volume.Name
	s.origins[kinds.Path("spec.volumeMounts").Index(len(s.spec.VolumeMounts))] = at
	s.spec.VolumeMounts = append(s.spec.VolumeMounts, mount)
	// A socket, a device or a view of the kernel holds no data.
	holdsData := volume.Claim != nil || volume.Local != nil || volume.HostPath != nil && !noDataPattern.MatchString(volume.HostPath.Path)
	s.writes = s.writes || holdsData && !mount.ReadOnly
}

var noDataPattern = regexp.MustCompile(`^/(var/run|run|dev|proc|sys|etc/localtime|etc/timezone)(/|$)`)

func (s *service) host(at *node, source string, mount schemas.VolumeMount) {
	s.warnf(at, "is %s of whichever node runs the task, and needs a tenant that is allowed host paths", source)
	s.mount(at, schemas.VolumeSpec{HostPath: &schemas.HostPath{Path: path.Clean(source)}}, mount)
}

func (s *service) named(at *node, key string, mount schemas.VolumeMount) {
	volume, declared := s.model.Volumes[key]
	if !declared {
		s.failf(at, "there is no volume %.80q; declare it under volumes: at the top or, for a folder, write ./%[1]s", key)
		return
	}
	field := func(keys ...string) *node { return s.project.at(append([]string{"volumes", key}, keys...)...) }
	name := validName(cmp.Or(take(&volume.Name), s.name+"-"+key))
	s.own("volume", name, field())
	const otherDisk = "cannot be kept, and the data would be on the node's own disk; remove it, or mount the storage on the nodes and name its path"
	driver, options := take(&volume.Driver), take(&volume.DriverOpts)
	switch {
	case bool(take(&volume.External)):
		s.failf(field("external"), "a volume of Docker's cannot be used, and the service would start without its data; remove this for a new, empty one, or mount the data by its absolute path")
	case driver != "" && driver != "local":
		s.failf(field("driver"), otherDisk)
	case options["o"] == "bind" && path.IsAbs(options["device"]):
		s.host(at, options["device"], mount)
	case len(options) > 0:
		s.failf(field("driver_opts"), otherDisk)
	default:
		s.mount(at, schemas.VolumeSpec{Name: validName(key), Claim: &schemas.ClaimSource{ClaimName: name}}, mount)
	}
	s.accountFor(&volume, "volumes", key)
}

func (s *service) tmpfs(entry string) {
	at := s.at("tmpfs", entry)
	target, options, _ := strings.Cut(entry, ":")
	mount := schemas.VolumeMount{MountPath: path.Clean(target)}
	var size types.UnitBytes
	for _, option := range strings.FieldsFunc(options, func(r rune) bool { return r == ',' }) {
		switch amount, sized := strings.CutPrefix(option, "size="); {
		case option == "ro" || option == "rw":
			mount.ReadOnly = option == "ro"
		case !sized:
			s.warnf(at, "the option %.80s is left out", option)
		case size.DecodeMapstructure(amount) != nil:
			s.failf(at, "%.80q is not a size; write one such as 64m", amount)
		}
	}
	s.memory(at, size, mount)
}

func (s *service) memory(at *node, size types.UnitBytes, mount schemas.VolumeMount) {
	s.mount(at, schemas.VolumeSpec{EmptyDir: &schemas.EmptyDir{Medium: schemas.MediumMemory, SizeLimit: quantity(int64(size), "")}}, mount)
}
