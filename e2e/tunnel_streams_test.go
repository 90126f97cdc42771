package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
)

// plainCalls and upgradedCalls reach south at the last server, which has to go through another.
func (n *tunnels) plainCalls() {
	for server, cluster := range map[int]*privateCluster{0: n.north, 2: n.south} {
		t, user := n.t, n.admin(cluster, server)
		if in := user.kubectl("get", "pods", "-o", "jsonpath={.items[*].metadata.labels.in}"); in != cluster.name {
			t.Errorf("%s has the Pods of %q", cluster.name, in)
		}
		if raw := user.kubectl("get", "--raw", "/api/v1/namespaces/default/pods/web"); !strings.Contains(raw, `"in":"`+cluster.name+`"`) {
			t.Errorf("a raw path of %s gives %.200s", cluster.name, raw)
		}

		watch := testhost.Start(t, user.command("get", "configmaps", "--watch", "-o", "name"))
		awaitOutput(t, watch.Output, "configmap/beacon")
		apply := user.command("apply", "-f", "-")
		apply.Stdin = strings.NewReader("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: applied}}\n---\n" +
			"{apiVersion: v1, kind: Secret, metadata: {name: applied}, stringData: {password: " + passing + "}}")
		testhost.Run(t, apply)
		awaitOutput(t, watch.Output, "configmap/applied")
		const password = "go-template={{.data.password | base64decode}}"
		if inside, through := cluster.Kubectl(t, "get", "secret/applied", "-o", password), user.kubectl("get", "secret/applied", "-o", password); inside != passing || through != passing {
			t.Errorf("the Secret has %q in the cluster, and %q through the tunnel", inside, through)
		}

		var left atomic.Bool
		lines := make(chan string, 1)
		cluster.SetLog("default", "web", func(ctx context.Context, out io.Writer, _ bool) {
			defer left.Store(true)
			for {
				select {
				case line := <-lines:
					_, _ = fmt.Fprintln(out, line)
				case <-ctx.Done():
					return
				}
			}
		})
		logs := testhost.Start(t, user.command("logs", "-f", "web"))
		for _, line := range []string{"first", "second"} {
			lines <- line
			awaitOutput(t, logs.Output, line)
		}
		logs.Kill()
		await.True(t, "the kubelet finds that the reader has left", func() (bool, string) { return left.Load(), "a reader" })
	}
}

// upgrade is a way for kubectl to open streams, which its log tells by the method.
type upgrade struct {
	name, method string
	webSockets   bool
}

var upgrades = []upgrade{{"WebSocket", http.MethodGet, true}, {"SPDY", http.MethodPost, false}}

func (u upgrade) command(user *kubeUser, args ...string) *exec.Cmd {
	cmd := user.command(append([]string{"-v=6"}, args...)...)
	cmd.Env = append(cmd.Env, fmt.Sprint("KUBECTL_REMOTE_COMMAND_WEBSOCKETS=", u.webSockets), fmt.Sprint("KUBECTL_PORT_FORWARD_WEBSOCKETS=", u.webSockets))
	return cmd
}

// upgradeLogged matches both verb="GET" url="…" status="101 …" and an older kubectl's GET … 101.
var upgradeLogged = regexp.MustCompile(`\b(GET|POST)(?:" url="| )https:[^" ]*/(?:exec|portforward)\b[^" ]*(?:" status="| )(\d*)`)

// check makes sure that kubectl has not fallen back on the other way.
func (u upgrade) check(t testing.TB, log string) {
	t.Helper()
	found := upgradeLogged.FindAllStringSubmatch(log, -1)
	for _, request := range found {
		if request[1] != u.method || request[2] != "101" {
			found = nil
		}
	}
	if len(found) == 0 {
		t.Errorf("kubectl did not go by %s alone:\n%s", u.name, log)
	}
}

func (n *tunnels) upgradedCalls() {
	payload := make([]byte, 3<<20)
	_, _ = rand.Read(payload)
	for server, cluster := range map[int]*privateCluster{0: n.north, 2: n.south} {
		user := n.admin(cluster, server)
		for _, way := range upgrades {
			n.t.Run(cluster.name+" by "+way.name, func(t *testing.T) {
				way.exec(t, user, payload)
				way.copy(t, user, payload)
				way.forward(t, user, cluster, payload)
			})
		}
	}
}

// exec has the command write only once its input has been closed.
func (u upgrade) exec(t *testing.T, user *kubeUser, payload []byte) {
	var out, log bytes.Buffer
	cmd := u.command(user, "exec", "-i", "web", "--", "sh", "-c", `cat >"$0"; cat "$0"; echo all done >&2; exit 7`, filepath.Join(t.TempDir(), "input"))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(payload), &out, &log
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 7 || !bytes.Equal(out.Bytes(), payload) || !strings.Contains(log.String(), "all done\n") {
		t.Errorf("exec gave %d of %d bytes, and %v:\n%s", out.Len(), len(payload), err, &log)
	}
	u.check(t, log.String())
}

func (u upgrade) copy(t *testing.T, user *kubeUser, payload []byte) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/sent", payload, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, ends := range [][2]string{{dir + "/sent", "web:" + dir + "/there"}, {"web:" + dir + "/there", dir + "/back"}} {
		log, err := u.command(user, "cp", ends[0], ends[1]).CombinedOutput()
		if err != nil {
			t.Fatalf("cp: %v\n%s", err, log)
		}
		u.check(t, string(log))
	}
	if !bytes.Equal(read(t, dir+"/back"), payload) {
		t.Error("the file came back changed")
	}
}

func (u upgrade) forward(t *testing.T, user *kubeUser, cluster *privateCluster, payload []byte) {
	listener, port := cluster.Listen(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			sent, _ := io.ReadAll(conn)
			_, _ = conn.Write(sent)
			_ = conn.Close()
		}
	}()
	forward := testhost.Start(t, u.command(user, "port-forward", "--address", "127.0.0.1", "web", fmt.Sprint(":", port)))
	address := awaitOutput(t, forward.Output, `Forwarding from (127.0.0.1:\d+) `)[1]
	for range 2 {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, _ = conn.Write(payload)
		_ = conn.(*net.TCPConn).CloseWrite()
		if echo, err := io.ReadAll(conn); !bytes.Equal(echo, payload) {
			t.Errorf("the port gave %d of %d bytes, and %v", len(echo), len(payload), err)
		}
		_ = conn.Close()
	}
	u.check(t, forward.Output())
}

// stall uses south, where all that one server passes on shares one link. The other requests also share the log's connection.
func (n *tunnels) stall() {
	const streamMiB, allowedMiB = 100, 40
	t, user := n.t, n.admin(n.south, 0)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	resident := func() [2]int { return [2]int{residentMiB(t, n.servers[0].Process), residentMiB(t, n.lone.Process)} }
	before := resident()

	var taken atomic.Int32
	n.south.SetLog("default", "web", func(_ context.Context, out io.Writer, _ bool) { writeLines(out, streamMiB, func() { taken.Add(1) }) })
	log, err := user.open(ctx, http.MethodGet, "/api/v1/namespaces/default/pods/web/log", "")
	if err != nil {
		t.Fatal(err)
	}
	zeros := user.command("exec", "web", "--", "head", "-c", fmt.Sprint(1+streamMiB<<20), "/dev/zero")
	output, err := zeros.StdoutPipe()
	if err == nil {
		err = zeros.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	context.AfterFunc(ctx, func() { _ = zeros.Process.Kill() })
	if _, err := io.ReadFull(output, make([]byte, 1)); err != nil {
		t.Fatal(err)
	}

	await.True(t, "the log stands still while other streams answer", func() (bool, int32) {
		from := taken.Load()
		for i := range 20 {
			if err := user.write(ctx, "beacon", fmt.Sprint(i)); err != nil {
				t.Fatal(err)
			}
		}
		if said := user.kubectl("exec", "web", "--", "echo", "hello"); said != "hello" {
			t.Fatalf("exec gave %q", said)
		}
		return from > 0 && taken.Load() == from, from
	})
	during := resident()
	t.Logf("%d MiB of the log are on their way; the server and the agent went from %v to %v MiB", taken.Load(), before, during)
	if taken.Load() == streamMiB || during[0]-before[0] > allowedMiB || during[1]-before[1] > allowedMiB {
		t.Error("the streams are not held back")
	}
	for _, stream := range []io.Reader{log, output} {
		if size, err := io.Copy(io.Discard, stream); size != streamMiB<<20 || err != nil {
			t.Errorf("a stream went on to %d bytes, and %v", size, err)
		}
	}
	if err := zeros.Wait(); err != nil {
		t.Error(err)
	}
}
