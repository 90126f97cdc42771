package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/skerry-edge/skerry/schemas"
)

func writeLines[T any](encoder *json.Encoder, lines []T) (err error) {
	for i := 0; i < len(lines) && err == nil; i++ {
		err = encoder.Encode(&lines[i])
	}
	return err
}

func (p *Snapshot) Write(w io.Writer) error {
	e := json.NewEncoder(w)
	return cmp.Or(e.Encode(p.head), writeLines(e, p.objects), writeLines(e, p.revisions), writeLines(e, p.nodes), writeLines(e, p.apps), writeLines(e, p.tasks))
}

// readLines decodes on every core, and returns the lines after those.
func readLines[T any](text [][]byte, lines *[]T, count int) (rest [][]byte, _ error) {
	if count < 0 || count > len(text) {
		return nil, errors.New("it lacks some of its lines")
	}
	*lines = make([]T, count)
	errs := make([]error, runtime.GOMAXPROCS(0))
	var decoding sync.WaitGroup
	for part := range errs {
		decoding.Go(func() {
			for i := part * count / len(errs); i < (part+1)*count/len(errs) && errs[part] == nil; i++ {
				errs[part] = json.Unmarshal(text[i], &(*lines)[i])
			}
		})
	}
	decoding.Wait()
	return text[count:], cmp.Or(errs...)
}

// ReadSnapshot reads what Write wrote, to its end.
func ReadSnapshot(r io.Reader) (*Snapshot, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	p := &Snapshot{}
	head, data, _ := bytes.Cut(data, []byte("\n"))
	if err := json.Unmarshal(head, &p.head); err != nil || p.head.Version < 1 || p.head.Version > SnapshotVersion {
		return nil, cmp.Or(err, fmt.Errorf("it has format %d, and this program reads %d", p.head.Version, SnapshotVersion))
	}
	var errs [5]error
	text, n := slices.Collect(bytes.Lines(data)), p.head.Lines
	text, errs[0] = readLines(text, &p.objects, n[0])
	text, errs[1] = readLines(text, &p.revisions, n[1])
	text, errs[2] = readLines(text, &p.nodes, n[2])
	text, errs[3] = readLines(text, &p.apps, n[3])
	if text, errs[4] = readLines(text, &p.tasks, n[4]); len(text) > 0 {
		return nil, errors.New("it goes on after its last task")
	}
	if err := cmp.Or(cmp.Or(errs[:]...), p.check()); err != nil {
		return nil, err
	}
	for i := 0; p.head.Version == 1 && i < len(p.tasks); i++ {
		task := &p.tasks[i]
		task.Started = len(task.Placement.HostPorts) > 0 && (task.Status.State == schemas.TaskRunning || !task.ReadySince.IsZero() || !task.Unready.IsZero())
	}
	p.head.Version = SnapshotVersion
	return p, nil
}

// check makes sure that State finds all that the lines refer to.
func (p *Snapshot) check() error {
	sound, apps := !slices.Contains(p.head.Receipts, nil), map[AppKey]bool{}
	within := func(at, count int) bool {
		sound = sound && at >= 0 && at < count
		return sound
	}
	for _, at := range slices.Concat(p.head.Ended, p.head.Kept) {
		within(at, len(p.tasks))
	}
	for i := range p.revisions {
		for _, at := range p.revisions[i].SitesAt {
			within(at, i)
		}
	}
	for i := range p.apps {
		app := &p.apps[i]
		apps[app.Key], sound = true, within(app.RevisionAt, len(p.revisions)) && app.Spec != nil && len(app.HistoryAt) == len(app.History)
		for _, at := range app.HistoryAt {
			within(at, len(p.revisions))
		}
		for _, at := range app.VacatedAt {
			within(at, len(p.tasks))
		}
	}
	for i := range p.tasks {
		t := &p.tasks[i]
		sound = within(t.NodeAt, len(p.nodes)) && within(t.RevisionAt, len(p.revisions)) && (t.Past || apps[t.App]) &&
			t.Placement != nil && len(t.Placement.HostPorts) == len(p.revisions[t.RevisionAt].Template.Ports) &&
			(t.Past || p.nodes[t.NodeAt].holds(t.Placement.Address))
	}
	if !sound {
		return errors.New("its lines do not fit together")
	}
	return nil
}
