// Package names is the resolver of a node's tasks. It answers the site's names itself, and passes the rest to the node's own resolvers.
package names

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/netpolicy"
)

const (
	portFile, portVersion = "resolver.json", 1
	// The port is drawn from above the usual ephemeral range, so that neither a connection nor another agent is likely to take it meanwhile.
	firstPort, portCount, portTries = 61000, 4500, 50
	// zone has only the site's names.
	zone = "cluster.local"
)

// Config describes a resolver.
type Config struct {
	DataDir string
	Log     *slog.Logger
	// Lookup is given a name in lower case, without the final dot. It must be quick, and safe for concurrent use.
	Lookup func(from netip.Addr, name string) netpolicy.Answer
	// NodeConf names the node's resolvers. It is /etc/resolv.conf unless set.
	NodeConf string
}

// Server answers at netpolicy.Gateway, over UDP and TCP.
type Server struct {
	config   Config
	port     int
	udp      *net.UDPConn
	tcp      net.Listener
	upstream upstream

	floods               floods
	waiting, connections shares
	// turns counts the answers for each name, or for the few that share a hash.
	turns   [256]atomic.Uint32
	seed    maphash.Seed
	workers sync.WaitGroup
}

type stored struct {
	Port int `json:"port"`
}

// Open takes the port that the node had before, or else a free one. Run gives it up when it ends.
func Open(config Config) (*Server, error) {
	path := filepath.Join(config.DataDir, portFile)
	last, _, err := atomicfile.Load[stored](path, portVersion)
	if errors.Is(err, atomicfile.ErrNewer) {
		return nil, err
	} else if err != nil {
		config.Log.Warn("the resolver takes a new port", "error", err)
	}
	s := &Server{
		config: config, port: last.Port, seed: maphash.MakeSeed(), upstream: upstream{path: config.NodeConf},
		waiting: shares{least: 8, most: 128, total: 512}, connections: shares{least: 2, most: 32, total: 256},
	}
	for try := range portTries {
		if try > 0 || s.port <= 0 || s.port > 65535 {
			s.port = firstPort + rand.IntN(portCount)
		}
		if err = s.listen(); !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("listen for tasks' DNS queries: %w", err)
	}
	if err := atomicfile.Save(path, portVersion, stored{s.port}); err != nil {
		s.close()
		return nil, err
	}
	s.floods = floods{conn: s.udp, log: config.Log, sources: map[netip.Addr]*source{}, after: time.AfterFunc}
	return s, nil
}

func (s *Server) listen() (err error) {
	config, address := net.ListenConfig{Control: prepare}, netip.AddrPortFrom(netpolicy.Gateway, uint16(s.port)).String()
	if s.tcp, err = config.Listen(context.Background(), "tcp4", address); err != nil {
		return err
	}
	udp, err := config.ListenPacket(context.Background(), "udp4", address)
	if err != nil {
		_ = s.tcp.Close()
		return err
	}
	s.udp = udp.(*net.UDPConn)
	return nil
}

func (s *Server) close() { _, _ = s.udp.Close(), s.tcp.Close() }

// Port is where the firewall must send what tasks address to port 53.
func (s *Server) Port() int { return s.port }

// Run answers until ctx ends.
func (s *Server) Run(ctx context.Context) {
	s.workers.Go(func() { s.serveUDP(ctx) })
	s.workers.Go(func() { s.serveTCP(ctx) })
	<-ctx.Done()
	s.close()
	s.workers.Wait()
}

// Reset forgets the port.
func Reset(dataDir string) error {
	if err := os.Remove(filepath.Join(dataDir, portFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// ResolvConf is the /etc/resolv.conf of a tenant's tasks. The node's search domains are tried by the
// server instead, or an app with no ready task would be looked for in them. To musl the timeout is for all attempts together.
func ResolvConf(tenant string) []byte {
	return fmt.Appendf(nil, "nameserver %s\nsearch %s.svc.%s\noptions ndots:1 timeout:2 attempts:5\n", netpolicy.Gateway, tenant, zone)
}
