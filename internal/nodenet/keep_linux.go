package nodenet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	// The table is looked at as soon as nftables changes, but no oftener than this.
	tablePause = 5 * time.Millisecond
	// The rest can wait, and costs more.
	restPause  = 200 * time.Millisecond
	retryPause = time.Second
	// Legacy iptables tells of no changes.
	patrolPause = 30 * time.Second
)

// Keep writes only what it finds wrong, so the nodes of a machine do not wake each other for ever.
func (n *network) Keep(ctx context.Context, trouble func(error)) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	routing := wake.New()
	if err := errors.Join(
		watch(ctx, &watchers, n.wake, unix.NETLINK_NETFILTER, unix.NFNLGRP_NFTABLES),
		watch(ctx, &watchers, routing, unix.NETLINK_ROUTE,
			unix.RTNLGRP_LINK, unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV4_NETCONF),
	); err != nil {
		n.Log.Warn("changes to the firewall are noticed only now and then", "every", patrolPause, "error", err)
	}

	rest := time.NewTimer(0)
	defer rest.Stop()
	soon, failing := true, false
	var tableErr, restErr error
	hurry := func() {
		if !soon {
			soon = true
			rest.Reset(restPause)
		}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-routing:
			hurry()
		case <-n.wake:
			began := time.Now()
			tableErr = n.keepTable()
			hurry()
			// A program that undoes every repair gets no more than half of a core.
			time.Sleep(max(tablePause, time.Since(began)))
		case <-rest.C:
			restErr, tableErr = n.keepRest(), n.keepTable()
			if soon = false; tableErr != nil || restErr != nil {
				rest.Reset(retryPause)
			} else {
				rest.Reset(patrolPause)
			}
		}
		if err := errors.Join(tableErr, restErr); (err != nil) != failing {
			failing = err != nil
			trouble(err)
		}
	}
}

func (n *network) keepTable() error {
	n.work.Lock()
	defer n.work.Unlock()
	var err error
	if n.wanted != nil {
		if err = n.enforce(*n.wanted); err == nil {
			n.wanted = nil
		}
	}
	if n.written != nil {
		err = errors.Join(err, n.verify())
	}
	return errors.Join(err, n.sweep())
}

func (n *network) keepRest() error {
	n.work.Lock()
	if n.written == nil {
		n.work.Unlock()
		return nil
	}
	err := errors.Join(n.findBridges(), n.keepRoutes())
	if len(n.Lines) > 0 || len(n.unmetSysctls()) > 0 {
		err = errors.Join(err, n.prepareMachine())
	}
	n.work.Unlock()
	return errors.Join(err, exempt(n.owner, true))
}

// keepRoutes restores the routes to tasks and those of lines.
func (n *network) keepRoutes() error {
	var routes []netlink.Route
	var err error
	for range readAttempts {
		routes, err = routesWhere(func(r netlink.Route) bool { return r.Protocol == routeProtocol && r.Table == unix.RT_TABLE_MAIN })
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	if err != nil {
		return err
	}
	routed := map[string]bool{}
	for _, route := range routes {
		routed[route.Dst.String()] = true
	}
	for _, task := range linked(n.tasks) {
		if routed[single(task.Address).String()] {
			continue
		}
		if host := n.linkOf(task); host != nil {
			failed := raise(host)
			if failed == nil {
				failed = netlink.RouteReplace(routeTo(task, host))
			}
			if failed != nil && n.linkOf(task) != nil {
				err = errors.Join(err, fmt.Errorf("restore the route to %s: %w", task.Address, failed))
			}
		}
	}
	for _, line := range n.Lines {
		if line.Device != "" {
			err = errors.Join(err, n.keepLine(line))
		}
	}
	return err
}

// watch signals whenever the kernel tells one of the groups anything, until ctx ends.
func watch(ctx context.Context, watchers *sync.WaitGroup, changed wake.Signal, protocol int, groups ...uint32) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return err
	}
	socket := os.NewFile(uintptr(fd), "netlink")
	address := &unix.SockaddrNetlink{Family: unix.AF_NETLINK}
	for _, group := range groups {
		address.Groups |= 1 << (group - 1)
	}
	if err := unix.Bind(fd, address); err != nil {
		return errors.Join(err, socket.Close())
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	watchers.Go(func() {
		// What it says does not matter, nor that some of it was lost.
		for buffer := make([]byte, 1); ctx.Err() == nil; changed.Send() {
			if _, err := socket.Read(buffer); err != nil && !errors.Is(err, unix.ENOBUFS) {
				time.Sleep(tablePause)
			}
		}
	})
	return nil
}
