package hub

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/crypto/acme"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

// challengeSettle is how long gateways get to take the answers before the issuer is told to ask.
const challengeSettle = 10 * time.Second

// account returns a client that is registered. Its key is derived from the centre's, so every server has the same account and none is stored.
func (h *Hub) account(ctx context.Context, issuer *schemas.CertificateIssuerSpec, web *http.Client) (*acme.Client, error) {
	seed, err := h.Authority.Derive("skerry: the ACME account at " + issuer.Directory)
	if err != nil {
		return nil, err
	}
	seed[0] &= 0x7f // so that it is less than the curve's order
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed)
	if err != nil {
		return nil, err
	}
	client, account := &acme.Client{Key: key, DirectoryURL: issuer.Directory, HTTPClient: web, UserAgent: "skerry"}, &acme.Account{}
	if issuer.Email != "" {
		account.Contact = []string{"mailto:" + issuer.Email}
	}
	if _, err := client.Register(ctx, account, acme.AcceptTOS); err != nil && !errors.Is(err, acme.ErrAccountAlreadyExists) {
		return nil, fmt.Errorf("register with the issuer: %w", err)
	}
	return client, nil
}

// fill has a certificate issued and stores it. publish puts the answers to its challenges into the config.
func (h *Hub) fill(ctx context.Context, w *wish, publish func(context.Context, []state.Challenge) error) (expires time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	if err := h.mayFill(w); err != nil {
		return expires, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{}}
	defer transport.CloseIdleConnections()
	if w.issuer.CABundle != "" {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(w.issuer.CABundle))
	}
	client, err := h.account(ctx, w.issuer, &http.Client{Transport: transport})
	if err != nil {
		return expires, err
	}
	order, err := client.AuthorizeOrder(ctx, acme.DomainIDs(w.hosts...))
	if err != nil {
		return expires, fmt.Errorf("place the order: %w", err)
	}
	if err := h.prove(ctx, client, order, publish); err != nil {
		return expires, err
	}
	values, leaf, err := finalize(ctx, client, order, w.hosts)
	if err != nil {
		return expires, fmt.Errorf("fetch the certificate: %w", err)
	}
	secret := schemas.Manifest{APIVersion: schemas.APIVersion, Kind: schemas.KindSecret, Metadata: schemas.Metadata{
		Namespace: w.tenant, Name: w.secret, Annotations: map[string]string{schemas.AnnotationIssuer: w.issuerName},
	}}
	secret.Spec, _ = json.Marshal(schemas.SecretSpec{Type: schemas.SecretTLS, StringData: values}) // strings always encode
	if secret, err = kinds.Admit(secret); err == nil {
		err = h.centre.StoreSecret(ctx, intent.Issuing, secret)
	}
	if err != nil {
		return expires, fmt.Errorf("store the certificate: %w", err)
	}
	return leaf.NotAfter, nil
}

// mayFill keeps a mistaken secretName from costing a tenant some other secret.
func (h *Hub) mayFill(w *wish) (err error) {
	h.View.Read(func(s *state.State) {
		if object := s.Objects[state.ObjectKey{Kind: schemas.KindSecret, Tenant: w.tenant, Name: w.secret}]; object != nil {
			if keys := state.SealedIn(object.Manifest).Keys; len(keys) > 0 && !slices.Contains(keys, schemas.KeyCertificate) {
				err = errors.New("that Secret holds something other than a certificate; give the Route another secretName")
			}
		}
	})
	return err
}

// prove answers by HTTP or, for a wildcard, which cannot be proved so, by DNS.
func (h *Hub) prove(ctx context.Context, client *acme.Client, order *acme.Order, publish func(context.Context, []state.Challenge) error) error {
	var answers []state.Challenge
	pending := map[string]*acme.Challenge{}
	for _, url := range order.AuthzURLs {
		authorization, err := client.GetAuthorization(ctx, url)
		if err != nil {
			return fmt.Errorf("fetch a challenge: %w", err)
		}
		if authorization.Status == acme.StatusValid {
			continue
		}
		answer, kind, respond := state.Challenge{Host: authorization.Identifier.Value}, "http-01", client.HTTP01ChallengeResponse
		if authorization.Wildcard {
			kind, respond = "dns-01", client.DNS01ChallengeRecord
		}
		at := slices.IndexFunc(authorization.Challenges, func(c *acme.Challenge) bool { return c.Type == kind })
		if at < 0 {
			return fmt.Errorf("the issuer offers no %s challenge for %s", kind, answer.Host)
		}
		if pending[url] = authorization.Challenges[at]; !authorization.Wildcard {
			answer.Token = pending[url].Token
		}
		if answer.Value, err = respond(pending[url].Token); err != nil {
			return err
		}
		answers = append(answers, answer)
	}
	if len(answers) == 0 {
		return nil
	}
	if err := publish(ctx, answers); err != nil {
		return err
	}
	settling, cancel := context.WithTimeout(ctx, challengeSettle)
	h.Settle(settling)
	cancel()
	for _, challenge := range pending {
		if _, err := client.Accept(ctx, challenge); err != nil {
			return fmt.Errorf("answer a challenge: %w", err)
		}
	}
	for url := range pending {
		if _, err := client.WaitAuthorization(ctx, url); err != nil {
			return fmt.Errorf("%w; the host must lead to a gateway's port 80 or, for a wildcard, be delegated to the gateways' DNS", err)
		}
	}
	return nil
}

// finalize returns the values of a Secret, with a new key.
func finalize(ctx context.Context, client *acme.Client, order *acme.Order, hosts []string) (map[string]string, *x509.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: hosts}, key)
	if err == nil {
		_, err = client.WaitOrder(ctx, order.URI)
	}
	if err != nil {
		return nil, nil, err
	}
	chain, _, err := client.CreateOrderCert(ctx, order.FinalizeURL, request, true)
	if err != nil {
		// A server need not say again where the order is, which the library needs if that is not done at once.
		if done, waitErr := client.WaitOrder(ctx, order.URI); waitErr == nil && done.CertURL != "" {
			chain, err = client.FetchCert(ctx, done.CertURL, true)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	private, _ := x509.MarshalPKCS8PrivateKey(key) // the curve is one that it knows
	values := map[string]string{schemas.KeyPrivate: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))}
	for _, der := range chain {
		values[schemas.KeyCertificate] += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	pair, err := tls.X509KeyPair([]byte(values[schemas.KeyCertificate]), []byte(values[schemas.KeyPrivate]))
	return values, pair.Leaf, err
}
