package e2e

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// edge is a site of one machine, which has an agent and may have a gateway.
type edge struct {
	*testhost.Host
	fleet   *fleet
	site    string
	args    []string
	gateway *testhost.Process
}

// startGatewayCentre returns the centre, and the address of its own gateway.
func startGatewayCentre(t testing.TB) (*fleet, string) {
	testhost.Need(t)
	at := testhost.FreeAddress(t, testhost.Switch)
	return startCentre(t, append([]string{"--postgres", "off", "--gateway-listen", at}, brisk...)...), at
}

// joinEdge adds a machine whose tasks are processes.
func (f *fleet) joinEdge(site string, flags ...string) *edge {
	e := &edge{Host: testhost.NewMachine(f.t), fleet: f, site: site}
	token := f.skerry("token", "create", "--role", "node", "--site", site)
	cmd := e.Command(filepath.Join(bin, "skerry-agent"), append([]string{"--join", token, "--host", site, "--data-dir", f.t.TempDir(), "--runtime", "process"}, flags...)...)
	cmd.Env = append(cmd.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	testhost.Start(f.t, cmd)
	f.awaitNode(site, isReady)
	return e
}

// startGateway also starts one again.
func (e *edge) startGateway(flags ...string) {
	f := e.fleet
	if e.args == nil {
		token := f.skerry("token", "create", "--role", "gateway", "--site", e.site)
		e.args = append([]string{"gateway", "--join", token, "--name", "g", "--data-dir", f.t.TempDir(), "--dns-listen", ":53"}, flags...)
	}
	e.gateway = testhost.Start(f.t, e.Command(filepath.Join(bin, "skerry"), e.args...))
	await.NoError(f.t, "the gateway answers", func() error {
		_, err := get("http://" + e.Address)
		return err
	})
}

// filter replaces the machine's own firewall rules.
func (e *edge) filter(input, output string) {
	cmd := e.Command("nft", "-f", "-")
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`table inet test
		delete table inet test
		table inet test {
			chain input { type filter hook input priority 0; %s
			}
			chain output { type filter hook output priority 0; %s
			}
		}`, input, output))
	testhost.Run(e.fleet.t, cmd)
}

func (e *edge) loseCentre() {
	_, port, _ := strings.Cut(e.fleet.listen, ":")
	e.filter("ip saddr "+testhost.Switch+" tcp sport "+port+" drop", "ip daddr "+testhost.Switch+" tcp dport "+port+" drop")
}

// awaitAnswer waits until the gateway's DNS gives a client just one site's address.
func (e *edge) awaitAnswer(host, subnet string, want *edge) {
	e.fleet.t.Helper()
	await.True(e.fleet.t, fmt.Sprintf("%s gives %s %s for %s", e.site, subnet, want.site, host), func() (bool, string) {
		answer := e.dig(host, subnet)
		return answer == want.Address, answer
	})
}

func (e *edge) dig(host, subnet string) string {
	output, _ := exec.Command("dig", "@"+e.Address, "+short", "+subnet="+subnet, host).CombinedOutput() // a failure is another answer
	return strings.TrimSpace(string(output))
}

func (f *fleet) put(manifests string, flags ...string) {
	f.t.Helper()
	cmd := f.command(append([]string{"apply", "-f", "-"}, flags...)...)
	cmd.Stdin = strings.NewReader(manifests)
	testhost.Run(f.t, cmd)
}

func routeTo(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: skerry/v1, kind: Route, metadata: {name: %s}, spec: {hosts: [%[1]s.test], %s}}\n", name, spec)
}

// ask returns the page, or else the failure after a "!".
func ask(web *http.Client, method, gateway, host string) string {
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("once")
	}
	request, _ := http.NewRequest(method, "http://"+gateway+"/", body) // the address is valid
	request.Host = host
	response, err := web.Do(request)
	if err != nil {
		return "! " + err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return fmt.Sprint("! ", response.Status, " ", string(page), err)
	}
	return strings.TrimSpace(string(page))
}

func newWeb() *http.Client {
	return &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 8}}
}

func awaitServed(t testing.TB, gateway, host, want string) {
	t.Helper()
	web := newWeb()
	await.True(t, gateway+" answers with "+want, func() (bool, string) {
		defer web.CloseIdleConnections()
		page := ask(web, http.MethodGet, gateway, host)
		return strings.Contains(page, want) && !strings.HasPrefix(page, "!"), page
	})
}

// load is some clients that never stop asking. None of their requests may fail.
type load struct {
	t       testing.TB
	end     func()
	mu      sync.Mutex
	pages   map[string]int
	slowest time.Duration
}

func startLoad(t testing.TB, gateway, host string, methods ...string) *load {
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	l, web := &load{t: t, pages: map[string]int{}, end: func() { cancel(); clients.Wait() }}, newWeb()
	for _, method := range slices.Repeat(methods, 2) {
		clients.Go(func() {
			// The pace leaves the machine to the other tests.
			pace := time.NewTicker(4 * time.Millisecond)
			defer pace.Stop()
			for ; ctx.Err() == nil; <-pace.C {
				began := time.Now()
				page := ask(web, method, gateway, host)
				l.mu.Lock()
				l.pages[page], l.slowest = l.pages[page]+1, max(l.slowest, time.Since(began))
				l.mu.Unlock()
			}
		})
	}
	t.Cleanup(l.end)
	return l
}

// await waits for so many more pages that have some text.
func (l *load) await(more int, text string) {
	l.t.Helper()
	count := func() (sum int, pages map[string]int) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for page, n := range l.pages {
			if strings.Contains(page, text) {
				sum += n
			}
		}
		return sum, maps.Clone(l.pages)
	}
	before, _ := count()
	await.True(l.t, fmt.Sprintf("%d more pages have %q", more, text), func() (bool, map[string]int) {
		now, pages := count()
		return now >= before+more, pages
	})
}

// check fails the test for any failure since the last, and returns the pages since then.
func (l *load) check(what string) map[string]int {
	l.t.Helper()
	l.await(40, "")
	l.mu.Lock()
	defer l.mu.Unlock()
	pages := l.pages
	l.t.Logf("%s: %v; the slowest took %s", what, pages, l.slowest.Round(time.Millisecond))
	for page := range pages {
		if strings.HasPrefix(page, "!") {
			l.t.Fatalf("requests failed during %s", what)
		}
	}
	l.pages, l.slowest = map[string]int{}, 0
	return pages
}

func (l *load) checkOnly(what, text string) {
	l.t.Helper()
	for page := range l.check(what) {
		if !strings.Contains(page, text) {
			l.t.Fatalf("during %s, every page should have had %q", what, text)
		}
	}
}

func isLost(n schemas.Node) bool { return n.State == schemas.NodeLost }
