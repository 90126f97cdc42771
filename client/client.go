// Package client talks to a Skerry centre's HTTP API, and reads its event feed.
//
// An error that the centre answered with is a *schemas.Problem.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const connectTimeout = 10 * time.Second

// Config says where a centre is, and how to be known to it.
type Config struct {
	// Server is a URL. Plain http is allowed on loopback only.
	Server string `json:"server" yaml:"server"`
	Token  string `json:"token" yaml:"token"`
	// Pin identifies the centre's own certificate authority. Without one, the system's authorities are trusted.
	Pin string `json:"pin,omitempty" yaml:"pin,omitempty"`
}

// Client is safe for concurrent use.
type Client struct {
	config Config
	web    *http.Client
}

// ErrUnreachable marks the error of a request that got no answer.
var ErrUnreachable = errors.New("cannot reach the centre")

// New checks a configuration. It does not connect.
func New(config Config) (*Client, error) {
	config.Server, config.Token = strings.TrimRight(config.Server, "/"), strings.TrimSpace(config.Token)
	server, err := url.Parse(config.Server)
	if err != nil || server.Host == "" || server.Scheme != "https" && server.Scheme != "http" {
		return nil, fmt.Errorf("%.200q is not a centre's address; write https://HOST:PORT", config.Server)
	}
	if host := server.Hostname(); server.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("%s would send the token unencrypted; use https", config.Server)
	}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 16,
	}
	if config.Pin != "" {
		transport.TLSClientConfig = PinnedTLS(config.Pin)
	}
	return &Client{config: config, web: &http.Client{Transport: transport}}, nil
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
}

func get(path ...string) request { return request{method: http.MethodGet, path: path} }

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

func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	address := c.config.Server + "/api/v1"
	for _, segment := range r.path {
		if strings.Trim(segment, ".") == "" {
			return nil, fmt.Errorf("%q is not a name", segment)
		}
		address += "/" + url.PathEscape(segment)
	}
	query := url.Values{}
	for i := 0; i < len(r.query); i += 2 {
		if r.query[i+1] != "" {
			query.Set(r.query[i], r.query[i+1])
		}
	}
	call, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	call.URL.RawQuery = query.Encode()
	call.Header.Set("Authorization", "Bearer "+c.config.Token)
	call.Header.Set("Content-Type", "application/json")
	response, err := c.web.Do(call)
	if err != nil {
		return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, c.config.Server, errors.Unwrap(err))
	}
	if response.StatusCode != http.StatusOK {
		defer func() { _ = response.Body.Close() }()
		return nil, ReadProblem(response)
	}
	return response.Body, nil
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
