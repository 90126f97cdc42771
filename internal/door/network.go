package door

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// pageBytes leaves room in a message for base64.
	pageBytes = 256 << 10
	// After signalling, the door waits for announceGap and a little more for each node, so that changes gather.
	announceGap, gapPerNode = 10 * time.Millisecond, 200 * time.Microsecond
)

// siteNetwork is one site's, as its nodes fetch it. It comes from the door's own fold, so that a
// task's placement rewrites one command, and not those of its whole site.
type siteNetwork struct {
	// latest is the last revision that its nodes were told of.
	latest atomic.Uint64
	// followers is guarded by the door's lock.
	followers map[schemas.NodeID]*guest

	mu       sync.Mutex
	revision uint64
	packed   []byte
}

var packers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// network answers a routed node with a page of its own site's network, and has it told of changes from then on.
func (d *Door) network(_ context.Context, r *request) []byte {
	if r.guest.pages.Tokens() < 0 {
		d.dropped.WithLabelValues(dropTooMany).Inc()
		d.follow(r)
		return nil
	}
	var asked schemas.NetworkRequest
	if len(r.Data) > 0 && (json.Unmarshal(r.Data, &asked) != nil || asked.Offset < 0) {
		d.drop(r.node, r.guest, errors.New("it is not a request for a site's network"))
		return nil
	}
	site := d.follow(r)
	site.mu.Lock()
	// One that goes on with a revision gets the rest of that while the door has it, or it might never finish.
	if asked.Offset == 0 || asked.Revision != site.revision || asked.Offset > len(site.packed) {
		asked.Offset = 0
		d.pack(r.node.Site, site)
	}
	page := schemas.NetworkPage{Revision: site.revision, Offset: asked.Offset, Total: len(site.packed), Data: site.packed[asked.Offset:]}
	site.mu.Unlock()
	page.Data = page.Data[:min(len(page.Data), pageBytes)]
	r.guest.pages.ReserveN(time.Now(), max(len(page.Data), leastFetchBytes))
	encoded, _ := json.Marshal(page) // numbers and bytes always encode
	return encoded
}

func (d *Door) follow(r *request) *siteNetwork {
	d.mu.Lock()
	defer d.mu.Unlock()
	site := d.networks[r.node.Site]
	if site == nil {
		site = &siteNetwork{followers: map[schemas.NodeID]*guest{}}
		d.networks[r.node.Site] = site
	}
	site.followers[r.node] = r.guest
	r.guest.follows.Store(site)
	return site
}

// pack brings a site's network up to date. The caller holds its lock.
func (d *Door) pack(name string, site *siteNetwork) {
	var view *schemas.SiteNetwork
	d.View.Read(func(s *state.State) {
		if site.packed == nil || s.Networks[name] != site.revision {
			view = s.SiteNetwork(name)
		}
	})
	if view == nil {
		return
	}
	var packed bytes.Buffer
	packer, _ := packers.Get().(*gzip.Writer)
	defer packers.Put(packer)
	packer.Reset(&packed)
	_ = json.NewEncoder(packer).Encode(view) // it came from JSON, and goes to memory
	_ = packer.Close()
	site.revision, site.packed = view.Revision, packed.Bytes()
}

// announceNetworks signals the followers of each site whose network changes, until ctx ends.
func (d *Door) announceNetworks(ctx context.Context) {
	changed := wake.New()
	defer d.View.Watch(func(*state.State, []state.Applied) { changed.Send() })()
	for changed.Wait(ctx, time.Minute) {
		var due []schemas.NodeID
		d.View.Read(func(s *state.State) {
			d.mu.Lock()
			defer d.mu.Unlock()
			for name, site := range d.networks {
				if revision := s.Networks[name]; site.latest.Swap(revision) == revision {
					continue
				}
				for id, g := range site.followers {
					if d.guests[id] == g {
						due = append(due, id)
					} else {
						delete(site.followers, id)
					}
				}
				if len(site.followers) == 0 {
					delete(d.networks, name)
				}
			}
		})
		for _, id := range due {
			d.signalNetwork(id)
		}
		wake.Sleep(ctx, announceGap+time.Duration(len(due))*gapPerNode)
	}
}

// remind makes up for a signal or a page that was lost.
func (d *Door) remind(id schemas.NodeID, g *guest, enforced uint64) {
	if site := g.follows.Load(); site != nil && enforced < site.latest.Load() {
		d.signalNetwork(id)
	}
}

func (d *Door) signalNetwork(id schemas.NodeID) {
	_ = d.inside.Conn.Publish(id.SignalSubject(schemas.SignalNetwork), nil) // the next offer shows if it was lost
}
