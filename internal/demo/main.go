// Command demo is what `make demo` runs, from the root of the repository, with
// skerry, skerry-agent and hello built beside it.
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// doomed is the node that fails.
	doomed      = "node-4"
	publicImage = "nginx:1.27-alpine"
	pullWait    = 45 * time.Second
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	f := &fleet{}
	err := tour(ctx, f)
	if ctx.Err() != nil {
		err = nil
	}
	if cleanErr := f.cleanUp(); err == nil {
		err = cleanErr
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

func tour(ctx context.Context, f *fleet) error {
	for _, step := range []func(context.Context, *fleet) error{startFleet, deploy, failNode, restoreNode, askSQL, usePublicImage} {
		if err := step(ctx, f); err != nil {
			return err
		}
	}
	if term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
		heading("The fleet is yours. In another terminal:")
		fmt.Printf("export PATH=%q:$PATH SKERRY_CONFIG=%q\n", f.bin, f.settingsPath())
		fmt.Print("skerry scale hello --replicas 8 --wait\nskerry explain hello\nskerry events --follow\n\nPress Ctrl-C here to stop and clean up.\n")
		<-ctx.Done()
	}
	return nil
}

func startFleet(ctx context.Context, f *fleet) error {
	heading("Starting a centre and four nodes in two sites")
	if err := f.start(ctx); err != nil {
		return err
	}
	return f.show(ctx, "get", "nodes")
}

func deploy(ctx context.Context, f *fleet) error {
	heading("Deploying an app that answers HTTP")
	// The nodes measure one machine at different moments, so placement may pass over the one that is to fail.
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if err := f.show(ctx, "apply", "-f", "examples/hello.yaml", "--wait"); err != nil {
			return err
		}
		tasks, err := f.centre.Tasks(ctx, client.TaskFilter{Node: doomed})
		if err != nil {
			return err
		}
		if len(tasks) > 0 {
			return showPages(ctx, f, "hello")
		}
		fmt.Println(doomed, "looked busy and got no task; trying again, so that it has one to lose.")
		if err := f.show(ctx, "scale", "hello", "--replicas", "0", "--wait"); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s got no task, so there is nothing to move", doomed)
}

func failNode(ctx context.Context, f *fleet) error {
	heading("A node fails: its agent gets kill -9, and the centre hears no more of it")
	failedAt := time.Now()
	f.agent.end(syscall.SIGKILL)
	err := until(ctx, patience, "the tasks of "+doomed+" have moved", func() bool {
		left, err := f.centre.Tasks(ctx, client.TaskFilter{Node: doomed})
		return err == nil && len(left) == 0
	})
	if err == nil {
		err = f.show(ctx, "events", "--since", (time.Since(failedAt).Truncate(100 * time.Millisecond)).String())
	}
	if err != nil {
		return err
	}
	return showPages(ctx, f, "hello")
}

func restoreNode(ctx context.Context, f *fleet) error {
	heading("The node returns, and stops what was replaced")
	if err := f.startAgent(ctx); err != nil {
		return err
	}
	return f.show(ctx, "get", "nodes")
}

func askSQL(ctx context.Context, f *fleet) error {
	if _, err := f.centre.Query(ctx, "SELECT 1"); err != nil {
		heading("Leaving out SQL")
		fmt.Println(err)
		return nil
	}
	heading("History is in SQL")
	return f.show(ctx, "sql", "-o", "text", "SELECT site, node, state, cause FROM report.tasks ORDER BY created_at, site, node")
}

func usePublicImage(ctx context.Context, f *fleet) error {
	if !f.docker {
		return nil
	}
	heading("Pulling a public image ahead of need, if a registry is in reach")
	if err := f.show(ctx, "image", "pull", publicImage); err != nil {
		return err
	}
	var images []schemas.NodeImage
	reached := func(state schemas.ImageState) int {
		return slices.IndexFunc(images, func(i schemas.NodeImage) bool { return i.Image == publicImage && i.State == state })
	}
	_ = until(ctx, pullWait, "the pull has ended", func() bool {
		images, _ = f.centre.Images(ctx, "") // an error leaves none, and the next round asks again
		return reached(schemas.ImagePresent) >= 0 || reached(schemas.ImageFailed) >= 0
	})
	if reached(schemas.ImagePresent) < 0 {
		fmt.Println("It did not arrive, so nginx is left out.")
		return f.show(ctx, "image", "release", publicImage)
	}
	if err := f.show(ctx, "apply", "-f", "examples/nginx.yaml", "--wait"); err != nil {
		return err
	}
	return showPages(ctx, f, "nginx")
}

func showPages(ctx context.Context, f *fleet, app string) error {
	if err := f.show(ctx, "get", "tasks", app); err != nil {
		return err
	}
	tasks, err := f.centre.Tasks(ctx, client.TaskFilter{App: app})
	if err != nil {
		return err
	}
	for _, task := range tasks {
		url, page := "http://"+task.Endpoints["http"]+"/", ""
		if err := until(ctx, patience, url+" answers", func() bool { page = firstLine(ctx, url); return page != "" }); err != nil {
			return err
		}
		fmt.Printf("GET %s  ->  %s\n", url, page)
	}
	return nil
}

// firstLine is empty if the page cannot be had.
func firstLine(ctx context.Context, url string) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return ""
	}
	response, err := (&http.Client{Timeout: time.Second}).Do(request)
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	line, _ := bufio.NewReader(io.LimitReader(response.Body, 100)).ReadString('\n')
	return strings.TrimSpace(line)
}
