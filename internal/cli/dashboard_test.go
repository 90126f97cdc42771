package cli_test

import (
	"bufio"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/settings"
)

func TestDashboardGivesALinkThatSignsIn(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	skerry := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "skerry", append([]string{"dashboard"}, args...)...)
		cmd.Env = append(os.Environ(), "SKERRY_CONFIG="+filepath.Join(c.Config.DataDir, settings.FileName))
		return cmd
	}
	direct := "http://" + c.Config.Listen + "/#token=" + c.Server.Admin.Token
	if output, err := skerry().Output(); err != nil || string(output) != direct+"\n" {
		t.Errorf("it prints %s (%v)", output, err)
	}
	if output, err := skerry("--listen", "0.0.0.0:0").CombinedOutput(); err == nil || !strings.Contains(string(output), "loopback") {
		t.Errorf("a relay for other machines gives %s", output)
	}

	relay := skerry("--listen", "127.0.0.1:0")
	printed, _ := relay.StdoutPipe()
	if err := relay.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = relay.Wait() })
	link, _ := bufio.NewReader(printed).ReadString('\n')
	origin, token, _ := strings.Cut(strings.TrimSpace(link), "/#token=")
	for _, want := range []struct {
		path, token string
		status      int
	}{{"/", "", http.StatusOK}, {"/api/v1/identity", token, http.StatusOK}, {"/api/v1/identity", "", http.StatusUnauthorized}} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, origin+want.path, nil)
		request.Header.Set("Authorization", "Bearer "+want.token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if _ = response.Body.Close(); response.StatusCode != want.status || strings.Contains(origin, c.Config.Listen) {
			t.Errorf("%s%s gives %s", origin, want.path, response.Status)
		}
	}
}
