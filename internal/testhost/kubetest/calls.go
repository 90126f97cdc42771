package kubetest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
)

// Command is kubectl as an administrator. A --kubeconfig among the arguments makes it someone else.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	cmd := c.command("kubectl", args...)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+c.path("cache"), "KUBERC=off")
	return cmd
}

// Kubectl runs Command, which must succeed, and returns its trimmed output.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return testhost.Run(t, c.Command(args...))
}

// Apply applies YAML documents, or JSON objects one after another.
func (c *Cluster) Apply(t testing.TB, manifest string) {
	t.Helper()
	cmd := c.Command("apply", "--filename", "-")
	if !strings.HasPrefix(strings.TrimSpace(manifest), `{"`) {
		manifest = "---\n" + manifest // an older kubectl takes whatever begins with a brace for JSON
	}
	cmd.Stdin = strings.NewReader(manifest)
	testhost.Run(t, cmd)
}

// refusal is an answer of the API server other than success.
type refusal struct {
	code int
	text string
}

func (r refusal) Error() string { return r.text }

// call sends a body as JSON and decodes the answer. Either may be nil.
func (c *Cluster) call(ctx context.Context, method, path string, body, answer any) error {
	stream, err := c.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	if answer == nil {
		return nil
	}
	return json.NewDecoder(stream).Decode(answer)
}

func (c *Cluster) open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, &encoded)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.HTTP.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer func() { _ = response.Body.Close() }()
		text, _ := io.ReadAll(response.Body)
		return nil, refusal{response.StatusCode, fmt.Sprintf("%s %s: %s: %s", method, path, response.Status, text)}
	}
	return response.Body, nil
}
