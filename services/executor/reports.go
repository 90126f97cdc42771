package executor

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// Updates go at once. Lists, image progress and peers, which are larger, go at most this often.
	listGap   = 100 * time.Millisecond
	imagesGap = 500 * time.Millisecond
	// reportRetry is the wait when the centre cannot store a report at present.
	reportRetry = 500 * time.Millisecond
)

// outbox knows what the centre has been told.
type outbox struct {
	seq uint32
	// update is kept until it is acknowledged. The other reports are made afresh from how things stand.
	update   *schemas.Report
	resource *schemas.Resource
	list     *schemas.Containers
	images   *schemas.Images
	peers    *schemas.Peers
	listHash string
	// reconnects is the count that the centre has.
	reconnects int

	listAt, imagesAt, peersAt time.Time
}

// forget has every report sent again.
func (o *outbox) forget() { o.resource, o.list, o.images, o.peers = nil, nil, nil, nil }

// sendReports sends one report at a time, so that they are stored in the order of their stamps.
func (s *session) sendReports(ctx context.Context) error {
	for {
		var reports []schemas.Report
		var wait time.Duration
		s.locked(func() { reports, wait = s.dueReports(time.Now()) })
		for _, r := range reports {
			stored, err := s.send(ctx, r)
			if err != nil {
				return fmt.Errorf("send a report: %w", err)
			}
			if !stored {
				wake.Sleep(ctx, reportRetry)
				break
			}
		}
		if len(reports) > 0 {
			wait = 0
		}
		if !s.tell.Wait(ctx, wait) {
			return ctx.Err()
		}
	}
}

// dueReports describes one moment. The description of the node goes first, so
// that the centre knows of a taken port before it hears of the task that met it.
func (a *Agent) dueReports(now time.Time) (reports []schemas.Report, wait time.Duration) {
	o := &a.outbox
	if o.update != nil {
		return []schemas.Report{*o.update}, 0
	}
	add := func(r schemas.Report) *schemas.Report {
		o.seq++
		r.Version, r.Stamp = schemas.ReportVersion, schemas.Stamp{Join: a.self.Join, Boot: a.self.Boot, Seq: o.seq}
		reports = append(reports, r)
		return &r
	}
	wait = surveyEvery
	due := func(at time.Time) bool {
		if at.After(now) {
			wait = min(wait, at.Sub(now))
		}
		return !at.After(now)
	}

	if resource := a.resource(); resource != nil && !reflect.DeepEqual(resource, o.resource) {
		add(schemas.Report{Resource: resource})
	}
	if updates := a.machine.TakeUpdates(); len(updates) > 0 {
		o.update = add(schemas.Report{Update: &schemas.Update{Tasks: updates}})
	}
	if due(o.listAt.Add(listGap)) {
		if list, known := a.machine.List(); known && changed(list, o.list) {
			add(schemas.Report{Containers: sealed(list)})
		}
	}
	// A rollout waits for these.
	urgent := o.images != nil && (!slices.Equal(a.machine.Ahead(), o.images.Ahead) || !slices.Equal(a.machine.Digests(), o.images.Digests))
	if urgent || due(o.imagesAt.Add(imagesGap)) {
		if images := a.images(); !reflect.DeepEqual(images, o.images) {
			add(schemas.Report{Images: images})
		}
	}
	var peers *schemas.Peers
	if a.network.locked(func() { peers = a.network.peers }); peers != nil && !reflect.DeepEqual(peers, o.peers) && due(o.peersAt.Add(imagesGap)) {
		add(schemas.Report{Peers: peers})
	}
	if o.reconnects != a.self.Reconnects {
		add(schemas.Report{Link: &schemas.Link{Reconnects: a.self.Reconnects, Cause: a.dropped, AgoMillis: now.Sub(a.droppedAt).Milliseconds()}})
	}
	return reports, wait
}

func changed(list schemas.Containers, sent *schemas.Containers) bool {
	return sent == nil || list.Revision != sent.Revision || !slices.Equal(list.Dropped, sent.Dropped) || !reflect.DeepEqual(bounded(list.Containers), sent.Containers)
}

// bounded drops strays, which come last, from a list that would be too long. They get their turn.
func bounded(containers []schemas.Container) []schemas.Container {
	return containers[:min(len(containers), report.MaxContainers)]
}

func sealed(list schemas.Containers) *schemas.Containers {
	list.Containers = bounded(list.Containers)
	encoded, _ := json.Marshal(list) // strings and numbers always encode
	sum := sha256.Sum256(encoded)
	list.Hash = base64.RawURLEncoding.EncodeToString(sum[:6])
	return &list
}

// send returns false if the report should be tried again later.
func (s *session) send(ctx context.Context, r schemas.Report) (bool, error) {
	data, err := json.Marshal(r)
	if err != nil {
		return false, err
	}
	answer, err := s.request(ctx, s.node.ReportSubject(r.Kind()), data)
	if err != nil {
		return false, err
	}
	var ack schemas.Ack
	if err := json.Unmarshal(answer, &ack); err != nil {
		return false, err
	}
	if ack.Retry {
		s.log.Debug("the centre cannot store a report at present", "error", ack.Error)
		return false, nil
	}
	if ack.Error != "" {
		s.log.Error("the centre refused a report", "report", r.Kind(), "error", ack.Error)
	}
	s.locked(func() {
		s.counts.reports++
		switch o := &s.outbox; r.Kind() {
		case schemas.ReportResource:
			o.resource = r.Resource
		case schemas.ReportUpdate:
			o.update = nil
		case schemas.ReportContainers:
			o.list, o.listAt = r.Containers, time.Now()
			if ack.Error == "" {
				o.listHash = r.Containers.Hash
			}
		case schemas.ReportPeers:
			o.peers, o.peersAt = r.Peers, time.Now()
		case schemas.ReportLink:
			o.reconnects = r.Link.Reconnects
		case schemas.ReportImages:
			o.images, o.imagesAt = r.Images, time.Now()
		}
	})
	return true, nil
}
