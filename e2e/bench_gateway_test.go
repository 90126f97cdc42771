package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	benchRoutes, tasksPerRoute = 1000, 10
	wrkRounds, changeRounds    = 15, 25
	backendAddress             = "127.0.0.1:18000"
)

// proxyPeer is a proxy that has benchRoutes of its own beside web.test, which leads to the backend.
type proxyPeer struct {
	name, address string
	*testhost.Process
}

// BenchmarkGateway is described in docs/benchmarks.md.
func BenchmarkGateway(t *testing.B) {
	testhost.Need(t)
	need.Programs(t, "nginx", "traefik", "wrk")
	b := &bench{B: t, table: tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)}
	defer func() {
		fmt.Println()
		_ = b.table.Flush()
	}()
	b.fleet = startProgram(t, "127.0.0.1", "dev", "--runtime", "sim", "--nodes", "100", "--sites", "10", "--postgres", "off")
	skerry := b.skerryProxy()
	b.requests(skerry, b.nginxProxy(), b.traefikProxy())
	b.changes(skerry)
}

func (b *bench) file(text string) string {
	path := filepath.Join(b.TempDir(), "config.yaml")
	b.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (b *bench) nginxConfig(workers, servers string) string {
	return b.file(fmt.Sprintf(`daemon off; worker_processes %s; pid %s/pid; error_log stderr; events { worker_connections 4096; }
		http { access_log off; keepalive_requests 100000000; server_names_hash_max_size 8192; %s }`, workers, b.TempDir(), servers))
}

// skerryProxy has the backend run as a task on a real node, and the other Routes' tasks on simulated ones.
func (b *bench) skerryProxy() proxyPeer {
	f := b.fleet
	var manifests strings.Builder
	for i := range benchRoutes {
		name := fmt.Sprint("app-", i)
		manifests.WriteString("---\n" + manifest(name, fmt.Sprintf("image: x, replicas: %d, ports: [{name: http, containerPort: 80}]", tasksPerRoute)) + routeTo(name, "backends: [{app: "+name+"}]"))
	}
	f.put(manifests.String(), "--wait", "--timeout", "5m")
	testhost.Start(b, exec.Command(filepath.Join(bin, "skerry-agent"), "--join", f.skerry("token", "create", "--role", "node", "--site", "real"),
		"--host", "real", "--data-dir", b.TempDir(), "--runtime", "process"))
	f.awaitNode("real", isReady)
	backend := b.nginxConfig("1", fmt.Sprintf(`server { listen %s; return 200 "%s"; }`, backendAddress, strings.Repeat("hello", 20)))
	const onReal = "image: x, nodeSelector: {skerry/site: real}, "
	f.put(manifest("web", onReal+"command: [nginx, -c, "+backend+"], ports: [{name: http, hostPort: 18000}]")+routeTo("web", "backends: [{app: web}]")+
		"---\n"+manifest("changing", onReal+"command: ["+filepath.Join(bin, "hello")+"], ports: [{name: http}]")+routeTo("changing", "backends: [{app: changing}]"), "--wait")
	peer := proxyPeer{name: "Skerry", address: testhost.FreeAddress(b, "127.0.0.1")}
	peer.Process = testhost.Start(b, exec.Command(filepath.Join(bin, "skerry"), "gateway", "--join", f.skerry("token", "create", "--role", "gateway", "--site", "real"),
		"--name", "g", "--data-dir", b.TempDir(), "--listen", peer.address))
	return peer
}

func (b *bench) nginxProxy() proxyPeer {
	peer := proxyPeer{name: "nginx", address: testhost.FreeAddress(b, "127.0.0.1")}
	var servers strings.Builder
	servers.WriteString(`proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Host $host;
		proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Proto $scheme; proxy_set_header X-Forwarded-Host $host;`)
	for name, endpoints := range peerRoutes() {
		fmt.Fprintf(&servers, "upstream %s { server %s; keepalive 128; keepalive_requests 100000000; } server { listen %s; server_name %[1]s.test; location / { proxy_pass http://%[1]s; } }\n",
			name, strings.Join(endpoints, "; server "), peer.address)
	}
	peer.Process = testhost.Start(b, exec.Command("nginx", "-c", b.nginxConfig("auto", servers.String())))
	return peer
}

func (b *bench) traefikProxy() proxyPeer {
	peer := proxyPeer{name: "Traefik", address: testhost.FreeAddress(b, "127.0.0.1")}
	var routers, services strings.Builder
	for name, endpoints := range peerRoutes() {
		// The priority has the Route under load tried first, which is Traefik's best case.
		fmt.Fprintf(&routers, "    %s: {rule: 'Host(`%[1]s.test`)', service: %[1]s, priority: %d}\n", name, 100-len(name))
		fmt.Fprintf(&services, "    %s: {loadBalancer: {servers: [{url: 'http://%s'}]}}\n", name, strings.Join(endpoints, "'}, {url: 'http://"))
	}
	peer.Process = testhost.Start(b, exec.Command("traefik", "--entrypoints.web.address="+peer.address, "--global.checknewversion=false", "--global.sendanonymoususage=false",
		"--providers.file.filename="+b.file("http:\n  routers:\n"+routers.String()+"  services:\n"+services.String())))
	return peer
}

func peerRoutes() map[string][]string {
	routes := map[string][]string{"web": {backendAddress}}
	for i := range benchRoutes * tasksPerRoute {
		name := fmt.Sprint("app-", i/tasksPerRoute)
		routes[name] = append(routes[name], fmt.Sprint("127.0.0.1:", 20000+i))
	}
	return routes
}

// cost is the CPU seconds and the resident bytes of a program and its children.
func (p proxyPeer) cost(b *bench) (seconds float64, resident uint64) {
	main, err := process.NewProcess(int32(p.Cmd.Process.Pid))
	b.must(err)
	children, _ := main.Children() // only nginx has any
	for _, each := range append(children, main) {
		times, err := each.Times()
		b.must(err)
		memory, err := each.MemoryInfo()
		b.must(err)
		seconds, resident = seconds+times.User+times.System, resident+memory.RSS
	}
	return seconds, resident
}

var wrkFigures = regexp.MustCompile(`(?s)99%\s+(\S+).*?(\d+) requests in.*Requests/sec:\s+(\S+)`)

func (b *bench) requests(peers ...proxyPeer) {
	type figures struct{ rates, slow, cpu []float64 }
	all := make([]figures, len(peers))
	// The first round only warms up, and each begins with another peer.
	for round := range wrkRounds + 1 {
		for turn := range peers {
			i := (round + turn) % len(peers)
			awaitServed(b, peers[i].address, "web.test", "hello")
			before, _ := peers[i].cost(b)
			output := testhost.Run(b, exec.Command("wrk", "-t1", "-c64", "-d3s", "--latency", "-H", "Host: web.test", "http://"+peers[i].address+"/"))
			after, _ := peers[i].cost(b)
			found := wrkFigures.FindStringSubmatch(output)
			if found == nil || strings.Contains(output, "Non-2xx") || strings.Contains(output, "Socket errors") {
				b.Fatalf("%s failed requests:\n%s", peers[i].name, output)
			}
			slow, _ := time.ParseDuration(found[1])
			count, _ := strconv.ParseFloat(found[2], 64)
			if rate, _ := strconv.ParseFloat(found[3], 64); round > 0 {
				all[i] = figures{append(all[i].rates, rate), append(all[i].slow, slow.Seconds()), append(all[i].cpu, (after-before)/count)}
			}
		}
	}
	b.row("", "requests a second (least to most)", "p99", "CPU a request", "resident", "Skerry's rate is", "target")
	for i, peer := range peers {
		_, resident := peer.cost(b)
		// The machine's speed drifts, so a share is taken within each round.
		shares := slices.Clone(all[0].rates)
		for round := range shares {
			shares[round] /= all[i].rates[round]
		}
		b.row(peer.name, fmt.Sprintf("%.0f (%.0f to %.0f)", middle(all[i].rates), slices.Min(all[i].rates), slices.Max(all[i].rates)),
			fmt.Sprintf("%.1f ms", 1e3*middle(all[i].slow)), fmt.Sprintf("%.0f µs", 1e6*middle(all[i].cpu)), fmt.Sprintf("%d MiB", resident>>20),
			fmt.Sprintf("%.2f (%.2f to %.2f)", middle(shares), slices.Min(shares), slices.Max(shares)), []string{"", "0.5", "over 1"}[i])
	}
}

// changes times an endpoint's coming and going: from the event's own time, which is before it is written to the log, to the first request that shows it.
func (b *bench) changes(skerry proxyPeer) {
	web, took := newWeb(), map[schemas.EventType][]float64{}
	for round := range 2 * changeRounds {
		replicas := round % 2
		kind, want := []schemas.EventType{schemas.EventTaskStopping, schemas.EventTaskReady}[replicas], []string{"! 503", "Hello"}[replicas]
		scaled := make(chan error, 1)
		go func() {
			_, err := b.fleet.api.Scale(b.Context(), schemas.DefaultTenant, "changing", replicas)
			scaled <- err
		}()
		pace := time.NewTicker(time.Millisecond)
		for began := time.Now(); !strings.HasPrefix(ask(web, http.MethodGet, skerry.address, "changing.test"), want); <-pace.C {
			if time.Since(began) > time.Minute {
				b.Fatal("the change never took effect")
			}
		}
		seen := time.Now()
		pace.Stop()
		b.must(<-scaled)
		b.fleet.awaitTasks("changing", replicas, nil)
		times := await.True(b, "the feed has the event", func() (bool, []time.Time) {
			var times []time.Time
			for event, err := range b.fleet.api.Events(b.Context(), client.EventFilter{Tenant: schemas.DefaultTenant, App: "changing", Type: string(kind)}) {
				b.must(err)
				times = append(times, event.Time)
			}
			return len(times) == round/2+1+replicas, times
		})
		took[kind] = append(took[kind], seen.Sub(times[len(times)-1]).Seconds()*1e3)
	}
	b.row()
	b.row(fmt.Sprintf("of %d endpoints in %d Routes", benchRoutes*tasksPerRoute, benchRoutes), "in effect after (least to most)", "target")
	for i, kind := range []schemas.EventType{schemas.EventTaskReady, schemas.EventTaskStopping} {
		b.row([]string{"one more", "one fewer"}[i], fmt.Sprintf("%.0f ms (%.0f to %.0f)", middle(took[kind]), slices.Min(took[kind]), slices.Max(took[kind])), "100 ms")
	}
}
