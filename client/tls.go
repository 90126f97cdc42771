package client

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
)

// ErrWrongCentre says that a server is not the centre that a pin names.
var ErrWrongCentre = errors.New("the server's certificate is not from the centre that issued this token; check the address, and any proxy that opens TLS")

// Pin is the SHA-256 hash of a certificate authority's public key.
func Pin(authority *x509.Certificate) string {
	sum := sha256.Sum256(authority.RawSubjectPublicKeyInfo)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// PinnedTLS trusts only servers certified by the authority with the given Pin.
// That authority certifies nothing but its own centre, so neither the name dialled
// nor the time is checked: a centre may sit behind NAT, and a node may have no clock.
func PinnedTLS(pin string) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		InsecureSkipVerify: true, // VerifyConnection takes its place
		VerifyConnection: func(connection tls.ConnectionState) error {
			chain := connection.PeerCertificates
			if len(chain) < 2 || Pin(chain[len(chain)-1]) != pin {
				return ErrWrongCentre
			}
			roots := x509.NewCertPool()
			roots.AddCert(chain[len(chain)-1])
			if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, CurrentTime: chain[0].NotBefore}); err != nil {
				return fmt.Errorf("%w: %w", ErrWrongCentre, err)
			}
			return nil
		},
	}
}
