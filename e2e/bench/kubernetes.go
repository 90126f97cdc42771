package main

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const podsPath = "/api/v1/namespaces/bench/pods"

// cluster is etcd, an API server and a scheduler on loopback, with no kubelets.
type cluster struct {
	*stage
	web                        *http.Client
	header                     http.Header
	etcd, peer, api, scheduler string
}

func (c *cluster) serving(address string) []string {
	host, port, _ := net.SplitHostPort(address)
	return []string{"--bind-address=" + host, "--secure-port=" + port, "--tls-cert-file=" + c.path("tls.crt"), "--tls-private-key-file=" + c.path("tls.key")}
}

func (c *cluster) writeFiles() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	signed, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalECPrivateKey(key)
	certificate, token, roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), rand.Text(), x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	c.web = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: creators}}
	c.header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	err = errors.Join(signErr, keyErr)
	for name, text := range map[string]string{
		"tls.crt": string(certificate), "tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private})),
		"tokens.csv": token + ",admin,1,system:masters\n",
		"kubeconfig": fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: "https://%s", certificate-authority: %q}}], users: [{name: u, user: {token: %q}}]}`, c.api, c.path("tls.crt"), token),
		// Its default of 50 requests a second would be all that is measured.
		"scheduler.yaml": fmt.Sprintf("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"+
			"clientConnection: {kubeconfig: %q, qps: 5000, burst: 5000}\nleaderElection: {leaderElect: false}\n", c.path("kubeconfig")),
	} {
		err = errors.Join(err, os.WriteFile(c.path(name), []byte("\n"+text), 0o600))
	}
	return err
}

func (c *cluster) run(ctx context.Context, name, address string, args ...string) error {
	if _, err := c.start(name, exec.Command(name, append(c.serving(address), args...)...)); err != nil {
		return err
	}
	return c.until(ctx, name+" is ready", pause, func() (bool, error) {
		_, err := get(ctx, c.web, "https://"+address+"/readyz", c.headerFor(address))
		return err == nil, err
	})
}

func (c *cluster) headerFor(address string) http.Header {
	if address == c.api {
		return c.header
	}
	return nil
}

func (c *cluster) open(ctx context.Context) error {
	addresses, err := freeAddresses(4)
	if err != nil {
		return err
	}
	c.etcd, c.peer, c.api, c.scheduler = "http://"+addresses[0], "http://"+addresses[1], addresses[2], addresses[3]
	if err := c.writeFiles(); err != nil {
		return err
	}
	_, err = c.start("etcd", exec.Command("etcd", "--data-dir="+c.path("etcd"), "--listen-client-urls="+c.etcd, "--advertise-client-urls="+c.etcd,
		"--listen-peer-urls="+c.peer, "--initial-advertise-peer-urls="+c.peer, "--initial-cluster=default="+c.peer))
	if err != nil {
		return err
	}
	err = c.run(ctx, "kube-apiserver", c.api, "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--etcd-servers="+c.etcd,
		"--cert-dir="+c.path("certs"), "--token-auth-file="+c.path("tokens.csv"), "--authorization-mode=RBAC", "--anonymous-auth=false",
		"--service-account-issuer=https://"+c.api, "--service-account-key-file="+c.path("tls.key"), "--service-account-signing-key-file="+c.path("tls.key"),
		"--disable-admission-plugins=TaintNodesByCondition,ServiceAccount")
	if err != nil {
		return err
	}
	return c.create(ctx, "/api/v1/namespaces", `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "bench"}}`)
}

func (c *cluster) startScheduler(ctx context.Context) error {
	return c.run(ctx, "kube-scheduler", c.scheduler, "--config="+c.path("scheduler.yaml"), "--authorization-always-allow-paths=/readyz,/metrics")
}

func (c *cluster) request(ctx context.Context, method, path, body string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, "https://"+c.api+path, strings.NewReader(body))
	if err == nil {
		request.Header = c.header
	}
	return request, err
}

func (c *cluster) create(ctx context.Context, path, object string) error {
	request, err := c.request(ctx, http.MethodPost, path+"?fieldValidation=Strict", object)
	if err == nil {
		_, err = do(c.web, request)
	}
	return err
}

const creators = 16

func (c *cluster) createAll(ctx context.Context, path string, count int, object func(int) string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(creators)
	for i := range count {
		group.Go(func() error { return c.create(ctx, path, object(i)) })
	}
	return group.Wait()
}

func measureKubernetes(ctx context.Context, o options, w workload) (m measurement, err error) {
	c := &cluster{}
	if c.stage, err = newStage(); err != nil {
		return m, err
	}
	defer c.end(o.keep, &err)
	if err := c.open(ctx); err != nil {
		return m, err
	}
	if err := c.createAll(ctx, "/api/v1/nodes", w.nodes, kubernetesNode); err != nil {
		return m, err
	}
	if w.single {
		err = c.oneByOne(ctx, w, &m)
	} else {
		err = c.allAtOnce(ctx, w, &m)
	}
	for _, p := range c.programs {
		m.resident += p.resident()
	}
	m.database = c.programs[0].resident()
	return m, err
}

// allAtOnce makes the pods before the scheduler starts, and times it from its first cycle to its last binding.
func (c *cluster) allAtOnce(ctx context.Context, w workload, m *measurement) error {
	if err := c.createAll(ctx, podsPath, w.tasks, w.pod); err != nil {
		return err
	}
	if err := c.startScheduler(ctx); err != nil {
		return err
	}
	var bound int
	await := func(series string, value int, every time.Duration) error {
		return c.until(ctx, "the scheduler has got on", every, func() (bool, error) {
			page, err := get(ctx, c.web, "https://"+c.scheduler+"/metrics", nil)
			bound = int(sum(page, boundSeries))
			return int(sum(page, series)) >= value, err
		})
	}
	if err := await("scheduler_scheduling_algorithm_duration_seconds_count", 1, pause); err != nil {
		return err
	}
	started, before := time.Now(), bound
	err := await(boundSeries, w.tasks, 5*pause)
	m.tasks, m.decided = bound-before, time.Since(started)
	return err
}

const boundSeries = `scheduler_schedule_attempts_total\{.*result="scheduled".*\}`

// oneByOne times each pod from its POST until a watch shows it bound.
func (c *cluster) oneByOne(ctx context.Context, w workload, m *measurement) error {
	if err := c.startScheduler(ctx); err != nil {
		return err
	}
	if err := c.settle(ctx, c.programs...); err != nil {
		return err
	}
	request, err := c.request(ctx, http.MethodGet, podsPath+"?watch=1&resourceVersion=0&fieldSelector=spec.nodeName!%3D", "")
	if err != nil {
		return err
	}
	watch, err := c.web.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = watch.Body.Close() }()
	events := json.NewDecoder(bufio.NewReader(watch.Body))
	for i := range w.tasks {
		started := time.Now()
		if err := c.create(ctx, podsPath, w.pod(i)); err != nil {
			return err
		}
		var event struct {
			Object struct{ Metadata struct{ Name string } }
		}
		for event.Object.Metadata.Name != fmt.Sprint("pod-", i) {
			if err := events.Decode(&event); err != nil {
				return fmt.Errorf("watch the pods: %w", err)
			}
		}
		m.latencies = append(m.latencies, time.Since(started))
		time.Sleep(pause)
	}
	slices.Sort(m.latencies)
	return nil
}
