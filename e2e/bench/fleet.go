package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	tasksPerAgent = 10
	// agentsPerProcess keeps within the files that one may open.
	agentsPerProcess = 5000
)

// fleetRun is one size of fleet, and its figures as they are printed.
type fleetRun struct {
	*centre
	options
	size int
	// The first helper has the tenth of the agents that are to be lost.
	helpers []helper
	figures []figure
}

type figure struct{ title, value, target string }

func (r *fleetRun) note(title, target, format string, value float64) {
	r.figures = append(r.figures, figure{title, fmt.Sprintf(format, value), target})
	fmt.Fprintf(os.Stderr, "%d agents: %s: "+format+"\n", r.size, title, value)
}

func benchFleet(ctx context.Context, o options, sizes string, out io.Writer) error {
	head, rule := "| |", "|---|"
	var runs []*fleetRun
	for text := range strings.SplitSeq(sizes, ",") {
		size, err := strconv.Atoi(text)
		if err != nil || size < 10 {
			return fmt.Errorf("-agents has %q; give numbers from 10 up", text)
		}
		r := &fleetRun{centre: &centre{}, options: o, size: size}
		if err := r.measure(ctx); err != nil {
			return fmt.Errorf("%d agents: %w", size, err)
		}
		runs, head, rule = append(runs, r), head+" "+text+" agents |", rule+"---|"
	}
	table := head + " Target, at 10,000 |\n" + rule + "---|\n"
	for i, first := range runs[0].figures {
		table += "| " + first.title + " |"
		for _, r := range runs {
			table += " " + r.figures[i].value + " |"
		}
		table += " " + first.target + " |\n"
	}
	_, err := io.WriteString(out, table)
	return err
}

func (r *fleetRun) measure(ctx context.Context) (err error) {
	if r.stage, err = newStage(); err != nil {
		return err
	}
	defer r.end(r.keep, &err)
	token, err := r.open(ctx, r.options, r.offerEvery)
	if err != nil {
		return err
	}
	for from, to := 0, r.size/10; from < r.size; from, to = to, min(r.size, to+agentsPerProcess) {
		h, err := startHelper(r.stage, agentsVariable, agentsOrder{Token: token, Dir: r.path("agents"), From: from, To: to, Of: r.size})
		if err != nil {
			return err
		}
		r.helpers = append(r.helpers, h)
	}
	if _, err := r.await(ctx, `skerry_nodes\{state="ready"\}`, r.size, time.Second); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, r.size, "agents have joined")
	for _, step := range []func(context.Context) error{r.deploy, r.watchIdle, r.age, r.restart, r.lose} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *fleetRun) total(question string) (all progress, err error) {
	for _, h := range r.helpers {
		p, err := h.progress(question)
		if err != nil {
			return all, err
		}
		if all.Tasks, all.Connected, all.Bytes = all.Tasks+p.Tasks, all.Connected+p.Connected, all.Bytes+p.Bytes; p.Last.After(all.Last) {
			all.Last = p.Last
		}
	}
	return all, nil
}

func (r *fleetRun) metric(ctx context.Context, series string) (float64, error) {
	page, err := get(ctx, http.DefaultClient, "http://"+r.address+"/metrics", nil)
	return sum(page, series), err
}

// scale gives each of a hundred apps its replicas, and waits until just those run.
func (r *fleetRun) scale(ctx context.Context, tasks int) error {
	const apps = 100
	manifests := make([]schemas.Manifest, apps)
	for i := range manifests {
		manifests[i] = schemas.Manifest{
			APIVersion: schemas.APIVersion, Kind: schemas.KindApp, Metadata: schemas.Metadata{Name: fmt.Sprint("app-", i)},
			Spec: json.RawMessage(fmt.Sprintf(`{"image": "pause", "replicas": %d, "resources": %s}`, tasks/apps, requests)),
		}
	}
	if _, err := r.Apply(ctx, manifests); err != nil {
		return err
	}
	return r.until(ctx, "the tasks run", 2*time.Second, func() (bool, error) {
		page, err := get(ctx, http.DefaultClient, "http://"+r.address+"/metrics", nil)
		return err == nil && int(sum(page, `skerry_tasks\{state="running"\}`)) == tasks && int(sum(page, `skerry_tasks\{.*\}`)) == tasks, err
	})
}

func (r *fleetRun) deploy(ctx context.Context) error { return r.scale(ctx, r.size*tasksPerAgent) }

// rest waits until Postgres has caught up, and the centre has had time for a snapshot.
func (r *fleetRun) rest(ctx context.Context) error {
	err := r.until(ctx, "Postgres has the log", time.Second, func() (bool, error) {
		page, err := get(ctx, http.DefaultClient, "http://"+r.address+"/metrics", nil)
		return err == nil && (sum(page, "skerry_projection_up") == 0 || sum(page, "skerry_projection_records") == sum(page, "skerry_log_records")), err
	})
	if time.Sleep(r.idle / 5); err != nil {
		return err
	}
	return r.settle(ctx, r.server)
}

func (r *fleetRun) watchIdle(ctx context.Context) error {
	if err := r.rest(ctx); err != nil {
		return err
	}
	before, err := r.total("bytes")
	if err != nil {
		return err
	}
	var profiling errgroup.Group
	profiling.Go(func() error { return r.profile(ctx, r.options, "idle.cpu", "profile?seconds=10") })
	began, used, most := time.Now(), r.server.cpuSeconds(), int64(0)
	for time.Since(began) < r.idle {
		time.Sleep(time.Second)
		most = max(most, r.server.resident())
	}
	cores := (r.server.cpuSeconds() - used) / time.Since(began).Seconds()
	after, err := r.total("bytes")
	days := time.Since(began).Hours() / 24
	r.note("The idle centre, with Postgres: most resident", "2,048 MiB", "%.0f MiB", float64((most+r.server.database())>>20))
	r.note("… of which Postgres", "", "%.0f MiB", float64(r.server.database()>>20))
	r.note("… cores", "0.67", "%.2f", cores)
	r.note("An idle agent's traffic in a day", "10 MB", "%.1f MB", float64(after.Bytes-before.Bytes)/float64(r.size)/days/1e6)
	return errors.Join(err, profiling.Wait(), r.profile(ctx, r.options, "idle.heap", "heap?gc=1"), r.profile(ctx, r.options, "idle.heap.txt", "heap?debug=1"))
}

// age replaces tasks until the log has its events.
func (r *fleetRun) age(ctx context.Context) error {
	for {
		events, err := r.metric(ctx, "skerry_feed_events_total")
		if err != nil || int(events) >= r.size*r.events {
			r.note("Events in the log", "1,000,000", "%.0f", events)
			return err
		}
		var profiling errgroup.Group
		profiling.Go(func() error { return r.profile(ctx, r.options, "churn.cpu", "profile?seconds=30") })
		if err := errors.Join(r.scale(ctx, 0), r.deploy(ctx), r.rest(ctx), profiling.Wait()); err != nil {
			return err
		}
	}
}

func (r *fleetRun) restart(ctx context.Context) error {
	r.note("The server's peak so far", "", "%.0f MiB", float64(memory(r.server.Process.Pid, "status", "VmHWM")>>20))
	before, err := r.total("")
	if err != nil {
		return err
	}
	r.kill(r.server)
	began := time.Now()
	if err := r.serve(ctx, r.options, r.offerEvery); err != nil {
		return err
	}
	r.note("After kill -9: ready", "5 s", "%.1f s", time.Since(began).Seconds())
	var profiling errgroup.Group
	profiling.Go(func() error { return r.profile(ctx, r.options, "reconnect.cpu", "profile?seconds=10") })
	err = r.until(ctx, "the agents are back", time.Second/2, func() (bool, error) {
		connections, err := r.metric(ctx, "skerry_agent_connections")
		now, totalErr := r.total("")
		return int(connections) >= r.size && now.Connected == r.size, errors.Join(err, totalErr)
	})
	r.note("… every agent connected", "60 s", "%.1f s", time.Since(began).Seconds())
	if err := errors.Join(err, profiling.Wait(), r.rest(ctx)); err != nil {
		return err
	}
	placed, err := r.metric(ctx, placedSeries)
	after, totalErr := r.total("")
	r.note("Tasks moved by that restart", "0", "%.0f", max(placed, float64(after.Tasks-before.Tasks)))
	return errors.Join(err, totalErr)
}

// lose kills a tenth of the agents. Left to their timeouts they would be lost over an offer's interval, so their sites are evacuated at once.
func (r *fleetRun) lose(ctx context.Context) error {
	nodes, err := r.Nodes(ctx, "")
	if err != nil {
		return err
	}
	sites, tasks := map[string]bool{}, 0
	for i := range r.size / 10 {
		sites[siteOf(i, r.size)] = true
	}
	for _, node := range nodes {
		if sites[node.Site] {
			tasks += node.Tasks
		}
	}
	r.kill(r.helpers[0].program)
	r.helpers = r.helpers[1:]
	before, err := r.total("")
	if err == nil {
		_, err = r.await(ctx, `skerry_nodes\{state="silent"\}`, r.size/10, time.Second)
	}
	if err != nil {
		return err
	}
	began, after := time.Now(), before
	var evacuating errgroup.Group
	for site := range sites {
		evacuating.Go(func() error {
			_, err := r.EvacuateSite(ctx, site)
			return err
		})
	}
	evacuating.Go(func() error { return r.profile(ctx, r.options, "lose.cpu", "profile?seconds=4") })
	err = r.until(ctx, "the tasks have moved", time.Second, func() (_ bool, err error) {
		after, err = r.total("")
		return after.Tasks-before.Tasks >= tasks, err
	})
	r.note("A tenth of the nodes lost at once: their tasks", "10,000", "%.0f", float64(tasks))
	commanded, metricErr := r.metric(ctx, "skerry_placement_last_command_timestamp_seconds")
	r.note("… commanded elsewhere", "5 s", "%.1f s", time.UnixMilli(int64(commanded*1000)).Sub(began).Seconds())
	r.note("… started by their agents", "", "%.1f s", after.Last.Sub(began).Seconds())
	return errors.Join(err, metricErr, evacuating.Wait())
}
