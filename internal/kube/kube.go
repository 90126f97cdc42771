// Package kube is a cluster agent's client of its own Kubernetes API.
package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/skerry-edge/skerry/internal/version"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	requestsPerSecond = 200
	maxAnswerBytes    = 64 << 20
)

// Client acts as the agent's own account.
type Client struct {
	Config  *rest.Config
	Dynamic dynamic.Interface
	HTTP    *http.Client
	// URL is the API server's.
	URL *url.URL
}

// Open reads a kubeconfig or, without one, the service account of the Pod that it runs in.
func Open(kubeconfig string) (*Client, error) {
	config, err := load(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.Burst, config.UserAgent, config.WarningHandler = requestsPerSecond, requestsPerSecond, "skerry-cluster-agent/"+version.String(), rest.NoWarnings{}
	if config.Proxy == nil { // HTTPS_PROXY is for the way to the centre
		config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	}
	c := &Client{Config: config}
	if c.URL, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, err
	}
	if c.HTTP, err = rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	c.Dynamic, err = dynamic.NewForConfigAndClient(config, c.HTTP)
	return c, err
}

func load(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("this is not a Pod of a cluster; apply what skerry cluster add prints, or give --kubeconfig")
		}
		return config, err
	}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("it names no cluster; set its current-context")
	} else if err == nil && strings.HasSuffix(config.ServerName, schemas.ClusterDomain) {
		err = errors.New("its current context is from skerry kubeconfig, and leads through the centre; give one that reaches the cluster itself")
	}
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig %s: %w", kubeconfig, err)
	}
	return config, nil
}

// Get decodes the answer to a path, which may have a query. A refusal is an *apierrors.StatusError.
func Get[T any](ctx context.Context, c *Client, path string) (answer T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL.JoinPath("/").String()+path[1:], nil)
	if err != nil {
		return answer, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := c.HTTP.Do(request)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	body := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes))
	if response.StatusCode != http.StatusOK {
		status := metav1.Status{Code: int32(response.StatusCode), Message: "GET " + path + ": " + response.Status}
		_ = body.Decode(&status) // what is no Status leaves the above
		return answer, &apierrors.StatusError{ErrStatus: status}
	}
	return answer, body.Decode(&answer)
}
