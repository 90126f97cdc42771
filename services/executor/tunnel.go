package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// tunnelBytes is the buffer for each direction of a connection, and maxDatagram for UDP.
	tunnelBytes = 16 << 10
	maxDatagram = 1<<16 - 1
)

// serveTunnel connects gateways to the node's tasks, until the centre has no more use for that. The centre bounds how many.
func (a *Agent) serveTunnel(ctx context.Context, conn net.Conn) {
	if relay.Answer(conn, nil) != nil {
		return
	}
	session := relay.Mux(conn, false, relay.TunnelPingEvery)
	defer func() { _ = session.Close() }()
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return
		}
		go func() {
			defer relay.Abort(stream)
			target, err := relay.Receive[relay.Target](stream, relay.MaxRequestBytes)
			if err == nil {
				err = a.carry(ctx, stream, target)
			}
			if err != nil {
				_ = relay.Send(stream, relay.Verdict{Error: message(err)})
			}
		}()
	}
}

// carry returns an error only if it has sent no verdict.
func (a *Agent) carry(ctx context.Context, stream *yamux.Stream, target relay.Target) error {
	dial, size := a.dialTask, tunnelBytes
	if target.UDP {
		dial, size = a.dialTaskUDP, maxDatagram
	}
	dialing, cancel := context.WithTimeout(ctx, connectTimeout)
	task, err := dial(dialing, target)
	if cancel(); err != nil {
		return err
	}
	defer func() { _ = task.Close() }()
	_ = relay.Send(stream, relay.Verdict{UDP: target.UDP}) // if that failed, so does what follows
	gateway := relay.NewConn(stream, target.UDP)
	go func() {
		if pass(gateway, task, size) != nil {
			_ = gateway.Close()
		}
	}()
	// If the task reads no more, its answer still counts.
	_ = pass(task, gateway, size)
	gateway.AwaitClose()
	return nil
}

// pass copies read by read, and then passes the end on.
func pass(to, from net.Conn, size int) error {
	for buffer := make([]byte, size); ; {
		n, err := from.Read(buffer)
		if err == nil || n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if half, ok := to.(interface{ CloseWrite() error }); ok && errors.Is(err, io.EOF) {
			return half.CloseWrite()
		} else if err != nil {
			return err
		}
	}
}

func (a *Agent) dialTask(ctx context.Context, target relay.Target) (net.Conn, error) {
	id, err := a.containerOf(ctx, target.Task, "")
	if err != nil {
		return nil, err
	}
	port, err := a.portOf(target.Task, strconv.Itoa(target.Port))
	if err != nil {
		return nil, err
	}
	if networked, ok := a.runtime.(runtimes.Networked); ok {
		return networked.DialAddress(ctx, id, port)
	}
	return a.runtime.Dial(ctx, id, port)
}

// dialTaskUDP goes to the task's own address or, without one, to the host port that leads there.
func (a *Agent) dialTaskUDP(ctx context.Context, target relay.Target) (net.Conn, error) {
	assignment, template := a.assigned(target.Task)
	if template == nil {
		return nil, fmt.Errorf("the task %s is being stopped", target.Task)
	}
	dialer := net.Dialer{Timeout: time.Second}
	if assignment.Address.IsValid() && a.network.mode() == schemas.NetworkRouted {
		return dialer.DialContext(ctx, "udp", netip.AddrPortFrom(assignment.Address, uint16(target.Port)).String())
	}
	for i, port := range template.Ports {
		if offset := target.Port - cmp.Or(port.ContainerPort, assignment.HostPorts[i]); port.Protocol == schemas.UDP && offset >= 0 && offset < port.Size() {
			return dialer.DialContext(ctx, "udp", net.JoinHostPort(cmp.Or(port.HostIP, "127.0.0.1"), strconv.Itoa(assignment.HostPorts[i]+offset)))
		}
	}
	return nil, fmt.Errorf("the task %s declares no UDP port %d", target.Task, target.Port)
}
