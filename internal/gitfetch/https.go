package gitfetch

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxRedirects = 5
	uploadPack   = "git-upload-pack"
	refsPath     = "/info/refs"
)

// httpSession speaks Git's smart protocol.
type httpSession struct {
	*Remote
	ctx context.Context
	web *http.Client
	// base is the repository's URL, after any redirect.
	base *url.URL
	body io.Closer
}

func (r *Remote) openHTTP(ctx context.Context) (session, error) {
	if r.URL.Scheme != "https" && !r.Inside {
		return nil, errNotInside
	}
	transport := r.guard().Transport(r.URL)
	if authority := r.Secret[schemas.GitKeyCA]; authority != nil {
		if transport.TLSClientConfig.RootCAs = x509.NewCertPool(); !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(authority) {
			return nil, errors.New("the Secret's " + schemas.GitKeyCA + " holds no certificate; give one in PEM")
		}
	}
	return &httpSession{Remote: r, ctx: ctx, base: r.URL, web: &http.Client{Transport: transport, CheckRedirect: staysAtServer}, body: http.NoBody}, nil
}

// staysAtServer lets a repository be renamed, or plain HTTP lead to TLS. No redirect takes a request, or its password, to another server.
func staysAtServer(next *http.Request, via []*http.Request) error {
	from, to := via[len(via)-1].URL, next.URL
	secured := from.Scheme == "http" && to.Scheme == "https" && strings.EqualFold(from.Hostname(), to.Hostname())
	switch {
	case len(via) > maxRedirects || via[0].Method != http.MethodGet:
		return errors.New("the server keeps redirecting; put the repository's own address in spec.url")
	case !secured && (from.Scheme != to.Scheme || !strings.EqualFold(from.Host, to.Host)):
		return fmt.Errorf("the server redirects to %.100q, which is not followed; if the repository is there, change spec.url", to.Scheme+"://"+to.Host)
	}
	return nil
}

func (s *httpSession) refs() (io.Reader, error) {
	target := s.base.JoinPath(refsPath)
	target.RawQuery = "service=" + uploadPack
	body, final, err := s.do(http.MethodGet, target, nil, "advertisement")
	if err == nil {
		s.base = &url.URL{Scheme: final.Scheme, Host: final.Host, Path: strings.TrimSuffix(final.Path, refsPath), RawPath: strings.TrimSuffix(final.RawPath, refsPath)}
	}
	return body, err
}

func (s *httpSession) pack(request []byte) (io.Reader, error) {
	body, _, err := s.do(http.MethodPost, s.base.JoinPath(uploadPack), request, "result")
	return body, err
}

// do passes on nothing of an answer that is not Git's.
func (s *httpSession) do(method string, target *url.URL, body []byte, answer string) (io.Reader, *url.URL, error) {
	const media = "application/x-" + uploadPack + "-"
	request, err := http.NewRequestWithContext(s.ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("User-Agent", "git/2.0 (skerry)") // some servers tell Git from a browser by it
	if body != nil {
		request.Header.Set("Content-Type", media+"request")
		request.Header.Set("Accept", media+answer)
	}
	user, password := s.login()
	if user != "" {
		request.SetBasicAuth(user, password)
	}
	_ = s.body.Close()
	response, err := s.web.Do(request) //nolint:bodyclose // the session closes it
	if err != nil {
		return nil, nil, err
	}
	s.body = response.Body
	status := fmt.Sprintf("%s answers %d %s", s.URL.Host, response.StatusCode, http.StatusText(response.StatusCode))
	switch code := response.StatusCode; {
	case (code == http.StatusUnauthorized || code == http.StatusForbidden) && user == "":
		return nil, nil, fmt.Errorf("%s; put a username and a password or token in a Secret, and name that in spec.secretRef", status)
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return nil, nil, fmt.Errorf("%s; check the username and password in the source's Secret", status)
	case code == http.StatusNotFound:
		return nil, nil, fmt.Errorf("%s; check spec.url, and that the source may read the repository", status)
	case code != http.StatusOK:
		return nil, nil, fmt.Errorf("%s; it is asked again", status)
	case !strings.HasPrefix(response.Header.Get("Content-Type"), media+answer):
		return nil, nil, errors.New("spec.url: the answer is not in Git's smart protocol; give the address that git clone takes, at a server that runs Git")
	}
	return response.Body, response.Request.URL, nil
}

func (s *httpSession) close(err error) error {
	_ = s.body.Close()
	s.web.CloseIdleConnections()
	return err
}
