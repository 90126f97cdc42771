//go:build !linux

package anycast

import (
	"errors"
	"net/netip"
)

func hold(netip.Addr) (release func() error, err error) {
	return nil, errors.New("that needs Linux; run this gateway there, or without --anycast")
}
