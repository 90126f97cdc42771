package executor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/nodenet"
	"github.com/skerry-edge/skerry/internal/nodenet/names"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// etcFolder has a folder for each task, with the files that its containers mount.
	etcFolder = "task-etc"
	// viewWait is how long one attempt to start waits for the site's network to have its task.
	viewWait = 5 * time.Second
	// withdrawWait is how long the other nodes get to hear that a task is no longer ready, before it is told to stop.
	withdrawWait = 100 * time.Millisecond
)

// A start that fails with one of these is early, and is tried again without back-off.
var (
	errNoView    = errors.New("waiting for the centre to send the site's network with this task in it")
	errUndecided = errors.New("waiting for this node's network to be set up; skerry describe node says what is amiss")
)

// admit gives the address that a task has on this node, and keeps sweep from the task until done is called.
func (n *network) admit(step converge.Start) (address netip.Addr, done func(), err error) {
	switch mode := n.mode(); {
	case mode == "" && !step.Template.HostNetwork:
		return address, nil, errUndecided
	case mode == schemas.NetworkUnable && !step.Template.HostNetwork:
		return address, nil, fmt.Errorf("this node cannot isolate it: %s", n.status.Reason)
	case mode != schemas.NetworkRouted:
		return address, func() {}, nil
	}
	note := func(at time.Time) {
		n.sweeping.Lock()
		defer n.sweeping.Unlock()
		n.started[step.Task] = at
	}
	note(time.Time{})
	return step.Address, func() { note(time.Now()) }, nil
}

// Files implements runtimes.Network.
func (n *network) Files(task runtimes.Task, hostname string) (map[string]string, error) {
	if strings.ContainsFunc(hostname, func(r rune) bool { return r <= ' ' }) {
		return nil, fmt.Errorf("its hostname, %.80q, has a space or a control character", hostname)
	}
	dir := filepath.Join(n.dir, etcFolder, task.ID)
	err, paths := os.MkdirAll(dir, 0o700), map[string]string{}
	for name, data := range map[string][]byte{
		"resolv.conf": names.ResolvConf(task.Template.Tenant),
		"hosts":       fmt.Appendf(nil, "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n%s\t%s\n", task.Address, hostname),
		"hostname":    []byte(hostname + "\n"),
	} {
		path := filepath.Join(dir, name)
		// In place, as containers that run have this very file.
		if old, _ := os.ReadFile(path); err == nil && !bytes.Equal(old, data) {
			err = cmp.Or(os.WriteFile(path, data, 0o644), os.Chmod(path, 0o644))
		}
		paths["/etc/"+name] = path
	}
	if err != nil {
		return nil, fmt.Errorf("write its files for /etc: %w", err)
	}
	return paths, nil
}

// Attach implements runtimes.Network.
func (n *network) Attach(ctx context.Context, task runtimes.Task, namespace string) error {
	if err := n.awaitView(ctx, task); err != nil {
		return err
	}
	link := nodenet.Task{ID: task.ID, Address: task.Address, ISPs: task.Template.ISPs, BandwidthBits: task.Template.BandwidthBits}
	inside := task.Inside()
	for i, span := range task.Spans() {
		if task.Publishes(i) {
			link.Ports = append(link.Ports, nodenet.Port{PortSpan: span, Inside: inside[i]})
		}
	}
	n.using.RLock()
	defer n.using.RUnlock()
	err := n.open.kernel.Attach(link, namespace)
	if taken, ok := errors.AsType[*nodenet.PortTakenError](err); ok {
		return &runtimes.PortTakenError{Port: taken.Port}
	} else if err != nil {
		return fmt.Errorf("connect its network: %w", err)
	}
	return nil
}

// awaitView returns once the firewall has the task's rules.
func (n *network) awaitView(ctx context.Context, task runtimes.Task) error {
	ctx, cancel := context.WithTimeout(ctx, viewWait)
	defer cancel()
	for {
		var enforced *view
		var news chan struct{}
		var trouble error
		if n.locked(func() { enforced, news, trouble = n.enforced, n.news, n.troubles[0] }); enforced != nil && enforced.own[task.ID] == task.Address {
			return nil
		}
		if trouble != nil {
			return fmt.Errorf("its network's rules cannot be installed: %w", trouble)
		}
		select {
		case <-news:
		case <-ctx.Done():
			n.goBackFor(task.ID, task.Address)
			return errNoView
		}
	}
}

// Detach implements runtimes.Network.
func (n *network) Detach(task string) error {
	n.using.RLock()
	defer n.using.RUnlock()
	if n.open != nil {
		if err := n.open.kernel.Detach(task); err != nil {
			return fmt.Errorf("disconnect its network: %w", err)
		}
	}
	// The name may be any that a stray's labels have.
	if (runtimes.Task{ID: task}).Check() != nil {
		return nil
	}
	return os.RemoveAll(filepath.Join(n.dir, etcFolder, task))
}

// Traffic implements runtimes.Network.
func (n *network) Traffic(task string) (in, out int64, ok bool) {
	n.using.RLock()
	defer n.using.RUnlock()
	if n.open == nil {
		return 0, 0, false
	}
	traffic, ok := n.open.kernel.Traffic(task)
	return traffic.In, traffic.Out, ok
}

// review goes over a listing that began at a time. It marks the tasks that run in another network than
// they should, as after a change of mode, and detaches those that someone else has removed.
func (n *network) review(containers []runtimes.Container, command *schemas.Command, began time.Time) {
	if mode := n.mode(); mode != schemas.NetworkRouted {
		for i, c := range containers {
			containers[i].Unlinked = mode != "" && mode != schemas.NetworkUnable && (c.Held || c.Unlinked)
		}
		return
	}
	addressed, live := map[string]bool{}, map[string]bool{}
	for _, task := range cmp.Or(command, &schemas.Command{}).Tasks {
		addressed[task.Task] = task.Address.IsValid()
	}
	for i, c := range containers {
		live[c.Task] = live[c.Task] || c.Held || c.Active()
		if addressed[c.Task] && c.Phase == runtimes.Running {
			_, _, linked := n.Traffic(c.Task)
			containers[i].Unlinked = c.Unlinked || !linked
		}
	}

	n.sweeping.Lock()
	defer n.sweeping.Unlock()
	maps.DeleteFunc(n.started, func(_ string, at time.Time) bool { return !at.IsZero() && at.Before(began) })
	n.using.RLock()
	tasks := n.open.kernel.Attached()
	n.using.RUnlock()
	folders, _ := os.ReadDir(filepath.Join(n.dir, etcFolder)) // there may be none
	for _, folder := range folders {
		tasks = append(tasks, folder.Name())
	}
	for _, task := range tasks {
		if _, starting := n.started[task]; !live[task] && !starting {
			if err := n.Detach(task); err != nil {
				n.log.Warn("cannot clear up after a task yet", "task", task, "error", err)
			}
		}
	}
}

// serve names the node's ready tasks to the site.
func (n *network) serve(addresses []netip.Addr) {
	if n.mode() != schemas.NetworkRouted {
		return
	}
	n.using.RLock()
	defer n.using.RUnlock()
	n.locked(func() {
		if n.serving != nil && slices.Equal(n.serving, addresses) {
			return
		}
		if slices.ContainsFunc(n.serving, func(old netip.Addr) bool { return !slices.Contains(addresses, old) }) {
			n.withdrawnAt = time.Now()
		}
		n.serving = append([]netip.Addr{}, addresses...)
		n.open.mesh.SetReady(addresses)
	})
}

// stillLinked stands in for a listing that fails: of the tasks that were ready, it has those whose namespace lives.
func (n *network) stillLinked(command *schemas.Command) (addresses []netip.Addr) {
	n.using.RLock()
	defer n.using.RUnlock()
	if n.open == nil || command == nil {
		return nil
	}
	for _, task := range command.Tasks {
		if _, linked := n.open.kernel.Traffic(task.Task); linked && n.open.mesh.Ready(task.Address) {
			addresses = append(addresses, task.Address)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses
}

func (n *network) awaitWithdrawal(ctx context.Context) {
	var wait time.Duration
	n.locked(func() {
		if n.peers != nil && len(n.peers.Peers) > 0 {
			wait = withdrawWait - time.Since(n.withdrawnAt)
		}
	})
	if wait > 0 {
		wake.Sleep(ctx, wait)
	}
}
