package e2e

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
)

const configMaps = "/api/v1/namespaces/default/configmaps"

// kubeAPI asks a Kubernetes API over one connection, where a kubectl for each request would cost too much.
type kubeAPI struct {
	url, token string
	web        *http.Client
}

// kubeUser has what skerry kubeconfig printed for one cluster.
type kubeUser struct {
	kubeAPI
	t                 testing.TB
	kubeconfig, cache string
}

// kubeUser is the holder of a token or, without one, the first admin. flags are for skerry kubeconfig.
func (f *fleet) kubeUser(cluster, token string, flags ...string) *kubeUser {
	f.t.Helper()
	cmd := f.command(append([]string{"kubeconfig", cluster, "-o", "json"}, flags...)...)
	cmd.Env = append(cmd.Env, "SKERRY_TOKEN="+token)
	printed := []byte(testhost.Run(f.t, cmd))
	var config struct {
		Users    []struct{ User struct{ Token string } }
		Clusters []struct {
			Cluster struct {
				Server    string
				Name      string `json:"tls-server-name"`
				Authority []byte `json:"certificate-authority-data"`
			}
		}
	}
	dir := f.t.TempDir()
	u := &kubeUser{t: f.t, kubeconfig: filepath.Join(dir, "config"), cache: dir}
	if err := json.Unmarshal(printed, &config); err != nil {
		f.t.Fatal(err)
	}
	if err := os.WriteFile(u.kubeconfig, printed, 0o600); err != nil {
		f.t.Fatal(err)
	}
	centre, roots := config.Clusters[0].Cluster, x509.NewCertPool()
	roots.AppendCertsFromPEM(centre.Authority)
	u.kubeAPI = kubeAPI{url: centre.Server, token: config.Users[0].User.Token, web: &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: centre.Name}, ForceAttemptHTTP2: true,
	}}}
	f.t.Cleanup(u.web.CloseIdleConnections)
	return u
}

func (u *kubeUser) command(args ...string) *exec.Cmd {
	cmd := exec.Command("kubectl", args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+u.kubeconfig, "KUBECACHEDIR="+u.cache, "KUBERC=off")
	return cmd
}

func (u *kubeUser) kubectl(args ...string) string {
	u.t.Helper()
	return testhost.Run(u.t, u.command(args...))
}

// awaitRight waits until a cluster's RBAC lets the user do something.
func (u *kubeUser) awaitRight(args ...string) {
	u.t.Helper()
	await.True(u.t, "the user may "+strings.Join(args, " "), func() (bool, string) {
		output, err := u.command(append([]string{"auth", "can-i"}, args...)...).CombinedOutput()
		return err == nil, string(output)
	})
}

// open returns the answer to a request that succeeds. A body is JSON, and that of a PATCH a merge patch.
func (k kubeAPI) open(ctx context.Context, method, path, body string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, k.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + k.token}, "Content-Type": {"application/json"}, "Accept-Encoding": {"identity"}}
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := k.web.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer func() { _ = response.Body.Close() }()
		text, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	}
	return response.Body, nil
}

// drain reads an answer to its end, and returns its size.
func (k kubeAPI) drain(ctx context.Context, method, path, body string) (int64, error) {
	answer, err := k.open(ctx, method, path, body)
	if err != nil {
		return 0, err
	}
	defer func() { _ = answer.Close() }()
	return io.Copy(io.Discard, answer)
}

// write sets the value in a ConfigMap.
func (k kubeAPI) write(ctx context.Context, name, value string) error {
	_, err := k.drain(ctx, http.MethodPatch, configMaps+"/"+name, fmt.Sprintf(`{"data": {"value": %q}}`, value))
	return err
}

// kubeWatch has the events of one ConfigMap, a line each.
type kubeWatch struct{ lines *bufio.Scanner }

// watch returns once the ConfigMap's present state has come. It lasts as long as ctx.
func (k kubeAPI) watch(ctx context.Context, name string) (kubeWatch, error) {
	events, err := k.open(ctx, http.MethodGet, configMaps+"?watch=1&resourceVersion=0&fieldSelector=metadata.name%3D"+name, "")
	if err != nil {
		return kubeWatch{}, err
	}
	w := kubeWatch{bufio.NewScanner(events)}
	if !w.sees("ADDED") {
		return w, fmt.Errorf("the watch of %s ended at once", name)
	}
	return w, nil
}

// sees reads on until an event has a value, or the watch ends.
func (w kubeWatch) sees(value string) bool {
	for w.lines.Scan() {
		if strings.Contains(w.lines.Text(), `"`+value+`"`) {
			return true
		}
	}
	return false
}

// writeLines writes a log of so many MiB, and tells of each MiB that has been taken.
func writeLines(out io.Writer, mib int, taken func()) {
	lines := []byte(strings.Repeat(strings.Repeat("x", 127)+"\n", 1<<20/128))
	for range mib {
		if _, err := out.Write(lines); err != nil {
			return
		}
		taken()
	}
}
