package mesh

import (
	"errors"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// halfOpen has a socket hold back the last step of the handshake and close with a reset,
// so that the peer's speaker never sees the connection.
func halfOpen(to netip.Addr, password string) func(_, _ string, conn syscall.RawConn) error {
	return func(_, _ string, conn syscall.RawConn) error {
		var failure error
		err := conn.Control(func(handle uintptr) {
			fd := int(handle)
			failure = errors.Join(
				unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0),
				unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}))
			if failure == nil && password != "" {
				signature := unix.TCPMD5Sig{Addr: unix.SockaddrStorage{Family: unix.AF_INET}, Keylen: uint16(len(password))}
				copy(signature.Addr.Data[2:], to.AsSlice()) // after the port
				copy(signature.Key[:], password)
				failure = unix.SetsockoptTCPMD5Sig(fd, unix.IPPROTO_TCP, unix.TCP_MD5SIG, &signature)
			}
		})
		return errors.Join(err, failure)
	}
}

// checkSigning matters because GoBGP, if it cannot give its listener a password, goes on without.
func checkSigning() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	return unix.SetsockoptTCPMD5Sig(fd, unix.IPPROTO_TCP, unix.TCP_MD5SIG, &unix.TCPMD5Sig{Addr: unix.SockaddrStorage{Family: unix.AF_INET}, Keylen: 1})
}
