package executor_test

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/executor"
)

func TestTheAgentLinksNothingOfTheCentres(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", "../../cmd/skerry-agent").Output()
	if err != nil || !strings.Contains(string(output), "nats.go") {
		t.Fatalf("go list: %v", err)
	}
	for _, heavy := range []string{"k8s.io", "open-policy-agent", "jackc/pgx", "nats-server"} {
		if strings.Contains(string(output), heavy) {
			t.Errorf("it links %s", heavy)
		}
	}
}

func TestAJoinThatMustNotSucceedSaysWhy(t *testing.T) {
	c, elsewhere := servertest.Start(t, servertest.Defaults(t)), servertest.Start(t, servertest.Defaults(t))
	c.Join("a/taken")
	edited := func(token string, edit func(*identity.Token)) string {
		parsed, _ := identity.ParseToken(token)
		edit(&parsed)
		return parsed.String()
	}
	for want, edit := range map[string]func(*executor.Config){
		"it was cut short":                     func(n *executor.Config) { n.Token = n.Token[:40] },
		"not one of the fleet's join tokens":   func(n *executor.Config) { n.Token = c.Server.Admin.Token },
		"admits only nodes of the site a":      func(n *executor.Config) { n.Node.Site = "b" },
		"the fleet already has a node a/taken": func(n *executor.Config) { n.Node.Host = "taken" },
		"not a valid host name":                func(n *executor.Config) { n.Node.Host = "x.>" },
		client.ErrWrongCentre.Error(): func(n *executor.Config) {
			n.Token = edited(n.Token, func(t *identity.Token) { t.URLs = []string{elsewhere.Server.URL} })
		},
	} {
		n := c.NewNode("a/new")
		edit(&n.Config)
		if err := <-n.Start(t); !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if nodes, err := c.Nodes(t.Context(), ""); err != nil || len(nodes) != 1 {
		t.Errorf("the nodes are %+v, %v", nodes, err)
	}
}

func TestANodeDescribesItsLinesAndLabels(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	n := c.NewNode("a/dock.example")
	line, err := executor.ParseLine("telecom,public=203.0.113.7,bandwidth=2.5G,ports=30000-30009,ports=100")
	if err != nil {
		t.Fatal(err)
	}
	n.Config.Lines, n.Config.Labels = []executor.Line{line}, map[string]string{"rack": "r1"}
	n.Start(t)
	tasks := c.Deploy("web", "isps: [telecom], resources: {bandwidth: 2500M}, nodeSelector: {rack: r1}, ports: [{name: rtp, count: 10}]")
	if got := tasks[0].Endpoints["rtp"]; got != "203.0.113.7:30000" || tasks[0].Node != "dock.example" {
		t.Errorf("the task is %+v", tasks[0])
	}
	for _, bad := range []string{"", "A", "a,ports=9-1", "a,public=host", "a,bandwidth=fast", "a,interface=absent0", "a,colour=red"} {
		if _, err := executor.ParseLine(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestWithoutTheCentreOrItsTokenAnAgentRestoresItsTasks(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	n := c.Join("a/1")
	tasks := c.Deploy("web", "replicas: 2")
	c.Stop()
	n.Stop()
	n.Machine.Exit(tasks[0].RuntimeID, 3)
	n.Machine.Vanish(tasks[1].RuntimeID)
	n.Config.Token = ""
	n.Start(t)
	n.AwaitRunning(t, 2)

	// What happened meanwhile is told once the centre is back.
	c = servertest.Start(t, c.Config)
	await.True(t, "the exit and the loss are events", func() (bool, []schemas.CloudEvent) {
		exits, losses := c.History(client.EventFilter{Type: "task.exited"}), c.History(client.EventFilter{Type: "task.missing"})
		return len(exits) == 1 && *exits[0].Data.Status.ExitCode == 3 && len(losses) == 1, append(exits, losses...)
	})
}

func TestAnAgentWhoseCommandIsDamagedAdoptsItsContainers(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	n := c.Join("a/1")
	before := c.Deploy("web", "replicas: 1")
	n.Stop()
	if err := os.WriteFile(filepath.Join(n.Config.DataDir, "tasks.json"), []byte(`{"v":1,"da`), 0o600); err != nil {
		t.Fatal(err)
	}
	n.Start(t)
	c.Deploy("web", "replicas: 2")
	if list := n.AwaitRunning(t, 2); list[0].ID != before[0].RuntimeID || len(c.History(client.EventFilter{Type: "zombie"})) > 0 {
		t.Errorf("the containers are %+v", list)
	}
}

func TestAZombieThatClaimsALiveTaskGoesAndTheTaskStays(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	n := c.Join("a/1")
	task := c.Deploy("web", "replicas: 1")[0]
	zombie := n.Machine.Plant(task.ID)
	await.True(t, "it is found and removed", func() (bool, []schemas.CloudEvent) {
		events := c.History(client.EventFilter{Type: "zombie"})
		return len(events) == 2 && events[1].Data.RuntimeID == zombie, events
	})
	if left := n.AwaitRunning(t, 1); left[0].ID != task.RuntimeID {
		t.Errorf("%+v is left", left)
	}
}

func TestANodeThatIsAheadOfARestoredLogSaysSoAndFollowsOnlyWhenTold(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	n := c.Join("a/1")
	c.Deploy("old", "replicas: 1")
	c.Stop()
	restored := c.Config
	restored.DataDir = t.TempDir()
	if err := os.CopyFS(restored.DataDir, os.DirFS(c.Config.DataDir)); err != nil {
		t.Fatal(err)
	}
	c = servertest.Start(t, c.Config)
	c.Deploy("newer", "replicas: 1")
	c.Stop()

	c = servertest.Start(t, restored)
	await.True(t, "the node says what is wrong", func() (bool, []schemas.Node) {
		nodes, _ := c.Nodes(t.Context(), "")
		return len(nodes) == 1 && strings.Contains(nodes[0].Resource.Trouble, "skerry restore --resume"), nodes
	})
	n.AwaitRunning(t, 2)
	if resumed, err := c.Resume(t.Context()); err != nil || resumed.Nodes != 1 {
		t.Fatal(resumed, err)
	}
	if left := n.AwaitRunning(t, 1); !strings.HasPrefix(left[0].Task, "old-") {
		t.Errorf("%+v is left", left)
	}
	c.Deploy("old", "replicas: 2")
}

func TestANodeWhoseDataFolderWasPutBackIsStillHeard(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	n := c.Join("a/1")
	c.Deploy("web", "replicas: 1")
	n.Stop()
	path := filepath.Join(n.Config.DataDir, "node.json")
	stored, err := os.ReadFile(path)
	older := regexp.MustCompile(`"boot":\d+`).ReplaceAll(stored, []byte(`"boot":0`))
	if err := errors.Join(err, os.WriteFile(path, older, 0o600)); err != nil {
		t.Fatal(err)
	}
	stopped := time.Now().Unix()
	await.True(t, "the clock has moved on", func() (bool, int64) { return time.Now().Unix() > stopped, stopped })
	n.Start(t)
	c.Deploy("web", "replicas: 2")
}

func TestARemovedNodesTasksMoveAndItsNameIsFree(t *testing.T) {
	config := servertest.Defaults(t)
	config.SilentAfter = 2 * time.Second
	c := servertest.Start(t, config)
	old := c.Join("a/1")
	c.Deploy("web", "whenDisconnected: keep")
	old.Stop()
	c.AwaitNode("a/1", schemas.NodeSilent)
	if err := c.RemoveNode(t.Context(), old.Config.Node); err != nil {
		t.Fatal(err)
	}
	await.True(t, "its task has ended", func() (bool, []schemas.Task) {
		tasks, err := c.Tasks(t.Context(), client.TaskFilter{})
		return err == nil && len(tasks) == 0, tasks
	})
	c.Join("a/1").AwaitRunning(t, 1)
}

// swallow carries connections to an address. Once cut is called, those that are open lose all bytes and stay open.
func swallow(t *testing.T, to string) (address string, cut func()) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	var era atomic.Int32
	carry := func(to, from net.Conn, born int32) {
		for buffer := make([]byte, 4096); ; {
			n, err := from.Read(buffer)
			if era.Load() == born {
				_, writeErr := to.Write(buffer[:n])
				if errors.Join(err, writeErr) != nil {
					_ = to.Close()
					return
				}
			} else if err != nil {
				return
			}
		}
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := net.Dial("tcp", to); err == nil {
				go carry(near, far, era.Load())
				go carry(far, near, era.Load())
			}
		}
	}()
	return listener.Addr().String(), func() { era.Add(1) }
}

func TestALinkThatDropsBytesIsDialledAgainBeforeTheNodeIsLost(t *testing.T) {
	config := servertest.Defaults(t)
	config.SilentAfter, config.LostAfter = 5*time.Second, 10*time.Second
	c := servertest.Start(t, config)
	address, cut := swallow(t, c.Config.Listen)
	n := c.NewNode("a/1")
	n.Config.Centre = "https://" + address
	n.Start(t)
	tasks := c.Deploy("web", "replicas: 1")
	cut()
	c.Deploy("later", "replicas: 1")
	if lost := c.History(client.EventFilter{Type: "node.lost"}); len(lost) > 0 {
		t.Errorf("it was lost: %+v", lost)
	}

	n.Machine.Print(tasks[0].RuntimeID, "still here")
	output, err := c.Logs(t.Context(), schemas.LogsRequest{Task: tasks[0].ID, Tail: -1})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = output.Close() }()
	if text, err := io.ReadAll(output); err != nil || string(text) != "still here\n" {
		t.Errorf("the output is %q, %v", text, err)
	}
}

func TestAnAgentSaysInItsHelloHowLongItWillWait(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	n := c.Join("a/1")
	n.Stop()
	busy, hellos := httptest.NewUnstartedServer(nil), make(chan []string, 100)
	busy.TLS = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		hellos <- hello.SupportedProtos
		return nil, errors.New("busy")
	}}
	busy.StartTLS()
	defer busy.Close()
	n.Config.Centre = busy.URL
	n.Start(t)
	if protocols := <-hellos; !slices.Contains(protocols, schemas.ProtocolWait+"20000") {
		t.Errorf("it offers %q", protocols)
	}
}
