package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// behindPassword serves a registry at another address, to those who have the password.
func behindPassword(t *testing.T, registry, password string) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry})
	listener, err := net.Listen("tcp", testhost.Switch+":0")
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given == password {
			proxy.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Www-Authenticate", `Basic realm="private"`)
		w.WriteHeader(http.StatusUnauthorized)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return listener.Addr().String()
}

func TestSecretsReachAContainerAndOpenAPrivateRegistry(t *testing.T) {
	const login, first, second = "registry-pass-5817", "first-pass-2291", "second-pass-7743"
	f := startCentre(t, brisk...)
	host, open := testhost.NewHost(t), testhost.NewRegistry(t)
	private := behindPassword(t, open, login)
	for _, tag := range []string{"1", "2"} {
		host.Publish(open+"/shop:"+tag, map[string][]byte{"tag": []byte(tag)})
	}
	node := f.join(host, "a", host.Socket)
	create := f.command("create", "secret", "pull", "--registry", private, "--username", "me", "--password-stdin")
	create.Stdin = strings.NewReader(login + "\n")
	testhost.Run(t, create)
	f.skerry("create", "secret", "db", "--from-literal", "password="+first)
	f.skerry("create", "configmap", "site", "--from-literal", "mode=fast")
	spec := func(tag string) string {
		return fmt.Sprintf(`image: "%s/shop:%s", imagePullSecrets: [{name: pull}], command: [sh, -c, "trap exit TERM; sleep 9999 & wait"],
			envValueFrom: {PASSWORD: {secretKeyRef: {name: db, key: password}}},
			volumes: [{name: db, secret: {secretName: db}}, {name: site, configMap: {name: site}}],
			volumeMounts: [{name: db, mountPath: /run/db}, {name: site, mountPath: /etc/site}]`, private, tag)
	}
	awaitSeen := func(tag, password string) {
		t.Helper()
		await.True(t, "the container has its values", func() (bool, string) {
			containers := node.containers()
			if len(containers) != 1 {
				return false, fmt.Sprint(containers)
			}
			seen, _ := host.Command("docker", "exec", containers[0], "sh", "-c", `echo $(cat /tag) $PASSWORD $(cat /run/db/password) $(cat /etc/site/mode)`).CombinedOutput()
			return string(seen) == fmt.Sprintln(tag, password, password, "fast"), string(seen)
		})
	}
	f.deploy("shop", spec("1"))
	awaitSeen("1", first)
	f.skerry("create", "secret", "db", "--from-literal", "password="+second, "--wait", "--timeout", "90s")
	awaitSeen("1", second)
	f.deploy("shop", spec("2"))
	awaitSeen("2", second)
	if pulls := f.events(schemas.EventTaskPulledAhead); !slices.ContainsFunc(pulls, func(e schemas.EventData) bool { return e.Revision == 3 && e.Reason == "" }) {
		t.Errorf("the pulls ahead were %+v", pulls)
	}

	// The node makes the container again with neither the centre nor its own memory.
	f.server.Stop()
	node.Stop()
	for _, value := range []string{login, first, second} {
		if found, _ := exec.Command("grep", "-rlF", "-D", "skip", value, f.dir).Output(); len(found) > 0 || strings.Contains(f.server.Output()+node.Output(), value) {
			t.Errorf("%s is in a log, or in %s", value, found)
		}
	}
	host.Docker("rm", "-f", node.containers()[0])
	node.start()
	awaitSeen("2", second)
}

func TestASecretMovesIntoAClusterAndOutlastsItsFirstServer(t *testing.T) {
	flags := []string{"--postgres", "off", "--offer-every", "1s"}
	f, first := startOne(t, flags...)
	create := []string{"create", "secret", "db", "--from-literal", "password=hunter2"}
	f.skerry(create...)
	f.grow(first, flags...)
	first.suffer("kill")
	startMember(t, testhost.NewMachine(t), filepath.Join(bin, "skerry-agent"), "--join", f.skerry("token", "create", "--role", "node", "--site", "a"),
		"--host", "a", "--data-dir", t.TempDir(), "--runtime", "process")
	f.deploy("web", `image: x, command: [sh, -c, "test $PASSWORD = hunter2 && exec sleep 9999"], envValueFrom: {PASSWORD: {secretKeyRef: {name: db, key: password}}}`)
	if said := f.skerry(create...); !strings.Contains(said, "unchanged") {
		t.Errorf("applying it again gave %s", said)
	}
}
