package executor

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path/filepath"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	viewFile    = "site.json"
	viewVersion = 1

	// A view is at most maxPackedViewBytes as it is sent, and maxViewBytes once unzipped.
	maxPackedViewBytes = 16 << 20
	maxViewBytes       = 64 << 20
)

// view is one revision of the site's network. It never changes.
type view struct {
	*schemas.SiteNetwork
	site   *netpolicy.Site
	packed []byte
	// own has the addresses of the node's tasks.
	own map[string]netip.Addr
}

func unpackView(packed []byte, node schemas.NodeID) (*view, error) {
	v := &view{SiteNetwork: &schemas.SiteNetwork{}, packed: packed, own: map[string]netip.Addr{}}
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(unzipped, maxViewBytes+1))
	if len(data) > maxViewBytes {
		return nil, fmt.Errorf("it is larger than %d MiB; split the site", maxViewBytes>>20)
	}
	if err == nil {
		err = json.Unmarshal(data, v.SiteNetwork)
	}
	switch {
	case v.Version > schemas.SiteNetworkVersion:
		return nil, fmt.Errorf("it has format %d, and this agent reads %d; upgrade the agent", v.Version, schemas.SiteNetworkVersion)
	case err != nil:
		return nil, err
	case v.Site != node.Site || v.Log == "":
		return nil, fmt.Errorf("it is not that of the site %s", node.Site)
	}
	for _, tenant := range v.Tenants {
		for _, group := range tenant.Groups {
			for _, task := range group.Tasks {
				if task.Host == node.Host {
					v.own[task.ID] = task.Address
				}
			}
		}
	}
	v.site = netpolicy.Compile(v.SiteNetwork)
	return v, nil
}

func (n *network) loadView(node schemas.NodeID) error {
	packed, found, err := atomicfile.Load[[]byte](filepath.Join(n.dir, viewFile), viewVersion)
	if errors.Is(err, atomicfile.ErrNewer) {
		return err
	}
	if found {
		err = n.offer(packed, node)
	}
	if err != nil {
		n.log.Warn("the stored network of the site is damaged; the rules stay as they are until the centre sends it", "error", err)
	}
	return nil
}

// formerAddress is the one by which the site knows the node, if any.
func (n *network) formerAddress(host string) netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.offered != nil {
		for _, node := range n.offered.Nodes {
			if node.Host == host {
				return node.Speaker.Addr()
			}
		}
	}
	return netip.Addr{}
}

// offer passes on a view, unless it is the last one again.
func (n *network) offer(packed []byte, node schemas.NodeID) error {
	var last *view
	if n.locked(func() { last = n.offered }); last != nil && bytes.Equal(last.packed, packed) {
		return nil
	}
	v, err := unpackView(packed, node)
	if err == nil {
		n.locked(func() {
			n.offered = v
			n.consider()
		})
	}
	return err
}

// consider takes the offered view if it is of the command's log, and no older than the last. The caller holds mu.
func (n *network) consider() {
	if v, last := n.offered, n.wanted; v != nil && v != last && v.Log == n.commandLog && (last == nil || last.Log != v.Log || last.Revision <= v.Revision) {
		n.wanted = v
		n.changed.Send()
	}
}

// goBackFor takes the offered view, though it is older, if it has a task that has waited in vain. The
// centre's data has then been put back from a copy, and has lost the revision that the node enforces.
func (n *network) goBackFor(task string, address netip.Addr) {
	n.locked(func() {
		if v := n.offered; v != nil && v != n.wanted && v.Log == n.commandLog && v.own[task] == address {
			n.wanted = v
			n.changed.Send()
		}
	})
	n.fetch.Send()
}

// follow names the log of the command in force, or none while the centre's is not to be followed.
func (n *network) follow(log string) {
	n.locked(func() {
		if n.commandLog != log {
			n.commandLog = log
			n.consider()
			n.fetch.Send()
		}
	})
}

// enforce stores the wanted view first, so that a restart never goes back on what an offer has confirmed.
func (n *network) enforce(host string) error {
	var v, enforced *view
	if n.locked(func() { v, enforced = n.wanted, n.enforced }); v == nil || v == enforced {
		return nil
	}
	if n.view.Swap(v) != v {
		if err := atomicfile.Save(filepath.Join(n.dir, viewFile), viewVersion, v.packed); err != nil {
			n.log.Error("cannot store the site's network; after a restart this node will need the centre", "error", err)
			_ = removeFiles(n.dir, viewFile) // an older one would open what has since been closed
		}
	}
	plan := v.site.Plan(host)
	if !slices.Equal(plan.Closed, n.closed) && len(plan.Closed) > 0 {
		n.log.Warn("some tenants' NetworkPolicies are too large for this node, so the tasks that they select are shut off; simplify them", "tenants", plan.Closed)
	}
	n.closed = plan.Closed
	err := n.open.kernel.Enforce(plan)
	n.open.mesh.SetSite(v.SiteNetwork)
	n.locked(func() {
		if err == nil {
			n.enforced = v
		}
		close(n.news)
		n.news = make(chan struct{})
	})
	return err
}

// revision is for an offer.
func (n *network) revision() uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.enforced == nil || n.enforced.Log != n.commandLog {
		return 0
	}
	return n.enforced.Revision
}

// fetchViews fetches at once and at each signal. The centre signals again for as long as the node's offers are behind.
func (s *session) fetchViews(ctx context.Context) error {
	n := s.network
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-n.decided:
	}
	for n.mode() == schemas.NetworkRouted {
		var again <-chan time.Time
		packed, err := s.fetchView(ctx)
		if packed == nil {
			again = time.After(s.timings().OfferEvery() / 5)
		} else {
			err = n.offer(packed, s.node)
		}
		if err != nil && ctx.Err() == nil {
			s.complaint.Do(func() { s.log.Error("cannot follow the site's network", "error", err) })
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-n.fetch:
		case <-again:
		}
	}
	return nil
}

// fetchView returns nil if the centre has none at present.
func (s *session) fetchView(ctx context.Context) ([]byte, error) {
	var packed []byte
	for next := (schemas.NetworkRequest{}); ; {
		request, _ := json.Marshal(next) // numbers always encode
		data, err := s.request(ctx, s.node.Subject(schemas.SubjectNetwork), request)
		if len(data) == 0 {
			return nil, err
		}
		var page schemas.NetworkPage
		if err := json.Unmarshal(data, &page); err != nil {
			return nil, err
		}
		if page.Offset == 0 {
			packed = nil
		}
		switch {
		case page.Total > maxPackedViewBytes:
			return nil, fmt.Errorf("it is larger than %d MiB when zipped; split the site", maxPackedViewBytes>>20)
		case page.Offset != len(packed) || page.Offset > 0 && page.Revision != next.Revision || len(page.Data) == 0:
			return nil, errors.New("its pages do not follow one another")
		}
		if packed = append(packed, page.Data...); len(packed) >= page.Total {
			return packed, nil
		}
		next = schemas.NetworkRequest{Revision: page.Revision, Offset: len(packed)}
	}
}
