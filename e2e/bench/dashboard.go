package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/e2e/dashboard"
)

const (
	viewers = 20
	// refresh is how often an open page asks, at most.
	refresh = 2 * time.Second
	visits  = 5
)

// benchDashboard measures its pages in Chromium, and what open ones cost the centre.
func benchDashboard(ctx context.Context, o options, out io.Writer) (err error) {
	c, w := &centre{}, workload{nodes: o.nodes, tasks: 10 * o.nodes, apps: max(1, o.nodes/10), offerEvery: o.offerEvery}
	if c.stage, err = newStage(); err != nil {
		return err
	}
	defer c.end(o.keep, &err)
	token, err := c.open(ctx, o, w.offerEvery)
	if err == nil {
		c.nodes, err = startHelper(c.stage, nodesVariable, fleet{Token: token, Nodes: w.nodes, Uneven: true, OfferEvery: w.offerEvery})
	}
	if err == nil {
		_, err = c.await(ctx, `skerry_nodes\{state="ready"\}`, w.nodes, time.Second)
	}
	if err == nil {
		_, err = c.Apply(ctx, w.manifests())
	}
	if err == nil {
		_, err = c.await(ctx, `skerry_tasks\{state="running"\}`, w.tasks, time.Second)
	}
	if err == nil {
		err = c.settle(ctx, c.server)
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "%d nodes run %d tasks of %d apps\n", w.nodes, w.tasks, w.apps)
	if err := c.timePages(ctx, out); err != nil {
		return err
	}
	return c.weighViewers(ctx, o, out)
}

// timePage goes to an empty page and then to another, and tells of that once its rows are painted.
const timePage = `(async () => {
	const until = async (done) => { do await new Promise(requestAnimationFrame); while (!done()); };
	location.hash = "/nowhere";
	await until(() => document.querySelector(".empty"));
	performance.clearResourceTimings();
	const began = performance.now();
	location.hash = %q;
	await until(() => document.querySelector("[data-row], .funnel"));
	await until(() => true);
	const bytes = performance.getEntriesByType("resource").reduce((sum, entry) => sum + entry.transferSize, 0);
	return { millis: performance.now() - began, bytes, elements: document.querySelectorAll("*").length };
})()`

type visit struct{ Millis, Bytes, Elements float64 }

func (c *centre) timePages(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	tab, stop := dashboard.Launch(ctx)
	defer stop()
	if err := chromedp.Run(tab, chromedp.Navigate("http://"+c.address+"/#token="+c.token), chromedp.WaitReady(".card")); err != nil {
		return err
	}
	table := "| Page | Drawn in, median | Slowest | Fetched | Elements |\n|---|---|---|---|---|\n"
	for _, page := range [][2]string{
		{"The fleet", "/fleet"}, {"A site", "/fleet/zone-1"}, {"A node", "/fleet/zone-1/node-1"}, {"Apps", "/apps"}, {"An app's tasks", "/apps/bench/app-0"},
		{"Why here", "/apps/bench/app-0?tab=why"}, {"Events", "/events"}, {"The fleet in the past", "/fleet?at=" + time.Now().UTC().Format(time.RFC3339)},
	} {
		seen := make([]visit, visits)
		for i := range seen {
			awaited := func(p *runtime.EvaluateParams) *runtime.EvaluateParams { return p.WithAwaitPromise(true) }
			if err := chromedp.Run(tab, chromedp.Evaluate(fmt.Sprintf(timePage, page[1]), &seen[i], awaited)); err != nil {
				return fmt.Errorf("%s: %w", page[1], err)
			}
			time.Sleep(refresh / visits)
		}
		slices.SortFunc(seen, func(a, b visit) int { return int(a.Millis - b.Millis) })
		median := seen[visits/2]
		table += fmt.Sprintf("| %s | %.0f ms | %.0f ms | %.0f kB | %.0f |\n", page[0], median.Millis, seen[visits-1].Millis, median.Bytes/1000, median.Elements)
	}
	_, err := io.WriteString(out, table+"\n")
	return err
}

// weighViewers makes the requests of open pages without a browser, whose own work would be missing to the centre.
func (c *centre) weighViewers(ctx context.Context, o options, out io.Writer) error {
	table := "| Asking every 2 s | The centre's cores | Fetched each time |\n|---|---|---|\n"
	for _, row := range []struct {
		title   string
		viewers int
		routes  []string
	}{
		{"Nobody", 1, nil},
		{fmt.Sprint(viewers, " pages of the fleet"), viewers, []string{"/overview?limit=48", "/overview/apps?limit=4", "/overview/events?limit=6"}},
		{"One reader of `/nodes`, `/sites` and `/apps`", 1, []string{"/nodes", "/sites", "/apps"}},
	} {
		var group errgroup.Group
		fetched := make([]int, row.viewers)
		began, before := time.Now(), c.server.cpuSeconds()
		for viewer := range row.viewers {
			group.Go(func() error {
				for due := began.Add(refresh * time.Duration(viewer) / viewers); due.Sub(began) < o.idle; due = due.Add(refresh) {
					time.Sleep(time.Until(due))
					fetched[viewer] = 0
					for _, route := range row.routes {
						body, err := get(ctx, http.DefaultClient, "http://"+c.address+"/api/v1"+route, http.Header{"Authorization": {"Bearer " + c.token}})
						if fetched[viewer] += len(body); err != nil {
							return err
						}
					}
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		time.Sleep(time.Until(began.Add(o.idle)))
		table += fmt.Sprintf("| %s | %.2f | %d kB |\n", row.title, (c.server.cpuSeconds()-before)/time.Since(began).Seconds(), fetched[0]/1000)
	}
	_, err := io.WriteString(out, table)
	return err
}
