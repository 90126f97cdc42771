package server_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func TestTheAPIChecksManifestsItself(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	const good = "apiVersion: skerry/v1\nkind: App\nmetadata: {name: web}\nspec: {image: x}\n"
	status, body := c.Plain(http.MethodPost, "/api/v1/apply", c.Server.Admin.Token, good+"---\n"+strings.Replace(good, "image", "imag", 1))
	if apps, _ := c.Apps(t.Context(), ""); status != http.StatusUnprocessableEntity || !strings.Contains(body, "request:9: spec.imag") || len(apps) > 0 {
		t.Errorf("got %d %s, and the apps %+v", status, body, apps)
	}
	if status, body := c.Plain(http.MethodPost, "/api/v1/apply", c.Server.Admin.Token, good); status != http.StatusOK || !strings.Contains(body, `"created"`) {
		t.Errorf("got %d %s", status, body)
	}
}

func TestAppliesThatRaceOnTwoServersEachGetARevision(t *testing.T) {
	url := servertest.NATS(t)
	var centres []*servertest.Centre
	for range 2 {
		config := servertest.Defaults(t)
		config.NATS = url
		centres = append(centres, servertest.Start(t, config))
	}
	revisions, want := make([]int, 40), make([]int, 40)
	var applying sync.WaitGroup
	for i := range revisions {
		manifests := servertest.Manifests(t, "web", fmt.Sprintf("args: [%d]", i))
		applying.Go(func() {
			if changes, err := centres[i%2].Apply(t.Context(), manifests); err == nil {
				revisions[i] = changes[0].Revision
			}
		})
		want[i] = i + 1
	}
	applying.Wait()
	if slices.Sort(revisions); !slices.Equal(revisions, want) {
		t.Errorf("the revisions are %v", revisions)
	}
	// Both publish the feed.
	await.True(t, "the feed has each event once", func() (bool, int) {
		n := len(centres[0].History(client.EventFilter{Type: string(schemas.EventAppApplied)}))
		return n == len(want), n
	})
}

func TestServicesRunApartAndStandbysTakeOver(t *testing.T) {
	url := servertest.NATS(t)
	start := func(services ...string) *servertest.Centre {
		config := servertest.Defaults(t)
		config.NATS, config.Services = url, services
		return servertest.Start(t, config)
	}
	firsts := []*servertest.Centre{start(server.Ingest), start(server.Placement), start(server.Reconciler)}
	c := start(server.API)
	c.Join("a/1")
	before := c.Deploy("web", "replicas: 2")

	start(server.Placement, server.Reconciler, server.Ingest)
	for _, first := range firsts {
		first.Stop()
	}
	after := c.Deploy("web", "replicas: 3")
	if after[0].RuntimeID != before[0].RuntimeID || after[1].RuntimeID != before[1].RuntimeID {
		t.Errorf("the tasks were %+v, and are %+v", before, after)
	}
}

func TestARestartKeepsTheTokenTheAppsAndThePolicy(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	c.Join("a/1")
	c.Join("b/1")
	if _, err := c.SetPolicy(t.Context(), []schemas.PolicyFile{{Name: "p.rego", Source: "package skerry.placement\ndeny contains 1 if input.node.site == \"a\""}}); err != nil {
		t.Fatal(err)
	}
	before := c.Deploy("web", "replicas: 1")
	c.Stop()

	again := servertest.Start(t, c.Config)
	after := again.Deploy("web", "replicas: 3")
	if again.Server.Admin.Token != c.Server.Admin.Token || after[0].RuntimeID != before[0].RuntimeID || slices.ContainsFunc(after, func(t schemas.Task) bool { return t.Site != "b" }) {
		t.Errorf("the tasks were %+v, and are %+v", before, after)
	}
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	for want, edit := range map[string]func(*server.Config){
		`"gateway" is not a service`:          func(c *server.Config) { c.Services = []string{"gateway"} },
		"give them all the same --nats":       func(c *server.Config) { c.Services = []string{server.API} },
		"must be longer than --offer-every":   func(c *server.Config) { c.SilentAfter = c.OfferEvery },
		"must be at least --silent-after":     func(c *server.Config) { c.LostAfter = c.OfferEvery },
		"write https://HOST:PORT":             func(c *server.Config) { c.Advertise = []string{"ftp://x/y"} },
		"--postgres: the Postgres URL is not": func(c *server.Config) { c.Postgres = "postgres://u:secret@:x" },
	} {
		config := servertest.Defaults(t)
		edit(&config)
		if _, err := server.Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestACentreThatIsStillReplayingSendsNoCommand(t *testing.T) {
	config := servertest.Defaults(t)
	config.NATS = servertest.NATS(t)
	c := servertest.Start(t, config)
	c.Join("a/1")
	for i := range 200 {
		c.Deploy(fmt.Sprint("filler-", i), "replicas: 0")
	}
	c.Deploy("web", "replicas: 2")
	c.Stop()

	store, err := nats.Connect(config.NATS)
	must(t, err)
	defer store.Close()
	_, err = store.Request("$JS.API.STREAM.DELETE."+schemas.StreamCommands, nil, time.Minute)
	must(t, err)
	commands, err := store.SubscribeSync(schemas.SubjectCommand + ".*.*")
	must(t, cmp.Or(err, store.Flush()))
	servertest.Start(t, c.Config)
	first, err := commands.NextMsg(time.Minute)
	must(t, err)
	var command schemas.Command
	if must(t, json.Unmarshal(first.Data, &command)); len(command.Tasks) != 2 {
		t.Errorf("its first command is %s", first.Data)
	}
}
