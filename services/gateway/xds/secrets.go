package xds

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	envoytls "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

var (
	errUnreadable = errors.New("its chain or key cannot be read; write both in PEM")
	mustStaple    = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 24}
)

// newSecret writes the PEM afresh, so that Envoy reads nothing that has not been checked. Its errors quote none of it.
func newSecret(name string, certificate *routing.Certificate) (*resource, error) {
	pair, err := tls.X509KeyPair([]byte(certificate.Chain), []byte(certificate.Key))
	if err != nil {
		return nil, errUnreadable
	}
	var chain []byte
	for i, der := range pair.Certificate {
		parsed, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, errUnreadable
		}
		if i == 0 {
			if err := checkLeaf(parsed); err != nil {
				return nil, err
			}
		}
		chain = append(chain, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		return nil, errUnreadable
	}
	inline := func(data []byte) *core.DataSource {
		return &core.DataSource{Specifier: &core.DataSource_InlineBytes{InlineBytes: data}}
	}
	return newResource(&envoytls.Secret{Name: name, Type: &envoytls.Secret_TlsCertificate{TlsCertificate: &envoytls.TlsCertificate{
		CertificateChain: inline(chain), PrivateKey: inline(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}}}), nil
}

// checkLeaf refuses what Envoy would.
func checkLeaf(leaf *x509.Certificate) error {
	fits := false
	switch key := leaf.PublicKey.(type) {
	case *rsa.PublicKey:
		fits = key.N.BitLen() >= 2048 && key.N.BitLen() <= 8192
	case *ecdsa.PublicKey:
		if fits = key.Curve != elliptic.P224(); leaf.KeyUsage != 0 && leaf.KeyUsage&x509.KeyUsageDigitalSignature == 0 {
			return errors.New("its key may not sign; have it issued with the usage digitalSignature")
		}
	}
	if !fits {
		return errors.New("its key is of another type or size; use RSA of 2048 to 8192 bits, or ECDSA with P-256, P-384 or P-521")
	}
	if len(leaf.DNSNames) == 0 && leaf.Subject.CommonName == "" {
		return errors.New("it names no host; have it issued for the Route's")
	}
	for _, extension := range leaf.Extensions {
		if extension.Id.Equal(mustStaple) {
			return errors.New("it requires an OCSP staple; have it issued without must-staple")
		}
	}
	return nil
}
