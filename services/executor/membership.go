package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	membershipFile    = "node.json"
	membershipVersion = 1
	// maxClockBoot leaves room to count on from a clock that is far ahead.
	maxClockBoot = 4e9
)

// membership is who a node is. The private key never leaves it.
type membership struct {
	Node schemas.NodeID `json:"node"`
	Seed string         `json:"seed"`
	// NextSeed is set during a renewal. FormerSeeds are those before, latest first, which a backup may still have.
	NextSeed    string   `json:"nextSeed,omitempty"`
	FormerSeeds []string `json:"formerSeeds,omitempty"`
	URLs        []string `json:"urls"`
	Pin         string   `json:"pin"`
	// Runtime is the one that the node's tasks run under.
	Runtime string `json:"runtime"`
	// Fleet and Join are set once the centre has registered the key.
	Fleet string `json:"fleet,omitempty"`
	Join  uint64 `json:"join,omitempty"`
	Boot  uint32 `json:"boot"`
	// Reconnects counts the links after the first.
	Reconnects int `json:"reconnects,omitempty"`
}

func (m *membership) owner() runtimes.Owner { return runtimes.Owner{Fleet: m.Fleet, Node: m.Node} }

func (a *Agent) saveMembership(self membership) error {
	a.locked(func() { a.self = self })
	return atomicfile.Save(filepath.Join(a.config.DataDir, membershipFile), membershipVersion, self)
}

// establish loads or makes the node's identity, and returns once it has joined.
// The key is stored first, so that a join whose answer is lost can be repeated.
func (a *Agent) establish(ctx context.Context) error {
	self, _, err := atomicfile.Load[membership](filepath.Join(a.config.DataDir, membershipFile), membershipVersion)
	if err != nil {
		return err
	}
	if self, err = a.merge(self); err != nil {
		return err
	}
	if self.Fleet != "" {
		a.locked(func() { a.dropped, a.droppedAt = "the agent was restarted", time.Now() })
	}
	// The clock lifts the count of a data folder that was put back from a backup above those since.
	self.Boot = max(self.Boot+1, uint32(min(max(time.Now().Unix(), 0), maxClockBoot)))
	if err := a.saveMembership(self); err != nil && self.Fleet == "" {
		return err
	} else if err != nil {
		a.log.Warn("cannot write to the data folder; bringing the tasks back all the same", "error", err)
	}
	a.log = a.log.With("node", self.Node.String())
	for attempt := 0; a.self.Fleet == ""; attempt++ {
		err := a.join(ctx, self.URLs[attempt%len(self.URLs)])
		var refused *schemas.Problem
		switch {
		case err == nil:
			return nil
		case errors.As(err, &refused) && refused.Status < http.StatusInternalServerError,
			errors.Is(err, client.ErrWrongCentre) && len(self.URLs) == 1:
			return err
		case attempt < len(self.URLs) && ctx.Err() == nil:
			a.log.Warn("cannot join yet; trying again", "error", err)
		}
		if !wake.Sleep(ctx, redialDelay(attempt, a.timings())) {
			return ctx.Err()
		}
	}
	return nil
}

// merge holds the command line to what the data folder already is.
func (a *Agent) merge(self membership) (membership, error) {
	joined, dir := self.Fleet != "", a.config.DataDir
	var token identity.Token
	if a.config.Token == "" && !joined {
		return self, errors.New("this node has not joined a fleet; give --join a token from `skerry token create --role node`")
	}
	if a.config.Token != "" {
		var err error
		if token, err = identity.ParseToken(a.config.Token); err != nil {
			return self, fmt.Errorf("--join: %w", err)
		}
		if joined && token.Pin != self.Pin {
			return self, fmt.Errorf("%s belongs to another fleet than this token; use another --data-dir", dir)
		}
		self.URLs, self.Pin = token.URLs, token.Pin
	}
	if a.config.Centre != "" {
		self.URLs = []string{a.config.Centre}
	}
	if joined && self.Runtime != a.config.Runtime {
		return self, fmt.Errorf("the tasks of %s run under the %s runtime, not %s; use --runtime %[2]s, or another --data-dir", dir, self.Runtime, a.config.Runtime)
	}
	self.Runtime = a.config.Runtime

	node := a.config.Node
	if joined {
		node.Site, node.Host = cmp.Or(node.Site, self.Node.Site), cmp.Or(node.Host, self.Node.Host)
		if node != self.Node {
			return self, fmt.Errorf("%s belongs to the node %s, not %s; use its --site and --host, or another --data-dir", dir, self.Node, node)
		}
		return self, nil
	}
	node.Site, node.Host = cmp.Or(node.Site, token.Site), cmp.Or(node.Host, hostName())
	if node.Site == "" {
		return self, errors.New("the token names no site; give this node one with --site")
	}
	if err := node.Check(); err != nil {
		return self, fmt.Errorf("--%w", err)
	}
	if self.Node == node && self.Seed != "" {
		return self, nil
	}
	seed, err := newSeed()
	self.Node, self.Seed = node, seed
	return self, err
}

func newSeed() (string, error) {
	key, err := nkeys.CreateUser()
	if err != nil {
		return "", fmt.Errorf("make the node's key: %w", err)
	}
	seed, err := key.Seed()
	return string(seed), err
}

func keyOf(seed string) (nkeys.KeyPair, string, error) {
	pair, err := nkeys.FromSeed([]byte(seed))
	if err != nil {
		return nil, "", fmt.Errorf("read the key in %s: %w", membershipFile, err)
	}
	public, err := pair.PublicKey()
	return pair, public, err
}

func (a *Agent) join(ctx context.Context, url string) error {
	self := a.self
	token, err := identity.ParseToken(a.config.Token)
	if err != nil {
		return err
	}
	_, public, err := keyOf(self.Seed)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	joined, err := client.Post[schemas.JoinResponse](ctx, a.httpClient(), url+schemas.PathJoin, schemas.JoinRequest{Secret: token.Secret, Node: self.Node, Key: public})
	if err != nil {
		return fmt.Errorf("join %s as %s: %w", url, self.Node, err)
	}
	self.Fleet, self.Join = joined.Fleet, joined.Join
	a.log.Info("joined the fleet", "centre", url)
	return a.saveMembership(self)
}
