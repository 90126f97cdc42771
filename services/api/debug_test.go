package api_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// oneTask starts a centre whose one node runs acme/web.
func oneTask(t *testing.T) (*servertest.Centre, *servertest.Node, schemas.Task) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	n := c.Join("a/1")
	return c, n, c.Deploy("acme/web", "ports: [{name: http, containerPort: 80}, {name: dns, containerPort: 53, protocol: UDP}]")[0]
}

func TestExecCarriesStreamsAndACodeAndIsAudited(t *testing.T) {
	c, n, task := oneTask(t)
	n.Machine.OnExec(task.RuntimeID, func(_ context.Context, e runtimes.Exec) (int, error) {
		if e.Command[0] == "head" {
			_, err := io.CopyN(e.Stdout, e.Stdin, 1<<20)
			return 0, err
		}
		input, err := io.ReadAll(e.Stdin)
		_, _ = e.Stdout.Write(input)
		_, _ = fmt.Fprint(e.Stderr, len(e.Command[1]))
		return 42, err
	})
	deployer := c.As(schemas.RoleDeployer, "acme")
	input := bytes.Repeat([]byte("\x00\xff\r\n"), 1<<20)
	var stdout, stderr bytes.Buffer
	request := schemas.ExecRequest{Task: task.ID, Command: []string{"login --password=hunter2", strings.Repeat("<", 60_000)}}
	code, err := deployer.Exec(t.Context(), request, client.Streams{Stdin: bytes.NewReader(input), Stdout: &stdout, Stderr: &stderr})
	if code != 42 || err != nil || !bytes.Equal(stdout.Bytes(), input) || stderr.String() != "60000" {
		t.Errorf("Exec() = %d, %v, with %d bytes of output and %q", code, err, stdout.Len(), &stderr)
	}
	events := await.True(t, "it is audited", func() (bool, []schemas.CloudEvent) {
		events := deployer.History(client.EventFilter{Type: string(schemas.EventTaskEntered)})
		return len(events) == 1, events
	})
	if got := events[0].Data; got.Message != "asked to run login" || got.Task != task.ID || got.Node != "1" || !strings.HasPrefix(got.Actor, "deployer:") {
		t.Errorf("the event is %+v", got)
	}

	stdout.Reset()
	request.Command = []string{"head"}
	if code, err := deployer.Exec(t.Context(), request, client.Streams{Stdin: rand.Reader, Stdout: &stdout}); code != 0 || err != nil || stdout.Len() != 1<<20 {
		t.Errorf("with endless input, Exec() = %d, %v, after %d bytes", code, err, stdout.Len())
	}
}

func TestReachingIntoATaskIsRefusedWithTheReason(t *testing.T) {
	c, _, task := oneTask(t)
	exec := func(as *servertest.Centre, container string, command ...string) error {
		_, err := as.Exec(t.Context(), schemas.ExecRequest{Task: task.ID, Container: container, Command: command}, client.Streams{})
		return err
	}
	forward := func(as *servertest.Centre, port string) error {
		return as.Forward(t.Context(), schemas.ForwardRequest{Task: task.ID, Port: port}, nil)
	}
	viewer, rival := c.As(schemas.RoleViewer, "acme"), c.As(schemas.RoleDeployer, "rival")
	servertest.Refused(t, exec(viewer, "", "sh"), "takes the role deployer")
	servertest.Refused(t, forward(viewer, "80"), "takes the role deployer")
	servertest.Refused(t, exec(rival, "", "sh"), "not found")
	servertest.Refused(t, forward(rival, "80"), "not found")
	servertest.Refused(t, rival.Follow(t.Context(), &schemas.FollowRequest{Task: task.ID}, io.Discard), "not found")
	if rows, err := rival.MeasureTasks(t.Context(), "", "web", ""); len(rows) != 0 || err != nil {
		t.Errorf("another tenant measured %+v, %v", rows, err)
	}
	servertest.Refused(t, exec(c, ""), "name the program")
	servertest.Refused(t, exec(c, "", "sh", strings.Repeat("x", schemas.MaxCommandBytes)), "the limit is 61440")
	servertest.Refused(t, exec(c, "proxy", "sh"), `has no container "proxy"`)
	servertest.Refused(t, forward(c, "70000"), "from 1 to 65535")
	servertest.Refused(t, forward(c, "dns"), `no TCP port named "dns"`)
	if status, body := c.Plain(http.MethodPost, "/api/v1/tasks/"+task.ID+"/exec", c.Server.Admin.Token, `{"command": ["sh"]}`); status/100 != 4 || !strings.Contains(body, "Upgrade") {
		t.Errorf("without an upgrade the answer is %d %s", status, body)
	}
}

func TestACommandEndsWithItsTokenOrItsClient(t *testing.T) {
	c, n, task := oneTask(t)
	running := make(chan bool)
	n.Machine.OnExec(task.RuntimeID, func(ctx context.Context, _ runtimes.Exec) (int, error) {
		running <- true
		<-ctx.Done()
		running <- false
		return 0, ctx.Err()
	})
	token := c.Token(schemas.TokenRequest{Role: schemas.RoleDeployer, Tenant: "acme"})
	for _, want := range []error{context.Canceled, client.ErrBrokeOff} {
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() {
			_, err := c.With(token.Token).Exec(ctx, schemas.ExecRequest{Task: task.ID, Command: []string{"sh"}}, client.Streams{})
			ended <- err
		}()
		select {
		case <-running:
		case err := <-ended:
			t.Fatal(err)
		}
		if errors.Is(want, context.Canceled) {
			cancel()
		} else if _, err := c.RevokeToken(ctx, token.ID); err != nil {
			t.Fatal(err)
		}
		if err := <-ended; !errors.Is(err, want) || <-running {
			t.Errorf("Exec() = %v, want %v", err, want)
		}
		cancel()
	}
}

func tcpPair(t *testing.T) (near, far *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err == nil {
		defer func() { _ = listener.Close() }()
		near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	}
	if err == nil {
		far, err = listener.AcceptTCP()
	}
	if err != nil {
		t.Error(err)
		runtime.Goexit()
	}
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near, far
}

func TestForwardedConnectionsHalfCloseAndWaitForNoOther(t *testing.T) {
	c, n, task := oneTask(t)
	stalled, uploaded := make(chan bool), make(chan int64, 1)
	n.Machine.OnDial(task.RuntimeID, func(_ context.Context, port int) (net.Conn, error) {
		ours, theirs := tcpPair(t)
		go func() {
			switch port {
			case 80:
				count, _ := io.Copy(io.Discard, theirs)
				_, _ = fmt.Fprint(theirs, count)
				_ = theirs.Close()
			case 81:
				close(stalled)
				_, _ = io.Copy(theirs, rand.Reader)
			case 82:
				_ = theirs.CloseWrite()
				count, _ := io.Copy(io.Discard, theirs)
				uploaded <- count
			}
		}()
		return ours, nil
	})
	talk := func(port string, size int) string {
		user, local := tcpPair(t)
		go func() {
			_, _ = user.Write(make([]byte, size))
			_ = user.CloseWrite()
		}()
		if err := c.Forward(t.Context(), schemas.ForwardRequest{Task: task.ID, Port: port}, local); err != nil {
			return err.Error()
		}
		answer, _ := io.ReadAll(user)
		return string(answer)
	}
	go talk("81", 0)
	<-stalled
	var talking sync.WaitGroup
	for i := range 20 {
		talking.Go(func() {
			if got := talk("http", i*50_000); got != fmt.Sprint(i*50_000) {
				t.Errorf("connection %d was answered %q", i, got)
			}
		})
	}
	talking.Wait()
	if answer := talk("82", 4<<20); answer != "" || <-uploaded != 4<<20 {
		t.Errorf("an upload to a task that had closed its side was cut short: %s", answer)
	}
	await.True(t, "there is an event for each port", func() (bool, []string) {
		var messages []string
		for _, event := range c.History(client.EventFilter{Type: string(schemas.EventTaskForwarded)}) {
			messages = append(messages, strings.TrimPrefix(event.Data.Message, "asked to connect to port "))
		}
		return slices.Equal(messages, []string{"81", "http", "82"}), messages
	})
}

type pieces chan string

func (p pieces) Write(data []byte) (int, error) {
	p <- string(data)
	return len(data), nil
}

func TestFollowingGoesOnOverARestartAndABrokenStream(t *testing.T) {
	c, n, task := oneTask(t)
	request, output, ended := schemas.FollowRequest{Task: task.ID, Tail: 1}, make(pieces), make(chan error)
	follow := func() { ended <- c.Follow(t.Context(), &request, output) }
	prints := func(line string) {
		t.Helper()
		n.Machine.Print(task.RuntimeID, line)
		if line == "before" || line == "away" {
			go follow()
		}
		select {
		case got := <-output:
			if got != line+"\n" {
				t.Fatalf("got %q, want %q", got, line)
			}
		case err := <-ended:
			t.Fatalf("following ended with %v before %q", err, line)
		}
	}
	n.Machine.Print(task.RuntimeID, "beyond the tail")
	prints("before")
	n.Machine.Exit(task.RuntimeID, 1)
	n.AwaitRunning(t, 1)
	prints("restarted")

	n.Stop()
	if err := <-ended; !errors.Is(err, client.ErrBrokeOff) {
		t.Fatalf("without the agent, Follow() = %v", err)
	}
	n.Start(t)
	c.Deploy("proof-that-the-agent-is-back", "")
	prints("away")
	if _, err := c.Scale(t.Context(), "acme", "web", 0); err != nil {
		t.Fatal(err)
	}
	if err := <-ended; err != nil {
		t.Errorf("at the task's end, Follow() = %v", err)
	}
}

func TestUsageIsAskedOfNodesAndUnknownForOneThatIsAway(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.SilentAfter = 3 * time.Second
	c := servertest.Start(t, config)
	near, away := c.Join("a/1"), c.Join("b/1")
	c.Deploy("web", "everyNode: true, resources: {cpu: 16}")
	near.Machine.SetUse(near.AwaitRunning(t, 1)[0].ID, sim.Use{CPUMillis: 250, MemoryBytes: 1 << 20, InBits: 8e6})
	away.Stop()
	c.AwaitNode("b/1", schemas.NodeSilent)
	c.AwaitNode("a/1", schemas.NodeReady)

	tasks, err := c.MeasureTasks(t.Context(), "", "web", "")
	slices.SortFunc(tasks, func(a, b schemas.Measured) int { return strings.Compare(a.Site, b.Site) })
	if err != nil || len(tasks) != 2 || tasks[0].Usage == nil || tasks[1].Usage != nil || tasks[1].Unknown != "b/1 is silent" {
		t.Fatalf("MeasureTasks() = %+v, %v", tasks, err)
	}
	if got := *tasks[0].Usage; got.CPUMillis != 250 || got.MemoryBytes != 1<<20 || (got.InBits+500)/1000 != 8000 || got.OutBits != 0 {
		t.Errorf("the task uses %+v", got)
	}
	nodes, err := c.MeasureNodes(t.Context(), "a")
	if err != nil || len(nodes) != 1 || nodes[0].Usage == nil || nodes[0].Usage.CPUMillis != 16_000 || nodes[0].Capacity.CPUMillis != 32_000 {
		t.Errorf("MeasureNodes() = %+v, %v", nodes, err)
	}
}
