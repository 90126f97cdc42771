//go:build !linux

package mesh

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"syscall"
)

// Open fails here, so nothing below but removeRoutes is ever reached.

var errSystem = errors.New("routing between nodes needs Linux")

type kernel struct{}

func openKernel(string, bool) (*kernel, error) { return nil, errSystem }

func (*kernel) adopt(netip.Prefix) bool { return false }

func (*kernel) doubt() {}

func (*kernel) install(map[netip.Prefix]netip.Addr) (map[netip.Addr]string, error) {
	return nil, errSystem
}

func removeRoutes(string) error { return nil }

func watchRoutes(context.Context, func(), *slog.Logger) {}

func halfOpen(netip.Addr, string) func(_, _ string, conn syscall.RawConn) error { return nil }
