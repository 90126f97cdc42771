package kinds

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxDevices   = 32
	maxGroups    = 64
	maxHostPaths = 64
	// everyCapability stands for all of them.
	everyCapability = "ALL"
)

var (
	// usualCapabilities are those that Docker gives every container.
	usualCapabilities = strings.Fields("AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT")
	otherCapabilities = strings.Fields(`ALL AUDIT_CONTROL AUDIT_READ BLOCK_SUSPEND BPF CHECKPOINT_RESTORE DAC_READ_SEARCH IPC_LOCK IPC_OWNER LEASE
		LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE NET_ADMIN NET_BROADCAST PERFMON SYSLOG SYS_ADMIN SYS_BOOT SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE
		SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG WAKE_ALARM`)
	userName = regexp.MustCompile(`^\w[-.\w$]{0,63}(:\w[-.\w$]{0,63})?$`)
)

func admitSecurity(path Path, s *schemas.SecurityContext, errs *FieldErrors) {
	for i, id := range []*int{s.RunAsUser, s.RunAsGroup, s.FSGroup} {
		if id != nil {
			errs.checkRange(path.Field([]string{"runAsUser", "runAsGroup", "fsGroup"}[i]), *id, 0, math.MaxInt32)
		}
	}
	if groups := path.Field("supplementalGroups"); errs.checkCount(groups, len(s.SupplementalGroups), maxGroups) {
		for i, id := range s.SupplementalGroups {
			errs.checkRange(groups.Index(i), id, 0, math.MaxInt32)
		}
		s.SupplementalGroups = asSet(s.SupplementalGroups)
	}
	switch user, _, _ := strings.Cut(s.RunAsUserName, ":"); {
	case s.RunAsUserName != "" && !userName.MatchString(s.RunAsUserName):
		errs.add(path.Field("runAsUserName"), fmt.Sprintf("%.80q is not a user", s.RunAsUserName), "write USER or USER:GROUP, as the image has them")
	case s.RunAsUserName != "" && (s.RunAsUser != nil || s.RunAsGroup != nil):
		errs.add(path.Field("runAsUserName"), "cannot be set together with runAsUser or runAsGroup", "keep the name or the numbers")
	case s.RunAsNonRoot && (user == "root" || user == "0" || s.RunAsUser != nil && *s.RunAsUser == 0):
		errs.add(path.Field("runAsNonRoot"), "is set, but the user is root", "name another user, or remove it")
	}
	if s.Privileged && s.AllowPrivilegeEscalation != nil && !*s.AllowPrivilegeEscalation {
		errs.add(path.Field("allowPrivilegeEscalation"), "cannot be false for a privileged container", "remove one of them")
	}
	admitCapabilities(path.Field("capabilities").Field("add"), &s.Capabilities.Add, errs)
	admitCapabilities(path.Field("capabilities").Field("drop"), &s.Capabilities.Drop, errs)
}

func admitCapabilities(path Path, names *[]string, errs *FieldErrors) {
	if !errs.checkCount(path, len(*names), len(usualCapabilities)+len(otherCapabilities)) {
		return
	}
	for i, written := range *names {
		name := strings.TrimPrefix(strings.ToUpper(written), "CAP_")
		if (*names)[i] = name; !slices.Contains(usualCapabilities, name) && !slices.Contains(otherCapabilities, name) {
			errs.add(path.Index(i), fmt.Sprintf("%.80q is not a capability", written), "write one of Linux's, such as NET_ADMIN, or ALL")
		}
	}
	*names = asSet(*names)
}

func admitDevices(list Path, devices []schemas.Device, errs *FieldErrors) {
	if !errs.checkCount(list, len(devices), maxDevices) {
		return
	}
	inside := func(d schemas.Device) string { return cmp.Or(d.ContainerPath, d.HostPath) }
	for i := range devices {
		path, d := list.Index(i), &devices[i]
		admitAbsolute(path.Field("hostPath"), &d.HostPath, errs)
		if d.ContainerPath != "" && admitAbsolute(path.Field("containerPath"), &d.ContainerPath, errs) && d.ContainerPath == d.HostPath {
			d.ContainerPath = ""
		}
		if slices.ContainsFunc(devices[:i], func(other schemas.Device) bool { return inside(other) == inside(*d) }) {
			errs.add(path, fmt.Sprintf("another device is at %.80q in the container", inside(*d)), "remove one, or give it a containerPath")
		}
		if strings.Trim(d.Permissions, "rwm") != "" {
			errs.add(path.Field("permissions"), fmt.Sprintf("%.80q is not known", d.Permissions), "write some of r, w and m")
		}
		has := func(letter string) bool { return strings.Contains(d.Permissions, letter) }
		if d.Permissions = strings.Join(given([]string{"r", "w", "m"}, has("r"), has("w"), has("m")), ""); d.Permissions == "rwm" {
			d.Permissions = ""
		}
	}
}

func admitAllow(allow *schemas.HostAccess, errs *FieldErrors) {
	const paths Path = "spec.allow.hostPaths"
	if errs.checkCount(paths, len(allow.HostPaths), maxHostPaths) {
		for i := range allow.HostPaths {
			admitAbsolute(paths.Index(i), &allow.HostPaths[i], errs)
		}
		allow.HostPaths = asSet(allow.HostPaths)
	}
	admitCapabilities("spec.allow.capabilities", &allow.Capabilities, errs)
}

// Beyond lists what an admitted app, in any of its containers and sites, asks of its nodes and is not allowed.
// Each Remedy is what a Tenant's spec.allow would have to hold.
func Beyond(spec *schemas.AppSpec, allow schemas.HostAccess) (errs FieldErrors) {
	if allow.Privileged {
		return nil
	}
	checkPath := func(at Path, name string) {
		if !allowsPath(allow, name) {
			errs.add(at, fmt.Sprintf("the host's %q", name), fmt.Sprintf("hostPaths: [%q]", name))
		}
	}
	if spec.HostNetwork && !allow.HostNetwork {
		errs.add("spec.hostNetwork", "the host's network", "hostNetwork: true")
	}
	for path, volume := range Volumes(spec) {
		if volume.HostPath != nil {
			checkPath(path.Field("hostPath"), volume.HostPath.Path)
		}
	}
	for path, c := range Containers(spec) {
		for i, device := range c.Devices {
			checkPath(path.Field("devices").Index(i), device.HostPath)
		}
		security := path.Field("securityContext")
		if c.SecurityContext.Privileged {
			errs.add(security.Field("privileged"), "a privileged container", "privileged: true")
		}
		for _, name := range unusual(c.SecurityContext) {
			if !allowsCapability(allow, name) {
				errs.add(security.Field("capabilities").Field("add"), "the capability "+name, "capabilities: ["+name+"]")
			}
		}
	}
	return errs
}

func allowsPath(allow schemas.HostAccess, name string) bool {
	return slices.ContainsFunc(allow.HostPaths, func(parent string) bool { return under(name, parent) })
}

func allowsCapability(allow schemas.HostAccess, name string) bool {
	return slices.Contains(allow.Capabilities, name) || slices.Contains(allow.Capabilities, everyCapability)
}

// Excess is the first thing that a template's tasks have of their nodes and are not allowed, as a Tenant's spec.allow would hold it, or "".
func Excess(t *schemas.Template, allow schemas.HostAccess) string {
	access := AccessOf(t)
	switch {
	case allow.Privileged:
		return ""
	case access.Privileged:
		return "privileged: true"
	case access.HostNetwork && !allow.HostNetwork:
		return "hostNetwork: true"
	}
	for _, name := range access.HostPaths {
		if !allowsPath(allow, name) {
			return fmt.Sprintf("hostPaths: [%q]", name)
		}
	}
	for _, name := range access.Capabilities {
		if !allowsCapability(allow, name) {
			return "capabilities: [" + name + "]"
		}
	}
	return ""
}

// AccessOf is what a template's tasks have of their nodes.
func AccessOf(t *schemas.Template) schemas.HostAccess {
	access := schemas.HostAccess{HostNetwork: t.HostNetwork}
	for _, volume := range t.Volumes {
		if volume.Kind == schemas.VolumeHost {
			access.HostPaths = append(access.HostPaths, volume.Source)
		}
	}
	for _, c := range t.Containers() {
		for _, device := range c.Devices {
			access.HostPaths = append(access.HostPaths, device.HostPath)
		}
		access.Capabilities = append(access.Capabilities, unusual(c.Security)...)
		access.Privileged = access.Privileged || c.Security.Privileged
	}
	access.HostPaths, access.Capabilities = asSet(access.HostPaths), asSet(access.Capabilities)
	return access
}

// unusual has the capabilities that a container adds to Docker's.
func unusual(s schemas.SecurityContext) []string {
	return slices.DeleteFunc(slices.Clone(s.Capabilities.Add), func(name string) bool { return slices.Contains(usualCapabilities, name) })
}
