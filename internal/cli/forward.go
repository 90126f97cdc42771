package cli

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// forwarded is one local address, and the port of a task that it stands for.
type forwarded struct {
	Address string `json:"address"`
	Task    string `json:"task"`
	Port    string `json:"port"`
}

func (c *cli) portForward() *cobra.Command {
	var address string
	command := c.tenanted(c.remote(&cobra.Command{
		Use: "port-forward APP|TASK [LOCAL:]PORT|NAME...", Short: "Reach TCP ports of a task from this machine", Args: arguments(2, math.MaxInt),
		Long:    "Reach TCP ports of a task from this machine. LOCAL is PORT unless it is given. For a NAME, or if it is empty or 0, a free one is picked.",
		Example: "  skerry port-forward web 8080:80 metrics",
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		target, err := c.targetNamed(ctx, centre, args[0])
		if err != nil {
			return err
		}
		task, err := target.pick("")
		if err != nil {
			return err
		}
		// Otherwise only the first connection would find that out.
		if self, err := centre.Identity(ctx); err == nil && self.Role == schemas.RoleViewer {
			return fmt.Errorf("forbidden: this takes the role %s, and the token has the role %s", schemas.RoleDeployer, self.Role)
		}
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		f := &forwarder{cli: c, centre: centre, fail: fail}
		f.task.Store(&task.ID)
		var ports []forwarded
		for _, arg := range args[1:] {
			local, port, err := parsePorts(arg, task)
			if err != nil {
				return err
			}
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(address, local))
			if err != nil {
				return fmt.Errorf("%w; write LOCAL:%s for another local port, or :%[2]s for any", err, port)
			}
			context.AfterFunc(ctx, func() { _ = listener.Close() })
			go f.accept(ctx, listener, port)
			ports = append(ports, forwarded{Address: listener.Addr().String(), Task: task.ID, Port: port})
		}
		if err := show(c, ports, func(p *page) {
			for _, port := range ports {
				p.linef("Forwarding from %s to port %s of %s", port.Address, port.Port, port.Task)
			}
		}); err != nil {
			return err
		}
		return f.track(ctx, target)
	}))
	command.Flags().StringVar(&address, "address", "127.0.0.1", "the local address to listen on; whoever reaches it reaches the task")
	return command
}

func parsePorts(arg string, task schemas.Task) (local, port string, err error) {
	local, port, paired := strings.Cut(arg, ":")
	if !paired {
		local, port = "", arg
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if _, named := task.Endpoints[port]; !named && (err != nil || number == 0) {
		names := orDash(strings.Join(slices.Sorted(maps.Keys(task.Endpoints)), ", "))
		return "", "", fmt.Errorf("%.80q is neither a port from 1 to %d nor the name of one of the app's (%s)", port, math.MaxUint16, names)
	}
	if !paired && err == nil {
		local = port
	}
	if _, err := strconv.ParseUint(local, 10, 16); err != nil && local != "" {
		return "", "", fmt.Errorf("%.80q is not a local port from 0 to %d", local, math.MaxUint16)
	}
	return local, port, nil
}

// forwarder gives each connection a stream of its own, so that none waits for another.
type forwarder struct {
	*cli
	centre *client.Client
	task   atomic.Pointer[string]
	fail   context.CancelCauseFunc
}

func (f *forwarder) accept(ctx context.Context, listener net.Listener, port string) {
	for ctx.Err() == nil {
		conn, err := listener.(*net.TCPListener).AcceptTCP()
		if err != nil {
			wake.Sleep(ctx, lookEvery) // there may be no file left to open
			continue
		}
		go func() {
			defer func() { _ = conn.Close() }()
			err := f.centre.Forward(ctx, schemas.ForwardRequest{Task: *f.task.Load(), Port: port}, conn)
			if err == nil {
				return
			}
			_ = conn.SetLinger(0)                              // so that what was cut short does not look whole
			if _, hungUp := err.(*net.OpError); shutOut(err) { //nolint:errorlint // only the local connection's errors come bare
				f.fail(err)
			} else if !hungUp && ctx.Err() == nil {
				f.sayf("a connection to port %s failed: %v", port, err)
			}
		}()
	}
}

// track sends new connections to another of an app's tasks when theirs is no longer the best, until there can be none.
func (f *forwarder) track(ctx context.Context, t target) error {
	for wake.Sleep(ctx, lookEvery) {
		next, err := t.refreshed(ctx, f.centre)
		if shutOut(err) || statusOf(err) == http.StatusNotFound {
			return err
		}
		if err != nil {
			continue
		}
		switch task, err := next.pick(*f.task.Load()); {
		case err != nil && t.app == nil:
			return err
		case err == nil && task.ID != *f.task.Swap(&task.ID):
			f.sayf("new connections go to %s", task.ID)
		}
	}
	return context.Cause(ctx)
}
