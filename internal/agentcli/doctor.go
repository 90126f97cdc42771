package agentcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/doctor"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/runtimes/choose"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/executor"
)

const (
	newToken = "get one at the centre with skerry token create --role node --site SITE, and give it as --join, or as SKERRY_JOIN in /etc/skerry/agent.env"
	agentLog = "read the agent's log (journalctl -u skerry-agent)"
)

// Node is one to examine, by those flags of its agent that bear on that.
type Node struct {
	DataDir                                  string
	join, joinFile, runtime, network, listen string
}

// AddFlags adds all but --data-dir.
func (n *Node) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&n.join, "join", "", "for a node that has not joined: its token, which is not used up")
	flags.StringVar(&n.joinFile, "join-file", "", "a file that holds that token")
	flags.StringVar(&n.runtime, "runtime", "", "docker, process or sim (default: the node's, else docker)")
	flags.StringVar(&n.network, "network", "", "routed or shared (default: the node's, else routed)")
	flags.StringVar(&n.listen, "listen", "", "where the agent serves /readyz, or off (default "+defaultListen+")")
}

// HasToken reports whether the flags give one.
func (n Node) HasToken() bool { return n.join != "" || n.joinFile != "" }

// Check refuses flags that the agent would.
func (n Node) Check() error {
	if mode := schemas.NetworkMode(n.network); mode != "" && mode != schemas.NetworkRouted && mode != schemas.NetworkShared {
		return fmt.Errorf("--network is %q; use routed or shared", mode)
	}
	return choose.Check(cmp.Or(n.runtime, choose.Docker))
}

func doctorCommand(dataDir *string) *cobra.Command {
	var node Node
	command := &cobra.Command{
		Use: "doctor", Short: "Check this node, and say what to fix", Args: cobra.NoArgs,
		Long: "Check this node, and say what to fix. It changes nothing, and fails only if it finds a fault.",
	}
	node.AddFlags(command.Flags())
	output := outputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if node.DataDir = *dataDir; node.Check() != nil {
			return node.Check()
		}
		report := doctor.NewReport(node.Examine(command.Context()))
		return cmp.Or(show(*output, report, doctor.Write), report.Err())
	}
	return command
}

// Examine checks the machine, the way to the centre, and the agent.
func (n Node) Examine(ctx context.Context) []doctor.Finding {
	e := &doctor.Exam{Subject: doctor.Node}
	member, readable := n.folder(e)
	if !readable {
		return e.Findings
	}
	e.Disk(n.DataDir)
	if n.runtime = cmp.Or(n.runtime, member.Runtime, choose.Docker); member.Fleet != "" && n.runtime != member.Runtime {
		e.Add(doctor.Fail, "runtime", "the node's tasks run under the "+member.Runtime+" runtime, not "+n.runtime, "use --runtime "+member.Runtime+", or skerry-agent reset and join again")
	}
	var status executor.Status
	var statusErr error
	if member.Fleet != "" {
		limited, cancel := context.WithTimeout(ctx, doctor.Timeout)
		status, statusErr = executor.Inspect(limited, n.DataDir, choose.Opener)
		cancel()
	}
	n.machine(ctx, e, status)
	if urls, pin := n.token(e, member); len(urls) > 0 {
		e.Reach(ctx, urls, pin)
	}
	switch running := atomicfile.InUse(n.DataDir); {
	case member.Fleet == "" && running:
		e.Add(doctor.Fail, "agent", "it is running, and has not joined", "see to any fault above, or "+agentLog)
	case member.Fleet == "" && member.Pin != "":
		e.Add(doctor.Fail, "agent", "it has tried to join, and is not running", "see to any fault above, or "+agentLog+"; a token that is spent or revoked shows only there")
	case member.Fleet == "":
		e.Add(doctor.Skipped, "agent", "it has not joined yet", "start it (systemctl enable --now skerry-agent)")
	case statusErr != nil:
		e.AddAdvice(doctor.Fail, "agent", statusErr.Error(), agentLog)
	case !running:
		e.Add(doctor.Fail, "agent", "it is not running; its tasks run on, but none is restarted", "start it (systemctl start skerry-agent); if it stops again, "+agentLog)
	default:
		runningAgent(e, status)
		n.health(ctx, e)
	}
	return e.Findings
}

func (n Node) folder(e *doctor.Exam) (member executor.Member, readable bool) {
	info, statErr := os.Stat(n.DataDir)
	member, err := executor.ReadMember(n.DataDir)
	switch {
	case statErr == nil && !info.IsDir():
		e.Add(doctor.Fail, "folder", n.DataDir+" is not a folder", "give --data-dir one")
	case errors.Is(err, fs.ErrPermission):
		e.Add(doctor.Fail, "folder", "you may not read "+n.DataDir, "run this as root, or as the agent's user")
	case errors.Is(err, atomicfile.ErrNewer):
		e.AddAdvice(doctor.Fail, "folder", err.Error(), "upgrade this program")
	case err != nil:
		e.Add(doctor.Fail, "folder", err.Error(), "put the file back from a backup; or remove the node at the centre, and join again with another --data-dir")
	case statErr != nil:
		e.Pass("folder", n.DataDir+" is made at the agent's first start")
	case unix.Access(n.DataDir, unix.W_OK) != nil:
		e.Add(doctor.Fail, "folder", fmt.Sprintf("cannot write to %s: %v", n.DataDir, unix.Access(n.DataDir, unix.W_OK)), "give it to the agent's user, on a disk that is mounted for writing")
	case info.Mode().Perm()&0o022 != 0:
		e.Add(doctor.Warn, "folder", "other users may change "+n.DataDir+", which says what the agent runs", "chmod 700 "+n.DataDir)
	default:
		e.Pass("folder", n.DataDir)
	}
	return member, err == nil
}

// token returns where the agent would look for its centre.
func (n Node) token(e *doctor.Exam, member executor.Member) (urls []string, pin string) {
	joined := "the node has joined the fleet " + member.Fleet + " as " + member.Node.String()
	if !n.HasToken() {
		switch {
		case member.Fleet != "":
			e.Pass("token", joined)
		case atomicfile.InUse(n.DataDir):
			e.Add(doctor.Skipped, "token", "the running agent has its own", "to have it checked, give it as --join")
		default:
			e.Add(doctor.Warn, "token", "the node has not joined a fleet, and has no token", newToken)
		}
		return member.URLs, member.Pin
	}
	if n.join == "" {
		text, err := os.ReadFile(n.joinFile)
		if n.join = string(text); err != nil {
			e.Add(doctor.Fail, "token", "--join-file: "+err.Error(), "put a token into that file, or leave the flag out once the node has joined")
			return member.URLs, member.Pin
		}
	}
	switch token, err := identity.ParseToken(n.join); {
	case err != nil:
		e.AddAdvice(doctor.Fail, "token", err.Error(), newToken)
	case member.Fleet != "" && token.Pin != member.Pin:
		e.Add(doctor.Fail, "token", "it is of another fleet than "+n.DataDir, "leave the token out; or, to move the node, stop the agent and run skerry-agent reset")
	case member.Fleet != "":
		e.Pass("token", joined)
		return token.URLs, token.Pin
	default:
		e.Pass("token", "it is whole, and names "+strings.Join(token.URLs, ", "))
		return token.URLs, token.Pin
	}
	return member.URLs, member.Pin
}

func runningAgent(e *doctor.Exam, status executor.Status) {
	switch link := status.Link; {
	case link.Connected:
		e.Pass("agent", fmt.Sprintf("it has been linked to %s for %s, and has %s", link.Centre, time.Since(link.Since).Round(time.Second), units.Count(len(status.Tasks), "task")))
	case link.Error != "":
		e.Add(doctor.Fail, "agent", "it has no link to the centre: "+link.Error, "see to any fault above; if the node was removed or revoked, or its key has expired, start the agent with a new token")
	default:
		e.Add(doctor.Warn, "agent", "it is still making its link", "look again in a moment, or "+agentLog)
	}
	switch network := status.Network; {
	case network.Mode == schemas.NetworkUnable:
		e.Add(doctor.Fail, "network", "it cannot isolate tasks, and takes only those with hostNetwork: "+network.Reason, "see to that, and restart the agent")
	case network.Mode == schemas.NetworkRouted && network.Reason != "":
		e.Add(doctor.Fail, "network", network.Reason, "see to that; the agent tries again by itself")
	case network.Mode != "":
		e.Pass("network", strings.TrimSuffix(string(network.Mode)+": "+network.Reason, ": "))
	}
}

// health asks the agent itself, as its files stay the same if it hangs.
func (n Node) health(ctx context.Context, e *doctor.Exam) {
	if n.listen == "off" {
		return
	}
	// The usual address may be that of another agent of the machine.
	status, address := doctor.Fail, n.listen
	if address == "" {
		status, address = doctor.Warn, defaultListen
	}
	ctx, cancel := context.WithTimeout(ctx, doctor.Timeout)
	defer cancel()
	var response *http.Response
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/readyz", nil)
	if err == nil {
		response, err = (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	}
	if err != nil {
		e.Add(status, "health", fmt.Sprintf("no agent answers at %s: %v", address, err), "give the agent's --listen; if it hangs, restart it (systemctl restart skerry-agent)")
		return
	}
	defer func() { _ = response.Body.Close() }()
	if body, _ := io.ReadAll(io.LimitReader(response.Body, 512)); response.StatusCode != http.StatusOK {
		e.Add(status, "health", "the agent at "+address+" is "+string(body), "see to any fault above, or "+agentLog)
		return
	}
	e.Pass("health", "the agent at "+address+" is ready")
}
