package webhooks

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/egress"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	postTimeout = 15 * time.Second
	// So much of an answer is read, for so long, to keep its connection.
	maxAnswerBytes = 64 << 10
	answerTimeout  = time.Second
	idleTimeout    = time.Minute
)

// endpoint is where a Webhook's events go.
type endpoint struct {
	url   *url.URL
	keys  keys
	guard egress.Guard
	// transport is used without a client, so it follows no redirect.
	transport *http.Transport
}

func open(ctx context.Context, ring *keyring.Ring, e errand) (*endpoint, error) {
	name := e.hook.Spec.SecretRef.Name
	if e.secret.Version == "" {
		return nil, fmt.Errorf("spec.secretRef: the tenant has no Secret %s; apply one with a %s", name, schemas.WebhookKey)
	}
	values, err := ring.Open(ctx, e.hook.Key.Tenant, name, e.secret)
	if err != nil {
		return nil, fmt.Errorf("the Secret %s cannot be read: %w", name, err)
	}
	to := &endpoint{guard: egress.Guard{Inside: e.hook.ByAdmin}}
	if to.keys, err = parseKeys(string(values[schemas.WebhookKey])); err != nil {
		return nil, fmt.Errorf("the Secret %s: %w", name, err)
	}
	if to.url, err = kinds.ParseWebhookURL(e.hook.Spec.URL); err != nil {
		return nil, fmt.Errorf("spec.url: %w", err)
	}
	to.transport = to.guard.Transport(to.url)
	to.transport.DisableCompression, to.transport.IdleConnTimeout, to.transport.TLSHandshakeTimeout = true, idleTimeout, postTimeout
	if authority := values[schemas.WebhookKeyCA]; authority != nil {
		if to.transport.TLSClientConfig.RootCAs = x509.NewCertPool(); !to.transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(authority) {
			return nil, fmt.Errorf("the Secret %s: its %s holds no certificate; give one in PEM", name, schemas.WebhookKeyCA)
		}
	}
	return to, nil
}

// close takes nil too.
func (to *endpoint) close() {
	if to != nil {
		to.transport.CloseIdleConnections()
	}
}

// refusal is an answer that is no success.
type refusal struct {
	message    string
	gone       bool
	retryAfter time.Duration
}

func (r *refusal) Error() string { return r.message }

// post makes one attempt. Its error has neither the URL's path, which may be a credential, nor the answer's body.
func (to *endpoint) post(ctx context.Context, id string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.url.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	now := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header = http.Header{
		"Content-Type": {"application/cloudevents+json"}, "User-Agent": {"skerry"},
		"Webhook-Id": {id}, "Webhook-Timestamp": {now}, "Webhook-Signature": {to.keys.sign(id, now, body)},
		// This is not sent. It lets net/http try again if the endpoint has just closed a kept connection.
		"Idempotency-Key": nil,
	}
	answer, err := to.transport.RoundTrip(request)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%s did not answer within %s; it is asked again", to.url.Host, postTimeout)
	} else if err != nil {
		return to.guard.Plainly(err, schemas.KindWebhook, to.url)
	}
	defer func() { _ = answer.Body.Close() }()
	defer time.AfterFunc(answerTimeout, cancel).Stop()
	if answer.StatusCode != http.StatusSwitchingProtocols { // that body is the connection itself, and outlasts ctx
		_, _ = io.CopyN(io.Discard, answer.Body, maxAnswerBytes)
	}
	return to.judge(answer)
}

func (to *endpoint) judge(answer *http.Response) error {
	code := answer.StatusCode
	said := fmt.Sprintf("%s answers %d %s", to.url.Host, code, http.StatusText(code))
	switch {
	case code/100 == 2:
		return nil
	case code == http.StatusGone:
		return &refusal{message: said + ", so nothing more is sent; to go on, change the Webhook's spec, or suspend it and undo that", gone: true}
	case code/100 == 3:
		return &refusal{message: said + ", and no redirect is followed; put the endpoint's own address in spec.url"}
	}
	failure, asked := &refusal{message: said + "; it is asked again"}, answer.Header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(asked, 10, 32); err == nil {
		failure.retryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(asked); err == nil {
		failure.retryAfter = time.Until(at)
	}
	return failure
}
