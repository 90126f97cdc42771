package executor_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func awaitComplaint(t *testing.T, n *servertest.Node, text string) {
	t.Helper()
	_ = await.True(t, "the agent says "+text, func() (bool, error) {
		err := n.Agent.Ready(t.Context())
		return err != nil && strings.Contains(err.Error(), text), err
	})
}

func awaitEvents(t *testing.T, c *servertest.Centre, kind schemas.EventType, least int) {
	t.Helper()
	await.True(t, "there are events "+string(kind), func() (bool, int) {
		n := len(c.History(client.EventFilter{Type: string(kind)}))
		return n >= least, n
	})
}

func TestAJoinTokenAdmitsOnlySoManyForSoLong(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	brief := c.Token(schemas.TokenRequest{Role: schemas.RoleNode, ExpiresInSeconds: 1})
	twice := c.Token(schemas.TokenRequest{Role: schemas.RoleNode, Uses: 2})
	ended := make(chan error, 5)
	for _, host := range []string{"1", "2", "3", "4", "5"} {
		n := c.NewNode("a/" + host)
		n.Config.Token = twice.Token
		outcome := n.Start(t)
		go func() { ended <- <-outcome }()
	}
	for range 3 {
		servertest.Refused(t, <-ended, "used as often as it allows")
	}
	await.True(t, "the token has expired", func() (bool, time.Time) { return time.Now().After(brief.Expires), brief.Expires })
	late := c.NewNode("a/late")
	late.Config.Token = brief.Token
	servertest.Refused(t, <-late.Start(t), "expired at")
	if nodes, _ := c.Nodes(t.Context(), ""); len(nodes) != 2 {
		t.Errorf("the nodes are %+v", nodes)
	}
}

func TestARevokedNodeIsCutOffAtOnceAndCannotComeBack(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	stolen := c.Join("a/stolen")
	c.Deploy("web", "replicas: 1")
	other := c.Join("a/other")
	if _, err := c.RevokeNode(t.Context(), stolen.Config.Node); err != nil {
		t.Fatal(err)
	}
	c.AwaitMetric("skerry_agent_connections 1")
	awaitComplaint(t, stolen, "was revoked")
	other.AwaitRunning(t, 1)

	again := c.NewNode("a/stolen")
	servertest.Refused(t, <-again.Start(t), "the node a/stolen was revoked")
	renamed := c.NewNode("a/renamed")
	renamed.Config.Token = stolen.Config.Token
	servertest.Refused(t, <-renamed.Start(t), "was revoked; make another")
	if err := c.RemoveNode(t.Context(), stolen.Config.Node); err != nil {
		t.Fatal(err)
	}
	c.Join("a/stolen")
}

func TestAKeyRenewsItselfAndACopyOfTheOldOneIsUseless(t *testing.T) {
	config := servertest.Defaults(t)
	config.KeyLife = 3 * time.Second
	c := servertest.Start(t, config)
	n, copied := c.Join("a/1"), c.NewNode("a/1")
	stored, err := os.ReadFile(filepath.Join(n.Config.DataDir, "node.json"))
	if err != nil || os.WriteFile(filepath.Join(copied.Config.DataDir, "node.json"), stored, 0o600) != nil {
		t.Fatal(err)
	}
	before := len(c.History(client.EventFilter{Type: string(schemas.EventNodeRenewed)}))
	awaitEvents(t, c, schemas.EventNodeRenewed, before+3)
	copied.Config.Token, n.Config.Token = "", ""
	copied.Start(t)
	awaitComplaint(t, copied, "does not know this node's key")
	n.Stop()
	n.Start(t)
	c.Deploy("web", "replicas: 1")
	n.AwaitRunning(t, 1)
}

func TestACredentialThatExpiresWhileAwayLeavesTasksUpAndJoiningAgainAdoptsThem(t *testing.T) {
	config := servertest.Defaults(t)
	config.KeyLife, config.SilentAfter, config.LostAfter = 3*time.Second, 2*time.Second, 2*time.Second
	c := servertest.Start(t, config)
	n := c.Join("a/1")
	before := c.Deploy("web", "whenDisconnected: keep")[0]
	n.Stop()
	awaitEvents(t, c, schemas.EventNodeExpired, 1)
	n.Config.Token = ""
	n.Start(t)
	awaitComplaint(t, n, "expired while it was away; start its agent with a new join token")
	n.AwaitRunning(t, 1)

	n.Stop()
	n.Config.Token = c.JoinToken("a")
	n.Start(t)
	c.AwaitNode("a/1", schemas.NodeReady)
	if after := c.Deploy("web", "whenDisconnected: keep, replicas: 2"); after[0].ID != before.ID || n.AwaitRunning(t, 2)[0].ID != before.RuntimeID {
		t.Errorf("the task was %+v, and they are %+v", before, after)
	}
}

func TestAnAgentToleratesANewerCentre(t *testing.T) {
	config := servertest.Defaults(t)
	config.NATS = servertest.NATS(t)
	c := servertest.Start(t, config)
	n := c.Join("a/1")
	c.Deploy("web", "replicas: 1")
	b, err := bus.Connect(config.NATS, config.Log)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	id := n.Config.Node
	stored, err := b.Last(t.Context(), schemas.StreamCommands, id.Subject(schemas.SubjectCommand))
	if err != nil {
		t.Fatal(err)
	}
	send := func(signal schemas.Signal, data []byte) {
		if err := b.Conn.Publish(id.SignalSubject(signal), data); err != nil {
			t.Fatal(err)
		}
	}

	if _, err := b.JS.Publish(t.Context(), stored.Subject, []byte(`{"v":2,"tasks":{"of":"another shape"}}`)); err != nil {
		t.Fatal(err)
	}
	await.True(t, "the node says that it is too old", func() (bool, []schemas.Node) {
		nodes, _ := c.Nodes(t.Context(), "")
		return len(nodes) == 1 && strings.Contains(nodes[0].Resource.Trouble, "until it is upgraded"), nodes
	})
	n.AwaitRunning(t, 1)

	// Fields and signals that it does not know are passed over.
	send("unheard-of", []byte("x"))
	later := bytes.Replace(bytes.ReplaceAll(stored.Data, []byte(`"image":`), []byte(`"unheardOf":[1],"image":`)), []byte(`"revision":`), []byte(`"new":{},"revision":99`), 1)
	send(schemas.SignalNudge, bytes.ReplaceAll(later, []byte(`"task":"web-`), []byte(`"task":"new-`)))
	await.True(t, "it follows the command", func() (bool, string) {
		list, _ := n.Machine.List(t.Context())
		return len(list) == 1 && strings.HasPrefix(list[0].Task, "new-"), string(later)
	})
}
