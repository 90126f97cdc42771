package api_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func withKey(t *testing.T, key string) context.Context {
	return client.WithIdempotencyKey(t.Context(), key)
}

func imaged(t *testing.T, app, image string) []schemas.Manifest {
	tenant, name, _ := strings.Cut(app, "/")
	return servertest.Read(t, fmt.Sprintf("{apiVersion: skerry/v1, kind: App, metadata: {namespace: %s, name: %s}, spec: {image: %s}}", tenant, name, image))
}

func TestARepeatWithAKeyChangesNothingEvenAfterARestart(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	acme, a := c.As(schemas.RoleDeployer, "acme"), imaged(t, "acme/web", "a")
	_, err := acme.ApplyWith(withKey(t, "first"), a, client.ApplyOptions{DryRun: true})
	require.NoError(t, err)
	_, err = acme.Scale(withKey(t, "first"), "acme", "web", 2)
	require.ErrorContains(t, err, "not found")
	answers := map[string][]schemas.Change{}
	for _, key := range []string{"first", "unchanged"} {
		ctx := withKey(t, key)
		answers[key], err = acme.Apply(ctx, a)
		require.NoError(t, err)
		require.False(t, client.Replayed(ctx))
	}
	require.Equal(t, schemas.OutcomeCreated, answers["first"][0].Outcome)
	_, err = acme.Apply(t.Context(), imaged(t, "acme/web", "b"))
	require.NoError(t, err)

	// The same key means nothing to another tenant.
	ctx := withKey(t, "first")
	_, err = c.As(schemas.RoleDeployer, "other").Apply(ctx, imaged(t, "other/web", "a"))
	require.NoError(t, err)
	require.False(t, client.Replayed(ctx))
	for _, event := range c.History(client.EventFilter{}) {
		require.NotContains(t, event.Type, "receipt")
	}

	for _, from := range []string{"memory", "the log", "a snapshot"} {
		if from == "a snapshot" {
			_, err := c.Archive(t.Context())
			require.NoError(t, err)
		}
		if from != "memory" {
			c.Stop()
			c = servertest.Start(t, c.Config)
		}
		acme = c.As(schemas.RoleDeployer, "acme")
		for key, first := range answers {
			ctx := withKey(t, key)
			again, err := acme.Apply(ctx, a)
			require.NoError(t, err)
			require.Equal(t, first, again, from)
			require.True(t, client.Replayed(ctx))
		}
		_, err = acme.Apply(withKey(t, "first"), imaged(t, "acme/web", "c"))
		require.ErrorContains(t, err, "for another request")
		_, err = acme.Delete(withKey(t, "first"), "apps", "acme", "web")
		require.ErrorContains(t, err, "for another request")
		app, err := acme.App(t.Context(), "acme", "web")
		require.NoError(t, err)
		require.Equal(t, "b", app.Image)
	}
}

func TestOnlyARealDryRunIgnoresItsKey(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Join("a/1")
	c.Deploy("acme/web", "replicas: 1")
	for _, dryRun := range []bool{true, false, true} {
		_, err := c.Maintain(withKey(t, "cordon"), schemas.Maintenance{Site: "a", Availability: schemas.Cordoned, DryRun: dryRun})
		require.NoError(t, err)
		_, err = c.Rebalance(withKey(t, "rebalance"), schemas.Rebalance{DryRun: dryRun})
		require.NoError(t, err)
		_, err = c.ApplyWith(withKey(t, "apply"), imaged(t, "acme/other", "a"), client.ApplyOptions{DryRun: dryRun})
		require.NoError(t, err)
	}
	servertest.Refused(t, c.CheckRemoveNode(withKey(t, "cordon"), schemas.NodeID{Site: "a", Host: "absent"}), "not found")

	// A restart has no dry run. Asking for one is refused, and does not use up the key.
	for _, try := range []struct {
		query            string
		status, revision int
	}{{"?dryRun=true", http.StatusBadRequest, 0}, {"", http.StatusOK, 2}, {"", http.StatusOK, 2}} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+c.Config.Listen+"/api/v1/tenants/acme/apps/web/restart"+try.query, nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+c.Server.Admin.Token)
		request.Header.Set(schemas.HeaderIdempotencyKey, "restart")
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		var change schemas.Change
		require.NoError(t, json.NewDecoder(response.Body).Decode(&change))
		require.NoError(t, response.Body.Close())
		require.Equal(t, try.status, response.StatusCode)
		require.Equal(t, try.revision, change.Revision)
	}
}

func TestRequestsThatRaceAtTwoServersHaveOneEffect(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.NATS = servertest.NATS(t)
	first := servertest.Start(t, config)
	config.DataDir, config.Join = t.TempDir(), first.Token(schemas.TokenRequest{Role: schemas.RoleServer}).Token
	second := servertest.Start(t, config)
	token := first.Token(schemas.TokenRequest{Role: schemas.RoleDeployer, Tenant: "acme"}).Token
	first.Put("{apiVersion: skerry/v1, kind: App, metadata: {namespace: acme, name: web}, spec: {image: a}}")
	var centres []*client.Client
	for _, server := range []*servertest.Centre{first, second} {
		centre, err := client.New(client.Config{Server: "http://" + server.Config.Listen, Token: token})
		require.NoError(t, err)
		t.Cleanup(centre.Close)
		centres = append(centres, centre)
	}
	for round := range 10 {
		var racing sync.WaitGroup
		var fresh atomic.Int32
		for i := range 8 {
			racing.Go(func() {
				ctx := withKey(t, fmt.Sprint(round))
				change, err := centres[i%2].RestartApp(ctx, "acme", "web")
				if assert.NoError(t, err) && assert.Equal(t, round+2, change.Revision) && !client.Replayed(ctx) {
					fresh.Add(1)
				}
			})
		}
		racing.Wait()
		require.EqualValues(t, 1, fresh.Load())
	}
}

func TestAKeyKeepsNoSecretInTheLog(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	request := schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: "acme"}
	token, err := c.CreateToken(withKey(t, "a-telling-key"), request)
	require.NoError(t, err)
	again, err := c.CreateToken(withKey(t, "a-telling-key"), request)
	require.NoError(t, err)
	require.Equal(t, token, again)
	_, err = c.With(again.Token).Identity(t.Context())
	require.NoError(t, err)
	_, err = c.As(schemas.RoleAdmin, "").CreateToken(withKey(t, "a-telling-key"), request)
	require.ErrorContains(t, err, "another token has made one")
	secret := "{apiVersion: skerry/v1, kind: Secret, metadata: {name: db}, spec: {stringData: {password: %s}}}"
	_, err = c.Apply(withKey(t, "secret"), servertest.Read(t, fmt.Sprintf(secret, "hunter2")))
	require.NoError(t, err)
	_, err = c.Apply(withKey(t, "secret"), servertest.Read(t, fmt.Sprintf(secret, "hunter3")))
	require.ErrorContains(t, err, "for another request")

	c.Stop()
	whole, err := identity.ParseToken(token.Token)
	require.NoError(t, err)
	var stored []byte
	require.NoError(t, filepath.WalkDir(c.Config.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			stored = append(stored, data...)
		}
		return err
	}))
	answers := bytes.Split(stored, []byte(`"answer":"`))[1:]
	require.NotEmpty(t, answers)
	for _, rest := range answers {
		encoded, _, _ := bytes.Cut(rest, []byte(`"`))
		stored, err = base64.StdEncoding.AppendDecode(slices.Clip(stored), encoded)
		require.NoError(t, err)
	}
	for _, text := range []string{whole.Secret, token.Token, "hunter2", "a-telling-key"} {
		require.False(t, bytes.Contains(stored, []byte(text)), text)
	}
}

// twice checks that a change under a key is answered in the same way after another has followed it.
func twice[T any](t *testing.T, key string, change func(context.Context) (T, error)) func() {
	t.Helper()
	first, err := change(withKey(t, key))
	require.NoError(t, err, key)
	require.NotZero(t, first, key)
	return func() {
		ctx := withKey(t, key)
		again, err := change(ctx)
		require.NoError(t, err, key)
		require.True(t, client.Replayed(ctx), key)
		require.Equal(t, first, again, key)
	}
}

func TestEveryKindOfChangeIsAnsweredAsItFirstWas(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Join("a/1")
	c.Deploy("acme/web", "replicas: 1")
	c.Deploy("acme/db", "replicas: 1, volumes: [{name: data, local: {}}], volumeMounts: [{name: data, mountPath: /data}]")
	_, err := c.Delete(t.Context(), "apps", "acme", "db")
	require.NoError(t, err)
	volume := await.True(t, "the volume is free", func() (bool, []schemas.Volume) {
		volumes, _ := c.Volumes(t.Context(), "acme")
		return len(volumes) == 1 && len(volumes[0].Tasks) == 0, volumes
	})[0]
	var many strings.Builder
	for i := range 300 {
		fmt.Fprintf(&many, "---\n{apiVersion: skerry/v1, kind: ConfigMap, metadata: {name: c%d}, spec: {data: {a: %s}}}\n", i, strings.Repeat("x", 3000))
	}
	node, image, spare := schemas.NodeID{Site: "a", Host: "1"}, schemas.ImageRequest{Image: "x"}, c.Token(schemas.TokenRequest{Role: schemas.RoleNode})
	labels := schemas.LabelChange{Set: map[string]string{"tier": "gold"}}
	type ctx = context.Context
	repeats := []func(){
		twice(t, "in parts", func(ctx ctx) ([]schemas.Change, error) { return c.Apply(ctx, servertest.Read(t, many.String())) }),
		twice(t, "scale", func(ctx ctx) (schemas.Change, error) { return c.Scale(ctx, "acme", "web", 2) }),
		twice(t, "pause", func(ctx ctx) (schemas.Change, error) { return c.PauseApp(ctx, "acme", "web") }),
		twice(t, "resume", func(ctx ctx) (schemas.Change, error) { return c.ResumeApp(ctx, "acme", "web") }),
		twice(t, "restart", func(ctx ctx) (schemas.Change, error) { return c.RestartApp(ctx, "acme", "web") }),
		twice(t, "undo", func(ctx ctx) (schemas.Change, error) { return c.UndoApp(ctx, "acme", "web", 0) }),
		twice(t, "rebalance", func(ctx ctx) (schemas.Moves, error) { return c.Rebalance(ctx, schemas.Rebalance{}) }),
		twice(t, "cancel", func(ctx ctx) ([]schemas.Change, error) { return c.CancelRebalance(ctx) }),
		twice(t, "label node", func(ctx ctx) (schemas.Node, error) {
			labelled, err := c.LabelNode(ctx, node, labels)
			require.Equal(t, "gold", labelled.Labels["tier"])
			return labelled, err
		}),
		twice(t, "label site", func(ctx ctx) (schemas.Site, error) { return c.LabelSite(ctx, "a", labels) }),
		twice(t, "hold", func(ctx ctx) (schemas.Site, error) { return c.HoldSite(ctx, "a", time.Hour) }),
		twice(t, "release", func(ctx ctx) (schemas.Site, error) { return c.ReleaseSite(ctx, "a") }),
		twice(t, "pull", func(ctx ctx) (schemas.ImageRequest, error) { return c.PullImage(ctx, image) }),
		twice(t, "unpull", func(ctx ctx) (schemas.ImageRequest, error) { return c.ReleaseImage(ctx, image) }),
		twice(t, "cordon", func(ctx ctx) (schemas.Moves, error) {
			return c.Maintain(ctx, schemas.Maintenance{Site: "a", Availability: schemas.Cordoned})
		}),
		twice(t, "policy", func(ctx ctx) (schemas.Policy, error) {
			return c.SetPolicy(ctx, []schemas.PolicyFile{{Name: "a.rego", Source: "package skerry.placement\n"}})
		}),
		twice(t, "rollback", func(ctx ctx) (schemas.Policy, error) { return c.RollbackPolicy(ctx, "") }),
		twice(t, "delete", func(ctx ctx) (schemas.Change, error) { return c.Delete(ctx, "apps", "acme", "web") }),
		twice(t, "delete volume", func(ctx ctx) ([]schemas.Volume, error) { return c.DeleteVolume(ctx, volume.VolumeID, "", false) }),
		twice(t, "revoke token", func(ctx ctx) (schemas.Token, error) { return c.RevokeToken(ctx, spare.ID) }),
		twice(t, "revoke node", func(ctx ctx) (schemas.Revoked, error) { return c.RevokeNode(ctx, node) }),
		twice(t, "remove node", func(ctx ctx) (bool, error) { return true, c.RemoveNode(ctx, node) }),
	}
	for _, repeat := range repeats {
		repeat()
	}

	// A new route that changes something takes a key, or is named here.
	var described struct {
		Paths map[string]map[string]struct {
			OperationID string
			Parameters  []struct{ Name string }
		}
	}
	_, text := c.Plain(http.MethodGet, "/openapi.json", "", "")
	require.NoError(t, json.Unmarshal([]byte(text), &described))
	var keyless []string
	for path, item := range described.Paths {
		for method, op := range item {
			if method != "get" && strings.HasPrefix(path, "/api/") && !slices.Contains(op.Parameters, struct{ Name string }{schemas.HeaderIdempotencyKey}) {
				keyless = append(keyless, op.OperationID)
			}
		}
	}
	readOnly := []string{"plan", "get-manifests", "diff-policy", "query", "replay"}
	require.Subset(t, append(readOnly, "restore", "archive", "sync-gitsource", "rebuild-projection", "grant-reader", "revoke-reader", "exec", "forward"), keyless)
}
