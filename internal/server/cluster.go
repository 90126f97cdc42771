package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// What a data folder holds of the log and its servers.
const (
	placeFile    = "centre.json"
	placeVersion = 1
	singleDir    = "nats"
	clusterDir   = "cluster"
)

const (
	// routeOffset is how far above the API's port a cluster's is, unless told otherwise. An agent's metrics lie between.
	routeOffset = 2
	tendEvery   = 500 * time.Millisecond
	joinTimeout = 10 * time.Second
)

// place is a server's among the others. It is stored once there are any.
type place struct {
	Self    schemas.Server   `json:"self"`
	Servers []schemas.Server `json:"servers"`
	// Clustered is set once its embedded NATS is one of three.
	Clustered bool `json:"clustered,omitempty"`
}

func (p place) others() []schemas.Server {
	return slices.DeleteFunc(slices.Clone(p.Servers), func(s schemas.Server) bool { return s.URL == p.Self.URL })
}

func (l *life) savePlace(p place) error { return atomicfile.Save(l.path(placeFile), placeVersion, p) }

// findPlace reads the server's place, and joins a centre if it has none and is told to.
func (l *life) findPlace(ctx context.Context) (err error) {
	if l.ClusterListen == "" {
		host, port, _ := net.SplitHostPort(l.address)
		number, _ := strconv.Atoi(port)
		l.ClusterListen = net.JoinHostPort(host, strconv.Itoa(number+routeOffset))
	}
	_, port, err := net.SplitHostPort(l.ClusterListen)
	if err != nil {
		return fmt.Errorf("--cluster-listen is %q; write HOST:PORT or :PORT", l.ClusterListen)
	}
	var found bool
	if l.place, found, err = atomicfile.Load[place](l.path(placeFile), placeVersion); found || err != nil {
		return err
	}
	// A server that takes another's address takes its name too, and so its replicas.
	sum := sha256.Sum256([]byte(l.urls[0]))
	if l.place.Self = (schemas.Server{Name: "server-" + hex.EncodeToString(sum[:4]), URL: l.urls[0]}); l.NATS == "" {
		l.place.Self.Route = cmp.Or(l.ClusterAdvertise, net.JoinHostPort(hostsOf(l.urls)[0], port))
	}
	if l.Join == "" {
		return nil
	}
	return l.join(ctx)
}

func (l *life) join(ctx context.Context) error {
	token, err := identity.ParseToken(l.Join)
	if err != nil {
		return fmt.Errorf("--join: %w", err)
	}
	if _, err := os.Stat(l.path(singleDir)); err == nil {
		return fmt.Errorf("%s holds a log of its own; give a server that joins an empty --data-dir", l.DataDir)
	}
	web := &http.Client{Timeout: joinTimeout, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: client.PinnedTLS(token.Pin), DisableKeepAlives: true}}
	for attempt := 0; ; attempt++ {
		url := token.URLs[attempt%len(token.URLs)]
		joined, err := client.Post[schemas.ServerJoined](ctx, web, url+schemas.PathServers, schemas.ServerJoin{Secret: token.Secret, Server: l.place.Self})
		if refused, ok := errors.AsType[*schemas.Problem](err); ok && refused.Status < http.StatusInternalServerError {
			return fmt.Errorf("join %s: %w", url, err)
		}
		if err == nil {
			if l.place.Servers, l.place.Clustered = joined.Servers, l.NATS == ""; l.place.Clustered && len(joined.Servers) < intent.Three {
				l.Log.Info("joined; this server begins to serve once a third has joined too")
			}
			if err := atomicfile.Write(l.path(identity.KeyFile), joined.Authority); err != nil {
				return err
			}
			return l.savePlace(l.place)
		}
		if attempt < len(token.URLs) {
			l.Log.Warn("cannot join yet; trying again", "centre", url, "error", err)
		}
		if !wake.Sleep(ctx, tendEvery) {
			return ctx.Err()
		}
	}
}

func (l *life) embed(ctx context.Context, certificate tls.Certificate) (*bus.Embedded, error) {
	if !l.place.Clustered {
		return bus.Embed(l.path(singleDir), nil, l.Log)
	}
	if err := l.stageMove(ctx); err != nil {
		return nil, fmt.Errorf("move the log into the cluster: %w", err)
	}
	// Only a server has a certificate of the centre's authority.
	member := &bus.Member{Name: l.place.Self.Name, Listen: l.ClusterListen, Route: l.place.Self.Route, TLS: client.PinnedTLS(l.authority.Pin())}
	member.TLS.Certificates, member.TLS.ClientAuth = []tls.Certificate{certificate}, tls.RequireAnyClientCert
	for _, other := range l.place.others() {
		member.Peers = append(member.Peers, other.Route)
	}
	return bus.Embed(l.path(clusterDir), member, l.Log)
}

// tend follows which servers there are, and ends the life when NATS must be started another way, or again.
func (l *life) tend(ctx context.Context) error {
	for known := l.place; wake.Sleep(ctx, tendEvery); {
		if l.embedded != nil && l.embedded.Broken() && l.free() > bus.RoomForChanges {
			return fmt.Errorf("%w, as NATS has failed to write and there is room on its disk", errRestart)
		}
		next := known
		l.view.Read(func(s *state.State) {
			if len(s.Servers) > 0 {
				next.Servers = s.Servers
			}
		})
		grows := l.embedded != nil && !known.Clustered && len(next.Servers) == intent.Three && reachable(ctx, next.others())
		if next.Clustered = known.Clustered || grows; !grows && slices.Equal(next.Servers, known.Servers) {
			continue
		}
		if err := cmp.Or(l.savePlace(next), l.writeSettings(next)); err != nil {
			l.Log.Warn("cannot note which servers there are", "error", err)
		} else if known = next; grows {
			return fmt.Errorf("%w, to move the log into a cluster of three", errRestart)
		}
	}
	return ctx.Err()
}

// reachable keeps a centre that works from being taken apart for one that would not.
func reachable(ctx context.Context, servers []schemas.Server) bool {
	return !slices.ContainsFunc(servers, func(s schemas.Server) bool {
		conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", s.Route)
		return err != nil || conn.Close() != nil
	})
}
