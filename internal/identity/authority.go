package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/atomicfile"
)

const validYears = 100

// Authority signs the centre's certificates. Every token pins it.
type Authority struct {
	pair tls.Certificate
	// PEM has the certificate and its private key.
	PEM []byte
}

// KeyFile is the authority's, in a data folder.
const KeyFile = "ca.key"

// ParseAuthority reads an Authority's PEM.
func ParseAuthority(data []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(data, data)
	return &Authority{pair: pair, PEM: data}, err
}

// OpenAuthority reads the authority in dir, or makes one. Its certificate is
// also written alone, as ca.crt, for programs such as curl.
func OpenAuthority(dir string) (*Authority, error) {
	path := filepath.Join(dir, KeyFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if data, err = newAuthority(); err == nil {
			err = atomicfile.Write(path, data)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open the certificate authority: %w", err)
	}
	a, err := ParseAuthority(data)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w; restore it from a backup, as every token and agent relies on it", path, err)
	}
	return a, atomicfile.Write(filepath.Join(dir, "ca.crt"), a.Certificate())
}

// Certificate is the authority's, in PEM.
func (a *Authority) Certificate() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.pair.Leaf.Raw})
}

// TransientAuthority is one that lives in memory only, for a process that serves no tokens.
func TransientAuthority() (*Authority, error) {
	data, err := newAuthority()
	if err != nil {
		return nil, fmt.Errorf("make a certificate authority: %w", err)
	}
	return ParseAuthority(data)
}

func newAuthority() ([]byte, error) {
	template := newTemplate("Skerry certificate authority")
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), nil
}

func newTemplate(name string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: now.AddDate(0, 0, -1), NotAfter: now.AddDate(validYears, 0, 0)}
}

// Pin identifies the authority in a token.
func (a *Authority) Pin() string { return client.Pin(a.pair.Leaf) }

// Derive returns a key of 32 bytes for one purpose, which only a holder of the authority's own can make.
func (a *Authority) Derive(purpose string) ([]byte, error) {
	private, err := x509.MarshalPKCS8PrivateKey(a.pair.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("read the authority's key: %w", err)
	}
	return hkdf.Key(sha256.New, private, nil, purpose, sha256.Size)
}

// ServerCertificate makes a key and a certificate for the given names and addresses. They live in memory only.
func (a *Authority) ServerCertificate(hosts []string) (tls.Certificate, error) {
	template := newTemplate("Skerry centre")
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("make the server's key: %w", err)
	}
	leaf, err := x509.CreateCertificate(rand.Reader, template, a.pair.Leaf, key.Public(), a.pair.PrivateKey)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("sign the server's certificate: %w", err)
	}
	return tls.Certificate{Certificate: [][]byte{leaf, a.pair.Leaf.Raw}, PrivateKey: key}, nil
}
