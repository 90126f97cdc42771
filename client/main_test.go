package client_test

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/registry"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/schemas"
)

// TestMain gives the examples a real centre with one simulated node, the app acme/shop, and a deployer's token for acme.
func TestMain(m *testing.M) {
	if err := withCentre(m); err != nil {
		log.Fatal(err)
	}
}

func withCentre(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "skerry")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Minute)
	defer stop()
	dev, err := server.StartDev(ctx, server.DevConfig{Runtime: "sim", Sites: 1, Nodes: 1, Config: server.Config{
		DataDir: dir, Listen: "127.0.0.1:0", Postgres: server.NoPostgres, Registries: registry.Nowhere, Log: slog.New(slog.DiscardHandler),
		OfferEvery: 100 * time.Millisecond, SilentAfter: time.Minute, LostAfter: time.Minute,
	}})
	if err != nil {
		return err
	}
	defer func() { stop(); err = errors.Join(err, dev.Wait()) }()
	for poll := time.Tick(10 * time.Millisecond); dev.Ready(ctx) != nil && ctx.Err() == nil; {
		<-poll
	}
	admin, err := client.New(dev.Admin)
	if err != nil {
		return err
	}
	shop := schemas.Manifest{APIVersion: schemas.APIVersion, Kind: schemas.KindApp, Metadata: schemas.Metadata{Namespace: "acme", Name: "shop"}, Spec: []byte(`{"image": "shop"}`)}
	_, applyErr := admin.Apply(ctx, []schemas.Manifest{shop})
	token, tokenErr := admin.CreateToken(ctx, schemas.TokenRequest{Role: schemas.RoleDeployer, Tenant: "acme"})
	if err := errors.Join(applyErr, tokenErr, os.Setenv("SKERRY_TOKEN", token.Token)); err != nil {
		return err
	}
	m.Run()
	return nil
}
