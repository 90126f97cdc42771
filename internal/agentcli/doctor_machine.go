package agentcli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/skerry-edge/skerry/internal/doctor"
	"github.com/skerry-edge/skerry/internal/nodenet"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/choose"
	"github.com/skerry-edge/skerry/internal/runtimes/docker"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/executor"
)

const (
	oldestDocker = 20
	orShared     = "; or do without isolation, by --network shared"
)

// machine checks what the node's runtime and network need. status is empty for one that has not joined.
func (n Node) machine(ctx context.Context, e *doctor.Exam, status executor.Status) {
	if n.runtime != choose.Docker {
		e.Pass("runtime", n.runtime+", which needs neither Docker nor root")
		return
	}
	shared := n.network == string(schemas.NetworkShared) || n.network == "" && status.Network.Mode == schemas.NetworkShared
	if examineDocker(ctx, e, shared); shared {
		return
	}
	switch err := nodenet.Check(); {
	case err != nil && os.Geteuid() != 0:
		e.Add(doctor.Fail, "root", "you are not root, which an agent must be to isolate tasks", "run the agent, and this, as root on Linux"+orShared)
		return
	case err != nil:
		e.AddAdvice(doctor.Fail, "kernel", err.Error(), "use a Linux machine")
		e.Findings[len(e.Findings)-1].Remedy += orShared
		return
	}
	e.Pass("root", "it may change the firewall, and make namespaces")
	e.Pass("kernel", "it has nftables, NAT, connection tracking and veth")
	forwarding, _ := os.ReadFile("/proc/sys/net/ipv4/ip_forward") // Check has written its like
	switch {
	case strings.TrimSpace(string(forwarding)) == "1":
		e.Pass("forwarding", "it is on")
	case status.AgentRunning && status.Network.Mode == schemas.NetworkRouted:
		e.Add(doctor.Fail, "forwarding", "it is off though the agent keeps it on, so tasks are cut off", "sysctl -w net.ipv4.ip_forward=1, and take out what sets it to 0, as in /etc/sysctl.d")
	default:
		e.Pass("forwarding", "it is off, and the agent turns it on")
	}
}

func examineDocker(ctx context.Context, e *doctor.Exam, shared bool) {
	ctx, cancel := context.WithTimeout(ctx, doctor.Timeout)
	defer cancel()
	var engine docker.Engine
	runtime, err := docker.New("", runtimes.Owner{})
	if err == nil {
		defer func() { _ = runtime.Close() }()
		engine, err = runtime.Engine(ctx)
	}
	var major int
	_, unnumbered := fmt.Sscanf(engine.Version, "%d.", &major)
	switch {
	case err != nil && strings.Contains(err.Error(), "permission denied"):
		e.Add(doctor.Fail, "docker", "you may not use Docker: "+err.Error(), "run the agent, and this, as root or as a member of the group docker")
	case err != nil:
		e.Add(doctor.Fail, "docker", "Docker does not answer: "+err.Error(), "install and start it (apt install docker.io; systemctl start docker), check $DOCKER_HOST, or use --runtime process")
	case engine.Apart && !shared:
		e.Add(doctor.Fail, "docker", "Docker "+engine.Version+" is rootless or Docker Desktop, whose containers the agent cannot link", "use an engine that runs as root on this machine"+orShared)
	case unnumbered == nil && major < oldestDocker:
		e.Add(doctor.Warn, "docker", "Docker "+engine.Version+" is older than any that Skerry is tested with", "install 20.10 or later")
	case !engine.Limits:
		e.Add(doctor.Warn, "docker", "Docker "+engine.Version+" cannot limit tasks' memory or CPU", "enable those cgroups; on a Raspberry Pi, add cgroup_enable=memory to the kernel's command line")
	default:
		e.Pass("docker", "Docker "+engine.Version+" answers")
	}
	if err == nil && settings.Exists(engine.RootDir) {
		e.Disk(engine.RootDir)
	}
}
