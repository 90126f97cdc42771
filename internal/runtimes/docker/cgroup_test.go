package docker

import (
	"testing"
	"testing/fstest"
	"time"
)

func TestCgroupsOfEitherVersionAreRead(t *testing.T) {
	for version, files := range map[int]map[string]string{
		1: {
			"proc/7/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/docker/abc\n",

			"sys/fs/cgroup/cpuacct/docker/abc/cpuacct.usage":        "2000000000\n",
			"sys/fs/cgroup/memory/docker/abc/memory.usage_in_bytes": "900\n",
			"sys/fs/cgroup/memory/docker/abc/memory.stat":           "inactive_file 1\ntotal_inactive_file 200\n",
		},
		2: {
			"proc/7/cgroup": "0::/system.slice/docker-abc.scope/init.scope\n",

			"sys/fs/cgroup/system.slice/docker-abc.scope/cpu.stat":       "usage_usec 2000000\nuser_usec 5\n",
			"sys/fs/cgroup/system.slice/docker-abc.scope/memory.current": "900\n",
			"sys/fs/cgroup/system.slice/docker-abc.scope/memory.stat":    "anon 3\ninactive_file 200\n",
		},
	} {
		machine := fstest.MapFS{}
		for name, text := range files {
			machine[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if cpu, memory, err := readCgroups(machine, 7, "abc"); cpu != 2*time.Second || memory != 700 || err != nil {
			t.Errorf("version %d gives %s, %d, %v", version, cpu, memory, err)
		}
		if _, _, err := readCgroups(machine, 7, "def"); err == nil {
			t.Errorf("version %d gives the use of another container", version)
		}
	}
}
