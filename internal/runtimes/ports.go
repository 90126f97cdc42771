package runtimes

import (
	"context"
	"errors"
	"net"
	"strconv"
	"syscall"

	"github.com/skerry-edge/skerry/schemas"
)

// Taken reports whether something on this machine has bound a port. It binds it for a moment to see.
func Taken(ctx context.Context, protocol schemas.Protocol, port int) bool {
	var config net.ListenConfig
	address := ":" + strconv.Itoa(port)
	if protocol == schemas.UDP {
		conn, err := config.ListenPacket(ctx, "udp", address)
		if err == nil {
			_ = conn.Close()
		}
		return errors.Is(err, syscall.EADDRINUSE)
	}
	listener, err := config.Listen(ctx, "tcp", address)
	if err == nil {
		_ = listener.Close()
	}
	return errors.Is(err, syscall.EADDRINUSE)
}

// FirstTaken finds the lowest port of a span that is Taken.
func FirstTaken(ctx context.Context, span schemas.PortSpan) (schemas.TakenPort, bool) {
	for port := span.First; port <= span.Last; port++ {
		if Taken(ctx, span.Protocol, port) {
			return schemas.TakenPort{Port: port, Protocol: span.Protocol}, true
		}
	}
	return schemas.TakenPort{}, false
}
