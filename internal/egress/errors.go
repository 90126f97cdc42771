package egress

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"syscall"
)

// Plainly words the error of a connection to the spec.url of some kind of manifest, without the URL's path, and without the
// ports, resolvers and times that differ from one try to the next. To one who is not inside, a name with a private address is like one with none.
func (g Guard) Plainly(err error, kind string, to *url.URL) error {
	_, unresolved := errors.AsType[*net.DNSError](err)
	failed, _ := errors.AsType[*net.OpError](err)
	unverified, _ := errors.AsType[*tls.CertificateVerificationError](err)
	switch refused := errors.Is(err, ErrRefused); {
	case failed != nil && failed.Op == "proxyconnect":
		return errors.New("the centre cannot reach its proxy; have an operator check HTTPS_PROXY")
	case (refused || unresolved) && !g.Inside:
		return fmt.Errorf("spec.url: %s has no public address; check the name, or for a private one have an admin apply the %s", to.Hostname(), kind)
	case refused:
		return fmt.Errorf("spec.url: %s has a link-local or other special address, which no %s may use; name another", to.Hostname(), kind)
	case unresolved:
		return fmt.Errorf("spec.url: the centre cannot find the address of %s; check the name", to.Hostname())
	case unverified != nil:
		cause, _, _ := strings.Cut(strings.TrimPrefix(unverified.Err.Error(), "x509: "), ": current time")
		return fmt.Errorf("%s is not trusted: %s; for an authority of your own, put its certificate in the %s's Secret as ca.crt", to.Host, cause, kind)
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return fmt.Errorf("%s broke off its answer; it is asked again", to.Host)
	case failed != nil:
		return fmt.Errorf("cannot reach %s: %w; it is asked again", to.Host, failed.Err)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}
