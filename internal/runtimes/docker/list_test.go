package docker

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/docker/docker/client"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/schemas"
)

// tap stands between a Runtime and its engine.
type tap struct {
	http.Transport
	inspections atomic.Int32
	// losesStarts drops the answer to each start.
	losesStarts bool
}

func (t *tap) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.Contains(request.URL.Path, "/containers/") && strings.HasSuffix(request.URL.Path, "/json") && !strings.HasSuffix(request.URL.Path, "/containers/json") {
		t.inspections.Add(1)
	}
	response, err := t.Transport.RoundTrip(request)
	if err == nil && t.losesStarts && strings.HasSuffix(request.URL.Path, "/start") {
		return nil, errors.Join(errors.New("the answer is lost"), response.Body.Close())
	}
	return response, err
}

func TestListingAndStarting(t *testing.T) {
	host, line := testhost.NewHost(t), &tap{}
	line.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(host.Socket, "unix://"))
	}
	engine, err := client.NewClientWithOpts(client.WithHost(host.Socket), client.WithHTTPClient(&http.Client{Transport: line}), client.WithAPIVersionNegotiation())
	if err != nil {
		t.Fatal(err)
	}
	r := &Runtime{engine: engine, owner: owner}
	only := func(t *testing.T) runtimes.Container {
		t.Helper()
		list, err := r.List(t.Context())
		if err != nil || len(list) != 1 {
			t.Fatalf("List() = %+v, %v", list, err)
		}
		return list[0]
	}
	start := func(t *testing.T, task runtimes.Task) string {
		t.Helper()
		id, err := r.Start(t.Context(), task)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { host.Docker("rm", "-f", id) })
		return id
	}

	t.Run("an image's labels do not disown its container", func(t *testing.T) {
		const image = "local/labelled:1"
		host.Import(image, nil, "LABEL skerry.part=x skerry.role=loader")
		task := runtimes.Task{ID: "web", Template: schemas.Template{Image: image, Command: []string{"sleep", "600"}}}
		id := start(t, task)
		if labels := host.Docker("inspect", "--format", `{{index .Config.Labels "skerry.part"}}{{index .Config.Labels "skerry.role"}}`, id); labels != "" || only(t).Foreign {
			t.Errorf("it has the labels %q, and is listed as %+v", labels, only(t))
		}
		host.Docker("rm", "-f", id)
		older := host.Docker("run", "-d", "--name", "skerry-web", "-l", "skerry.fleet=f", "-l", "skerry.node=a", "-l", "skerry.task=web", image, "sleep", "600")
		if id, c := start(t, task), only(t); id != older || c.ID != older || c.Foreign || c.Phase != runtimes.Running {
			t.Errorf("an older agent's container is listed as %+v, and Start gives %s", c, id)
		}
	})
	t.Run("each exit is inspected once", func(t *testing.T) {
		task := scripted("echo >>/n; exit $(wc -l </n)", schemas.Setup{})
		id := start(t, task)
		for i, again := range []func(){func() {}, func() { start(t, task) }, func() { host.Docker("start", id) }} {
			again()
			host.Docker("wait", id)
			r.awaitListed(t.Context(), id)
			line.inspections.Store(0)
			if first, second := only(t), only(t); first.ExitCode != i+1 || second.ExitCode != i+1 || line.inspections.Load() != 1 {
				t.Errorf("run %d is listed as %+v and %+v, with %d inspections", i+1, first, second, line.inspections.Load())
			}
		}
	})
	t.Run("a start that fails says whether it may have had its effect", func(t *testing.T) {
		task := scripted("", schemas.Setup{})
		task.Template.Command = []string{"/absent"}
		if _, err := r.Start(t.Context(), task); err == nil || errors.As(err, &runtimes.UnsureError{}) {
			t.Errorf("with no such program, Start() = %#v", err)
		}
		line.losesStarts = true
		if _, err := r.Start(t.Context(), scripted("", schemas.Setup{})); !errors.As(err, &runtimes.UnsureError{}) {
			t.Errorf("with its answer lost, Start() = %#v", err)
		}
	})
}
