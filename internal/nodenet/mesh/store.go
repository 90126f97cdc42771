package mesh

import (
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	identityFile, identityVersion = "mesh.json", 1
	memoryFile, memoryVersion     = "peers.json", 1
	saveEvery                     = time.Second

	bgpPort = 179
	// A node that cannot have bgpPort takes one of these, which no outgoing connection does.
	firstSparePort, lastSparePort = 1790, 1889
)

type identity struct {
	PrivateKey []byte `json:"privateKey"`
	Port       int    `json:"port"`
}

// identify settles the node's key and port, and starts the speaker that listens.
func (m *Mesh) identify() error {
	path := filepath.Join(m.config.DataDir, identityFile)
	stored, found, err := atomicfile.Load[identity](path, identityVersion)
	if err == nil && found {
		m.key, err = ecdh.X25519().NewPrivateKey(stored.PrivateKey)
	} else if err == nil {
		m.key, err = ecdh.X25519().GenerateKey(rand.Reader)
	}
	if errors.Is(err, atomicfile.ErrNewer) {
		return err
	} else if err != nil {
		return fmt.Errorf("load the node's BGP key (delete %s to have a new one made): %w", path, err)
	}
	ports := []int{stored.Port, bgpPort}
	for port := firstSparePort; port <= lastSparePort; port++ {
		ports = append(ports, port)
	}
	var s *speaker
	for _, m.port = range slices.DeleteFunc(ports, func(port int) bool { return port <= 0 }) {
		if s, err = m.newSpeaker(true); !errors.Is(err, syscall.EADDRINUSE) && !errors.Is(err, syscall.EACCES) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("listen for BGP at %s: %w", m.config.Address, err)
	}
	if err := atomicfile.Save(path, identityVersion, identity{m.key.Bytes(), m.port}); err != nil {
		s.stop()
		return err
	}
	m.speakers = []*speaker{s}
	return nil
}

// memory is what a process knows at its start, until it is told otherwise.
type memory struct {
	Ready []netip.Addr          `json:"ready,omitempty"`
	Peers map[string]peerMemory `json:"peers,omitempty"`
}

type peerMemory struct {
	Blocks      []netip.Prefix `json:"blocks,omitempty"`
	Ready       []netip.Addr   `json:"ready,omitempty"`
	Unreachable bool           `json:"unreachable,omitempty"`
}

func (m *Mesh) recall() (err error) {
	m.recalled, _, err = atomicfile.Load[memory](filepath.Join(m.config.DataDir, memoryFile), memoryVersion)
	if errors.Is(err, atomicfile.ErrNewer) {
		return err
	} else if err != nil {
		m.config.Log.Warn("no task counts as ready until its node says so again", "error", err)
	}
	m.SetReady(m.recalled.Ready)
	ready := addressSet{}
	for _, p := range m.recalled.Peers {
		for _, address := range p.Ready {
			ready[address] = !p.Unreachable
		}
	}
	m.farReady.Store(&ready)
	return nil
}

func (m *Mesh) memory() memory {
	now := memory{Ready: slices.Collect(maps.Keys(*m.ownReady.Load())), Peers: map[string]peerMemory{}}
	slices.SortFunc(now.Ready, netip.Addr.Compare)
	for _, p := range m.peers {
		if p.router == nil {
			said := p.sift()
			now.Peers[p.host] = peerMemory{said.blocks, said.ready, p.answer == answerNone}
		}
	}
	return now
}

// remember stores memories until they are closed. It is apart from Run, so that a slow disk holds up no route.
func (m *Mesh) remember(ctx context.Context, memories <-chan memory) {
	failing := false
	for now := range memories {
		err := atomicfile.Save(filepath.Join(m.config.DataDir, memoryFile), memoryVersion, now)
		if err != nil && !failing {
			m.config.Log.Warn("cannot store which tasks are ready", "error", err)
		}
		failing = err != nil
		wake.Sleep(ctx, saveEvery)
	}
}

// Reset removes the routes and files of a node whose agent is not running.
func Reset(owner, dataDir string) error {
	errs := []error{removeRoutes(owner)}
	for _, name := range []string{identityFile, memoryFile} {
		if err := os.Remove(filepath.Join(dataDir, name)); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
