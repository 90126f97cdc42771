package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const connectTimeout = 10 * time.Second

// Config says where a centre is, and how to be known to it.
type Config struct {
	// Server is a URL. Plain http is allowed on loopback only.
	Server string `json:"server" yaml:"server"`
	// Others are the centre's further servers, which are tried when one does not answer.
	Others []string `json:"others,omitempty" yaml:"others,omitempty"`
	Token  string   `json:"token" yaml:"token"`
	// Pin identifies the centre's own certificate authority. Without one, the system's authorities are trusted.
	Pin string `json:"pin,omitempty" yaml:"pin,omitempty"`
}

// Client is safe for concurrent use.
type Client struct {
	config Config
	web    *http.Client
	// servers has Server first, and working the index of the one that last answered.
	servers []string
	working atomic.Int32
}

// ErrUnreachable marks the error of a request that got no answer.
var ErrUnreachable = errors.New("cannot reach the centre")

// New checks a configuration. It does not connect.
func New(config Config) (*Client, error) {
	config.Token = strings.TrimSpace(config.Token)
	var servers []string
	for _, address := range append([]string{config.Server}, config.Others...) {
		address = strings.TrimRight(address, "/")
		server, err := url.Parse(address)
		if err != nil || server.Host == "" || server.Scheme != "https" && server.Scheme != "http" {
			return nil, fmt.Errorf("%.200q is not a centre's address; write https://HOST:PORT", address)
		}
		if host := server.Hostname(); server.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
			return nil, fmt.Errorf("%s would send the token unencrypted; use https", address)
		}
		servers = append(servers, address)
	}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 16,
	}
	if config.Pin != "" {
		transport.TLSClientConfig = PinnedTLS(config.Pin)
	}
	return &Client{config: config, servers: servers, web: &http.Client{Transport: transport}}, nil
}

// Close drops the connections that are idle.
func (c *Client) Close() { c.web.CloseIdleConnections() }

// request is one call of the API.
type request struct {
	method string
	// path has the segments under /api/v1.
	path []string
	// query has names and values in turn. Empty values are left out.
	query []string
	body  []byte
	// upload takes the place of body, and outside is a route that is not under /api/v1.
	upload  io.Reader
	outside string
	// key is its idempotency key, if any. once is set if making it twice would do something else, and no key can help.
	key  string
	once bool
}

func bare(method string, path ...string) request { return request{method: method, path: path} }

func get(path ...string) request { return bare(http.MethodGet, path...) }

func send[T any](method string, body T, path ...string) request {
	encoded, _ := json.Marshal(body) // the API's types always encode
	return request{method: method, path: path, body: encoded}
}

func (r request) with(query ...string) request {
	r.query = query
	return r
}

func flag(set bool) string {
	if set {
		return "true"
	}
	return ""
}

func (r request) target() (string, error) {
	target := cmp.Or(r.outside, "/api/v1")
	for _, segment := range r.path {
		if strings.Trim(segment, ".") == "" {
			return "", fmt.Errorf("%q is not a name", segment)
		}
		target += "/" + url.PathEscape(segment)
	}
	query := url.Values{}
	for i := 0; i < len(r.query); i += 2 {
		if r.query[i+1] != "" {
			query.Add(r.query[i], r.query[i+1])
		}
	}
	return strings.TrimSuffix(target+"?"+query.Encode(), "?"), nil
}

func call[T any](ctx context.Context, c *Client, r request) (result T, err error) {
	body, err := c.open(ctx, r)
	if err != nil {
		return result, err
	}
	defer func() { _ = body.Close() }()
	data, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(data, &result)
	}
	if err != nil {
		return result, fmt.Errorf("read the centre's answer: %w", err)
	}
	return result, nil
}

// Post calls one of the routes that take no token, as agents and servers do to join.
func Post[Answer, Request any](ctx context.Context, web *http.Client, url string, request Request) (answer Answer, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	call.Header.Set("Content-Type", "application/json")
	call.Close = true
	response, err := web.Do(call)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return answer, ReadProblem(response)
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxProblemBytes)).Decode(&answer)
	return answer, err
}
