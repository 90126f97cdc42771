package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/schemas"
)

// centre is a server with its simulated nodes.
type centre struct {
	*stage
	*client.Client
	address, token string
	server         *program
	nodes          helper
}

// helper is this program in another process, as nodes or agents. A line to ask gets one of progress from answers.
type helper struct {
	*program
	ask     io.Writer
	answers *json.Decoder
}

func startHelper[Order any](s *stage, variable string, order Order) (h helper, err error) {
	own, err := os.Executable()
	if err != nil {
		return h, err
	}
	command := exec.Command(own)
	encoded, _ := json.Marshal(order) // strings and numbers always encode
	command.Env = append(os.Environ(), variable+"="+string(encoded))
	if h.ask, err = command.StdinPipe(); err != nil {
		return h, err
	}
	answers, err := command.StdoutPipe()
	if err != nil {
		return h, err
	}
	h.answers = json.NewDecoder(bufio.NewReader(answers))
	h.program, err = s.start("nodes", command)
	return h, err
}

func (h helper) progress(question string) (p progress, err error) {
	_, _ = fmt.Fprintln(h.ask, question) // if it has gone, so has the answer
	err = h.answers.Decode(&p)
	return p, err
}

func get(ctx context.Context, web *http.Client, url string, header http.Header) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	return do(web, request)
}

func do(web *http.Client, request *http.Request) ([]byte, error) {
	response, err := web.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s: %.500s", request.URL.Path, response.Status, body)
	}
	return body, err
}

// await returns the server's metrics once a series has reached a value.
func (c *centre) await(ctx context.Context, series string, value int, every time.Duration) (page []byte, err error) {
	err = c.until(ctx, fmt.Sprint(series, " is ", value), every, func() (ok bool, err error) {
		page, err = get(ctx, http.DefaultClient, "http://"+c.address+"/metrics", nil)
		return int(sum(page, series)) >= value, err
	})
	return page, err
}

// serve starts the server, also again, and returns once it is ready.
func (c *centre) serve(ctx context.Context, o options, offerEvery time.Duration) (err error) {
	c.server, err = c.stage.start("skerry", exec.Command(o.skerry, "server", "--data-dir", c.path("data"), "--listen", c.address,
		"--postgres", o.postgres, "--offer-every", offerEvery.String(), "--log-level", "warn"))
	if err != nil {
		return err
	}
	return c.until(ctx, "the server is ready", 50*time.Millisecond, func() (bool, error) {
		_, err := get(ctx, http.DefaultClient, "http://"+c.address+"/readyz", nil)
		return err == nil, err
	})
}

// open starts a new centre, and returns a join token.
func (c *centre) open(ctx context.Context, o options, offerEvery time.Duration) (string, error) {
	addresses, err := freeAddresses(1)
	if err != nil {
		return "", err
	}
	c.address = addresses[0]
	if err := c.serve(ctx, o, offerEvery); err != nil {
		return "", err
	}
	admin, err := settings.Read(c.path("data/" + settings.FileName))
	if err != nil {
		return "", err
	}
	c.token = admin.Token
	if c.Client, err = client.New(admin); err != nil {
		return "", err
	}
	token, err := c.CreateToken(ctx, schemas.TokenRequest{Role: schemas.RoleNode})
	return token.Token, err
}

func (c *centre) start(ctx context.Context, o options, w workload) error {
	token, err := c.open(ctx, o, w.offerEvery)
	if err == nil {
		c.nodes, err = startHelper(c.stage, nodesVariable, fleet{Token: token, Nodes: w.nodes, Uneven: w.uneven, OfferEvery: w.offerEvery})
	}
	if err != nil {
		return err
	}
	if _, err := c.await(ctx, `skerry_nodes\{state="ready"\}`, w.nodes, time.Second); err != nil {
		return err
	}
	return c.settle(ctx, c.server)
}

const placedSeries = `skerry_placement_events_total\{type="task.placed"\}`

// place applies manifests, and returns when it did and when the last of so many decisions in all was on disk.
func (c *centre) place(ctx context.Context, manifests []schemas.Manifest, total int, every time.Duration) (started, decided time.Time, err error) {
	started = time.Now()
	if _, err := c.Apply(ctx, manifests); err != nil {
		return started, decided, err
	}
	// The server notes the time itself, so looking can wait until it is out of the way.
	time.Sleep(every)
	page, err := c.await(ctx, placedSeries, total, every)
	return started, time.UnixMicro(int64(1e6 * sum(page, "skerry_placement_last_placed_timestamp_seconds"))), err
}

func measureSkerry(ctx context.Context, o options, w workload) (m measurement, err error) {
	c := &centre{}
	if c.stage, err = newStage(); err != nil {
		return m, err
	}
	defer c.end(o.keep, &err)
	if err := c.start(ctx, o, w); err != nil {
		return m, err
	}
	var profiling errgroup.Group
	profiling.Go(func() error {
		return c.profile(ctx, o, w.name+".cpu", fmt.Sprint("profile?seconds=", max(2, w.tasks/10000)))
	})
	if o.profiles != "" {
		time.Sleep(pause)
	}
	m.tasks = w.tasks
	if w.single {
		err = c.oneByOne(ctx, w, &m)
	} else {
		err = c.allAtOnce(ctx, w, &m)
	}
	if err != nil {
		return m, err
	}

	page, err := c.await(ctx, `skerry_tasks\{state="running"\}`, w.tasks, time.Second)
	if err != nil {
		return m, err
	}
	if placed, ready := sum(page, placedSeries), sum(page, `skerry_nodes\{state="ready"\}`); int(placed) != w.tasks || int(ready) != w.nodes {
		return m, fmt.Errorf("%.0f tasks were placed and %.0f nodes are ready, in place of %d and %d", placed, ready, w.tasks, w.nodes)
	}
	if err := c.settle(ctx, c.server); err != nil {
		return m, err
	}
	m.database = c.server.database()
	// The server's rises and falls with each collection.
	seconds := int64(1)
	if w.memory {
		seconds = int64(20 * o.share)
	}
	for range max(seconds, 1) {
		time.Sleep(time.Second)
		m.resident += c.server.resident() / max(seconds, 1)
	}
	m.resident, m.peak = m.resident+m.database, memory(c.server.Process.Pid, "status", "VmHWM")
	return m, errors.Join(profiling.Wait(), c.profile(ctx, o, w.name+".heap", "heap?gc=1"))
}

func (c *centre) profile(ctx context.Context, o options, name, route string) error {
	if o.profiles == "" {
		return nil
	}
	data, err := get(ctx, http.DefaultClient, "http://"+c.address+"/debug/pprof/"+route, http.Header{"Authorization": {"Bearer " + c.token}})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(o.profiles, name), data, 0o600)
}

func (c *centre) allAtOnce(ctx context.Context, w workload, m *measurement) error {
	started, decided, err := c.place(ctx, w.manifests(), w.tasks, time.Second)
	if err != nil {
		return err
	}
	m.decided = decided.Sub(started)
	return c.until(ctx, "the nodes have their commands", 100*time.Millisecond, func() (bool, error) {
		p, err := c.nodes.progress("")
		m.commanded = p.Last.Sub(started)
		return p.Tasks >= w.tasks, err
	})
}

// pause is the time between single tasks, on both sides.
const pause = 50 * time.Millisecond

func (c *centre) oneByOne(ctx context.Context, w workload, m *measurement) error {
	for i, manifest := range w.manifests() {
		started, decided, err := c.place(ctx, []schemas.Manifest{manifest}, i+1, pause)
		if err != nil {
			return err
		}
		m.latencies = append(m.latencies, decided.Sub(started))
	}
	slices.Sort(m.latencies)
	return nil
}
