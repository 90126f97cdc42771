package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// Dial implements runtimes.Inspector. An agent that may not enter the container's
// network cannot reach what listens on its loopback alone.
func (r *Runtime) Dial(ctx context.Context, id string, port int) (net.Conn, error) {
	return r.connect(ctx, id, port, true)
}

// DialAddress implements runtimes.Networked.
func (r *Runtime) DialAddress(ctx context.Context, id string, port int) (net.Conn, error) {
	return r.connect(ctx, id, port, false)
}

func (r *Runtime) connect(ctx context.Context, id string, port int, loopback bool) (net.Conn, error) {
	details, err := r.running(ctx, id)
	if err == nil && details.HostConfig.NetworkMode.IsContainer() && details.Config.Labels[LabelAddress] == "" {
		details, err = r.running(ctx, details.HostConfig.NetworkMode.ConnectedContainer())
	}
	if err != nil {
		return nil, err
	}
	conn, err := r.dial(ctx, details, nat.Port(strconv.Itoa(port)+"/tcp"), loopback)
	if err != nil {
		return nil, fmt.Errorf("connect to port %d: %w", port, err)
	}
	return conn, nil
}

func (r *Runtime) dial(ctx context.Context, details *container.InspectResponse, port nat.Port, loopback bool) (conn net.Conn, err error) {
	if details.HostConfig.NetworkMode.IsHost() {
		if _, declared := details.Config.ExposedPorts[port]; !declared {
			return nil, runtimes.ErrNotItsPort
		}
		return dialAny(ctx, port.Port(), r.engineHost())
	}
	var address, gateway string
	for _, network := range details.NetworkSettings.Networks {
		address, gateway = network.IPAddress, network.Gateway
	}
	namespace, own := details.NetworkSettings.SandboxKey, details.Config.Labels[LabelAddress]
	if own != "" {
		namespace, address = namespaceOf(details), own
	}
	hosts := []string{address}
	if loopback {
		hosts = []string{"127.0.0.1", address, "::1"}
	}
	if hosts[0] != "" && inNetwork(namespace, func() { conn, err = dialAny(ctx, port.Port(), hosts...) }) {
		return conn, err
	}
	// The address comes before a published port, where the engine's proxy answers even if the container does not.
	if own != "" || address != "" && r.engineHost() == "127.0.0.1" && isLocal(gateway) {
		return dialAny(ctx, port.Port(), address)
	}
	if bindings := details.NetworkSettings.Ports[port]; len(bindings) > 0 {
		published := bindings[0]
		if ip := net.ParseIP(published.HostIP); ip == nil || ip.IsUnspecified() {
			published.HostIP = r.engineHost()
		}
		return dialAny(ctx, published.HostPort, published.HostIP)
	}
	return nil, errors.New("this node's agent has no way into the container's network; list the port in the app's ports")
}

// engineHost is the machine on which the engine publishes ports.
func (r *Runtime) engineHost() string {
	if engine, err := url.Parse(r.engine.DaemonHost()); err == nil && engine.Scheme == "tcp" {
		return engine.Hostname()
	}
	return "127.0.0.1"
}

func isLocal(address string) bool {
	own, _ := net.InterfaceAddrs() // with none known, nothing is local
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.String() == address
	})
}

// dialAny tries the hosts in turn, and fails as the first did. For an address, it makes the socket on the calling goroutine.
func dialAny(ctx context.Context, port string, hosts ...string) (net.Conn, error) {
	var first error
	for _, host := range slices.DeleteFunc(hosts, func(host string) bool { return host == "" }) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, port))
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}
