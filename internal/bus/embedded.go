package bus

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// startTimeout allows for checking a large store after a crash.
const startTimeout = 5 * time.Minute

// Embedded is a NATS server inside this process. Only a member of a cluster listens on any port.
type Embedded struct {
	*server.Server
	token string
	// broken is set once it has failed to write to its disk.
	broken *atomic.Bool
}

// Member is an embedded server's place in a cluster.
type Member struct {
	Name string
	// Listen is where it takes routes, Route how the others reach that, and Peers their Routes.
	Listen, Route string
	Peers         []string
	// TLS serves for both ends of a route.
	TLS *tls.Config
}

// Embed starts a JetStream server that stores under dir and syncs every write
// before it acknowledges it. member is nil for one that stands alone.
func Embed(dir string, member *Member, log *slog.Logger) (*Embedded, error) {
	// NATS would otherwise keep to a share of what was free when it started.
	const unbounded = 1 << 60
	options := &server.Options{ServerName: "skerry", JetStream: true, StoreDir: dir, SyncAlways: true, JetStreamMaxStore: unbounded, JetStreamMaxMemory: unbounded}
	if member != nil {
		listen, err := net.ResolveTCPAddr("tcp", member.Listen)
		if err != nil {
			return nil, fmt.Errorf("--cluster-listen: %w", err)
		}
		host, _, _ := net.SplitHostPort(member.Listen)
		options.Cluster = server.ClusterOpts{
			Name: "skerry", Host: host, Port: listen.Port, Advertise: member.Route, TLSConfig: member.TLS, TLSTimeout: AckTimeout.Seconds(),
			PingInterval: time.Second, MaxPingsOut: 3, ConnectRetries: math.MaxInt32, Compression: server.CompressionOpts{Mode: server.CompressionOff},
		}
		for _, peer := range member.Peers {
			options.Routes = append(options.Routes, &url.URL{Scheme: "nats", Host: peer})
		}
		// NATS routes only if it also listens for clients, so it does so for none but itself.
		options.ServerName, options.Host, options.Port, options.Authorization = member.Name, "127.0.0.1", server.RANDOM_PORT, rand.Text()
	}
	watched := diskLog{NewServerLog(log), new(atomic.Bool)}
	e, err := Start(options, watched)
	if err == nil {
		e.token, e.broken = options.Authorization, watched.broken
	}
	return e, err
}

// Broken reports whether the server has failed to write, after which it must be started again.
func (e *Embedded) Broken() bool { return e.broken.Load() || !e.JetStreamEnabled() }

// Replicas says of each stream whether the server's replica is level with its leader's. Who leads the cluster counts as one.
func (e *Embedded) Replicas() map[string]bool {
	level := map[string]bool{"": e.JetStreamIsCurrent()}
	for _, config := range singleConfigs() {
		level[config.Name] = e.JetStreamIsStreamCurrent(server.DEFAULT_GLOBAL_ACCOUNT, config.Name)
	}
	return level
}

type diskLog struct {
	ServerLog
	broken *atomic.Bool
}

func (l diskLog) Errorf(format string, v ...any) {
	if strings.Contains(strings.ToLower(format), "critical write error") {
		l.broken.Store(true)
	}
	l.ServerLog.Errorf(format, v...)
}

// Start starts an in-process server with the given options.
func Start(options *server.Options, log server.Logger) (*Embedded, error) {
	options.DontListen, options.NoSigs = options.Port == 0, true
	s, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("configure the embedded NATS server: %w", err)
	}
	s.SetLogger(log, false, false)
	s.Start()
	e := &Embedded{Server: s}
	if options.JetStream && !s.JetStreamEnabled() || !s.ReadyForConnections(startTimeout) {
		e.Close()
		return nil, errors.New("the embedded NATS server did not start; the messages above say why")
	}
	return e, nil
}

// Connect opens a connection to the server.
func (e *Embedded) Connect(log *slog.Logger, options ...nats.Option) (*Bus, error) {
	if e.token != "" {
		options = append(options, nats.Token(e.token))
	}
	return Connect("", log, append(options, nats.InProcessServer(e.Server))...)
}

// Close stops the server and waits until its files are closed.
func (e *Embedded) Close() {
	e.Shutdown()
	e.WaitForShutdown()
}
