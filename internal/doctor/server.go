package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// spareFiles are for a server's own use. Each node takes one, and more while its tasks are debugged or reached by a tunnel.
	spareFiles   = 2000
	filesPerNode = 2
)

// machine judges what a server says of itself.
func (e *Exam) machine(ctx context.Context, found schemas.Checkup, status schemas.Status, pin string, o CentreOptions) {
	e.advertised(probeAll(ctx, found.Advertised, pin))
	e.room(found.DataDir, found.FreeBytes)
	var nodes uint64
	for _, count := range status.Nodes {
		nodes += uint64(count)
	}
	message := fmt.Sprintf("the server may have %d open", found.FileLimit)
	const raise = "raise its hard limit (LimitNOFILE= in its unit, or ulimit -Hn) to %d or more, and restart it"
	if want := spareFiles + filesPerNode*nodes; found.FileLimit <= nodes {
		e.Add(Fail, "files", message+", and each of its nodes takes one", fmt.Sprintf(raise, want))
	} else if found.FileLimit < want {
		e.Add(Warn, "files", message+", which leaves few to spare", fmt.Sprintf(raise, want))
	} else {
		e.Pass("files", message)
	}
	if found.ExternalNATS {
		e.nats(ctx, o.NATSMonitor)
	} else {
		e.Pass("nats", "it is embedded, and syncs each write")
	}
	e.postgres(found.Postgres)
}

func (e *Exam) advertised(probes []probe) {
	remote := slices.DeleteFunc(slices.Clone(probes), probe.isLoopback)
	if len(remote) == 0 {
		e.Add(Warn, "advertise", "tokens name only a loopback address, so no other machine can join", "if any should, start skerry server with --advertise https://HOST:PORT, and a --listen that they reach")
	}
	for _, p := range remote {
		if p.answered() {
			e.Pass("advertise", "tokens name "+p.url+", which answers from here")
			continue
		}
		// A router may drop what is sent to its outer address from within.
		status := Fail
		if p.timedOut() || slices.ContainsFunc(probes, probe.answered) {
			status = Warn
		}
		message, remedy := p.explain()
		e.Add(status, "advertise", "tokens name an address that fails from here: "+message, remedy+"; tokens keep the address that they were made with")
	}
}

func (e *Exam) nats(ctx context.Context, monitor string) {
	const how = "give --nats-monitor the URL of its monitoring port, such as http://HOST:8222"
	if monitor == "" {
		e.Add(Skipped, "nats", "it is external, and does not tell its clients whether it syncs each write", "check that its settings have sync_interval: always, or "+how)
		return
	}
	switch always, err := syncsAlways(ctx, monitor); {
	case err != nil:
		e.Add(Warn, "nats", "cannot read its settings: "+err.Error(), how)
	case always:
		e.Pass("nats", "it is external, and syncs each write")
	default:
		e.Add(Fail, "nats", "it acknowledges writes before they are on disk, so a power cut can lose changes", "set sync_interval: always in its jetstream block, and restart it")
	}
}

func syncsAlways(ctx context.Context, monitor string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(strings.TrimRight(monitor, "/"), "/varz")+"/varz", nil)
	if err != nil {
		return false, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false, err
	}
	defer func() { _ = response.Body.Close() }()
	var varz struct {
		JetStream struct {
			Config *struct {
				SyncAlways bool `json:"sync_always"`
			}
		}
	}
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&varz) != nil || varz.JetStream.Config == nil {
		return false, errors.New("what answers there is no NATS with JetStream")
	}
	return varz.JetStream.Config.SyncAlways, nil
}

func (e *Exam) postgres(found schemas.PostgresCheckup) {
	switch {
	case found.State == schemas.PostgresOff:
		e.Add(Skipped, "postgres", found.Reason, "for SQL and reports, start it without that")
	case found.State == schemas.PostgresAbsent:
		e.Add(Warn, "postgres", "there is no SQL: "+found.Reason, "see to that, and restart the server; or silence this with --postgres off")
	case found.State != schemas.PostgresUp:
		e.Add(Fail, "postgres", found.Reason, "start Postgres, and check --postgres and that the ingest service runs; only SQL and reports need it")
	case found.Behind > 0:
		e.Add(Warn, "postgres", "it is "+units.Count(int(min(found.Behind, 1<<30)), "record")+" behind the log", "if that does not shrink, check that the ingest service runs, and "+serverLog)
	default:
		e.Pass("postgres", "it is level with the log")
	}
}
