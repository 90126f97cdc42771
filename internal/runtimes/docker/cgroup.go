package docker

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// readCgroups stands in for the engine, which gives no statistics for a container whose holder has networking
// disabled. machine is the root of the file system. Cache that the kernel can take back is left out.
func readCgroups(machine fs.FS, pid int, id string) (cpu time.Duration, memoryBytes int64, err error) {
	memberships, err := fs.ReadFile(machine, "proc/"+strconv.Itoa(pid)+"/cgroup")
	if err != nil {
		return 0, 0, err
	}
	// It is by controller, and has that of version 2 under none.
	groups := map[string]string{}
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		// A container may have moved its first process further down.
		names := strings.Split(fields[len(fields)-1], "/")
		if own := slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, id) }); own >= 0 && len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				groups[controller] = path.Join("sys/fs/cgroup", controller, path.Join(names[:own+1]...))
			}
		}
	}
	read := func(controller, file, key string) (int64, error) {
		text, err := fs.ReadFile(machine, path.Join(groups[controller], file))
		words := strings.Fields(string(text))
		if at := slices.Index(words, key) + 1; err == nil && at < len(words) && (at > 0 || key == "") {
			return strconv.ParseInt(words[at], 10, 64)
		}
		return 0, cmp.Or(err, errors.New(file+" has no number for "+key))
	}
	var used, cache int64
	switch {
	case groups["cpuacct"] != "":
		used, err = read("cpuacct", "cpuacct.usage", "")
		cpu = time.Duration(used)
		// Some small machines count no memory.
		used, _ = read("memory", "memory.usage_in_bytes", "")
		cache, _ = read("memory", "memory.stat", "total_inactive_file")
	case groups[""] != "":
		used, err = read("", "cpu.stat", "usage_usec")
		cpu = time.Duration(used) * time.Microsecond
		used, _ = read("", "memory.current", "")
		cache, _ = read("", "memory.stat", "inactive_file")
	default:
		err = errors.New("its process is in no control group of its own")
	}
	return cpu, max(used-cache, 0), err
}
