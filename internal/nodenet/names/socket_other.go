//go:build !linux

package names

import (
	"errors"
	"syscall"
)

func prepare(string, string, syscall.RawConn) error { return errors.New("it needs Linux") }
