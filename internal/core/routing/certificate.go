package routing

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// ReadCertificate checks the values of a Secret. Its error quotes none of them.
func ReadCertificate(values map[string][]byte) (*Certificate, *x509.Certificate, error) {
	chain, key := values[schemas.KeyCertificate], values[schemas.KeyPrivate]
	if len(chain) == 0 || len(key) == 0 {
		return nil, nil, fmt.Errorf("it lacks %s or %s; give it the chain and the key under those names, in PEM", schemas.KeyCertificate, schemas.KeyPrivate)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		problem, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "tls: "), ":")
		return nil, nil, fmt.Errorf("%s; give it a chain as %s and that chain's key as %s, in PEM", problem, schemas.KeyCertificate, schemas.KeyPrivate)
	}
	return &Certificate{Chain: string(chain), Key: string(key)}, pair.Leaf, nil
}

// Uncovered has those of a Route's hosts that a certificate is not for.
func Uncovered(leaf *x509.Certificate, hosts []string) []string {
	return slices.DeleteFunc(slices.Clone(hosts), func(host string) bool {
		named := slices.ContainsFunc(leaf.DNSNames, func(name string) bool { return strings.EqualFold(name, host) })
		return named || host == schemas.AnyHost || !strings.HasPrefix(host, "*") && leaf.VerifyHostname(host) == nil
	})
}
