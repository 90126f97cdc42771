package gateway

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway/link"
)

const (
	connectTimeout = 3 * time.Second
	dialTimeout    = 15 * time.Second
	// A centre that has just started waits for its gateways for longer than lastRedial.
	firstRedial, lastRedial = 50 * time.Millisecond, 2 * time.Second
	// A report is sent only if it has changed, which is also looked at every reportEvery.
	reportGap, reportEvery = 10 * time.Millisecond, 2 * time.Second
)

// refusal is the centre's.
type refusal struct{ link.Welcome }

func (r refusal) Error() string { return r.Welcome.Error }

func (g *Gateway) centres() []string {
	urls := slices.Clone(g.token.URLs)
	if served := g.served.Load(); served != nil {
		urls = append(urls, slices.DeleteFunc(slices.Clone(served.Centres), func(url string) bool { return slices.Contains(urls, url) })...)
	}
	return urls
}

// stayLinked fails only for a gateway that has nothing to serve, and that the centre will not have.
func (g *Gateway) stayLinked(ctx context.Context) error {
	var logged string
	for failures, turn := 0, 0; ; failures++ {
		urls := g.centres()
		url := urls[turn%len(urls)]
		conn, err := g.dial(ctx, url)
		if err == nil {
			g.config.Log.Info("connected to the centre", "centre", url)
			since := time.Now()
			if err, logged = g.follow(ctx, conn), ""; time.Since(since) > lastRedial {
				failures = 0
			}
		}
		// One server is worth trying again. Of several, the one that has just failed comes last.
		if served := g.served.Load(); conn == nil || served != nil && len(served.Centres) > 1 {
			turn++
		}
		refused, isRefusal := errors.AsType[refusal](err)
		kind := "network"
		switch hopeless := isRefusal && !refused.Retry || errors.Is(err, client.ErrWrongCentre) && len(urls) == 1; {
		case ctx.Err() != nil:
			return nil
		case hopeless && g.served.Load() == nil && g.config.Centre == "":
			return err
		case isRefusal || hopeless:
			kind = err.Error()
		}
		// A centre that starts together with its gateway is not worth a warning.
		if kind != logged && (g.config.Centre == "" || failures > 6) {
			g.config.Log.Warn("no link to the centre; serving the last config, if there is one", "centre", url, "error", err)
			logged = kind
		}
		delay := min(firstRedial<<min(failures/len(urls), 10), lastRedial)
		if !wake.Sleep(ctx, delay/2+rand.N(delay/2)) {
			return nil
		}
	}
}

// dial returns a connection on which the centre has welcomed the gateway.
func (g *Gateway) dial(ctx context.Context, url string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := relay.Dial(ctx, &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectTimeout, KeepAlive: -1}).DialContext,
		TLSClientConfig: client.PinnedTLS(g.token.Pin), TLSHandshakeTimeout: connectTimeout, IdleConnTimeout: time.Second,
	}}, url+link.Path)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	hello := link.Hello{Version: routing.Version, Secret: g.token.Secret, Gateway: g.info, Instance: g.instance, Own: machineAddresses()}
	if served := g.served.Load(); served != nil {
		hello.Held = schemas.Held{Log: served.Config.Log, Revision: served.Config.Seq}
	}
	var welcome link.Welcome
	if err = relay.Send(conn, hello); err == nil {
		welcome, err = relay.Receive[link.Welcome](conn, link.MaxHelloBytes)
	}
	if err == nil && welcome.Error != "" {
		err = refusal{welcome}
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// follow uses a link until it fails.
func (g *Gateway) follow(ctx context.Context, conn net.Conn) error {
	mux := relay.Mux(conn, true, link.PingEvery)
	defer func() { _ = mux.Close() }()
	control, err := mux.OpenStream()
	if err != nil {
		return err
	}
	defer g.look.Send()
	defer g.link.Store(nil)
	g.link.Store(mux)
	g.look.Send()
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { _ = mux.Close() })()
	group.Go(func() error { return g.takeConfigs(control) })
	group.Go(func() error {
		for told := (routing.Report{}); g.tell.Wait(ctx, reportEvery); wake.Sleep(ctx, reportGap) {
			if report := g.report(); !reflect.DeepEqual(report, told) {
				if err := relay.Send(control, report); err != nil {
					return err
				}
				told = report
			}
		}
		return ctx.Err()
	})
	return group.Wait()
}

func (g *Gateway) takeConfigs(control *yamux.Stream) error {
	for config := (*routing.Config)(nil); ; {
		push, err := relay.Receive[link.Push](control, link.MaxHelloBytes)
		var update routing.Update
		if err == nil {
			update, err = relay.Receive[routing.Update](control, link.MaxPushBytes)
		}
		if err != nil {
			return fmt.Errorf("the link has ended: %w", err)
		}
		if config = config.After(&update); update.Whole || len(update.Routes) > 0 {
			if err := config.Check(); err != nil {
				return fmt.Errorf("the centre's config cannot be served: %w", err)
			}
		}
		// The first on a link is all new, and would have every part forget what it knows.
		if served := g.served.Load(); update.Whole && served != nil {
			config.Share(served.Config)
		}
		g.serve(&stored{Pin: g.token.Pin, Config: config, Vantage: push.Vantage, Centres: push.Centres})
		g.store.Send()
	}
}
