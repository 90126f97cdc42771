package divide

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// sent is the bundle of web in the cluster east, and its objects of one kind.
func (w *world) sent(kind string) (b bundle.Bundle, objects string) {
	for _, b = range w.divider.Bundles(w.s)["east"] {
		for _, encoded := range b.Objects {
			if b.Owner == owner(web) && strings.Contains(string(encoded), `"kind":"`+kind+`"`) {
				objects += string(encoded)
			}
		}
		if objects != "" {
			break
		}
	}
	return b, objects
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if absent, negated := strings.CutPrefix(want, "!"); strings.Contains(text, absent) == negated {
			t.Errorf("want %s in\n%s", want, text)
		}
	}
}

func TestAPodHasWhatATaskWouldAndNoMore(t *testing.T) {
	w := newWorld(t)
	w.attach("east", 20)
	w.declare("east", "region: eu", "")
	w.apply(`image: x, clusters: {sites: false}, limits: {memory: 1Gi}, tolerations: [{operator: Exists}], priority: 5,
  nodeSelector: {region: eu, skerry/site: harbour, disk: ssd},
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
    {topologyKey: kubernetes.io/hostname, namespaceSelector: {}, labelSelector: {}}, {topologyKey: rack, namespaces: [kube-system], labelSelector: {}}]}},
  args: ['echo $$ $HOME', '$(PORT_HTTP)', '$$(PORT_HTTP)'], env: {PASSWORD: 'a$$b$(PORT_HTTP)', WHERE: '$(SKERRY_SITE)'},
  ports: [{name: http}, {name: admin, hostPort: 20000}],
  sidecars: [{name: main, image: s, readinessProbe: {tcpSocket: {port: http}}}]`)
	w.wait(soon)
	_, deployment := w.sent("Deployment")
	contains(t, deployment, `"automountServiceAccountToken":false`, `"skerry/app":"web","skerry/tenant":"default"`, "!toleration", "!priority", "!hostPort",
		`"nodeSelector":{"disk":"ssd"}`, "!namespaceSelector", "!rack", `"topologyKey":"kubernetes.io/hostname"`,
		`"args":["echo $$$$ $$HOME","$(PORT_HTTP)","$$(PORT_HTTP)"]`, `"value":"a$$$$b$$(PORT_HTTP)"`, `"value":"$(SKERRY_SITE)"`,
		`{"name":"SKERRY_SITE","value":"east"}`, `{"name":"PORT_HTTP","value":"20001"}`, `{"name":"admin","containerPort":20000,`, `"tcpSocket":{"port":20001}`,
		`"name":"main0"`, `"requests":{"memory":"0"},"limits":{"memory":"1073741824"}`)

	w.apply("clusters: {sites: false}, nodeSelector: {region: us}")
	w.after(soon, "east=0+1 ?1")
	w.says("cluster east: does not match nodeSelector region=us")
}

func TestATenantsNetworkPoliciesReachItsPods(t *testing.T) {
	w := newWorld(t)
	w.attach("east", 20)
	w.declare("east", "", "tenants: ['*']")
	w.apply("clusters: {sites: false}, ports: [{name: http, containerPort: 80}, {name: db, containerPort: 5432, private: true}]")
	w.wait(soon)
	_, policy := w.sent("NetworkPolicy")
	contains(t, policy, `"ingress":[{"from":[{"podSelector":{}}]},{"ports":[{"protocol":"TCP","port":80}]},`, `{"cidr":"0.0.0.0/0","except":["169.254.0.0/16"]}`)

	w.put(`{apiVersion: skerry/v1, kind: NetworkPolicy, metadata: {name: p}, spec: {podSelector: {matchLabels: {app: web}},
  ingress: [{from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: watch}}}], ports: [{port: 9100}]}],
  egress: [{to: [{ipBlock: {cidr: 169.254.169.254/32}}]}, {to: [{ipBlock: {cidr: 128.0.0.0/1}}]}]}}`)
	_, policy = w.sent("NetworkPolicy")
	contains(t, policy, `!"podSelector":{}`, "!9100", "!169.254.169.254", "!0.0.0.0/0", `"egress":[{"to":[{"ipBlock":{"cidr":"128.0.0.0/1","except":["169.254.0.0/16"]}}]},`)
	w.put("{apiVersion: skerry/v1, kind: App, metadata: {name: scraper, namespace: watch}, spec: {image: x, clusters: {}}}")
	_, policy = w.sent("NetworkPolicy")
	contains(t, policy, `"values":["skerry-watch"]}]}}],"ports":[{`, "9100")
}

func TestAPortNameThatNoPodCanHaveOpensNothing(t *testing.T) {
	w := newWorld(t)
	w.attach("east", 20)
	w.apply("clusters: {sites: false}")
	w.put(`{apiVersion: skerry/v1, kind: NetworkPolicy, metadata: {name: p}, spec: {podSelector: {},
  ingress: [{ports: [{port: prometheus-metrics}, {port: http}, {protocol: UDP}]}], egress: [{ports: [{port: prometheus-metrics}]}]}}`)
	w.wait(soon)
	b, policy := w.sent("NetworkPolicy")
	contains(t, policy, "!prometheus", `"ingress":[{"ports":[{"protocol":"TCP","port":"http"},{"protocol":"UDP"}]}]`, "!0.0.0.0/0")
	if !b.Isolated {
		t.Error("its Pods would run even if the cluster refused the policy")
	}
}

// seal stores a version of the Secret key, or with "" deletes it, as the centre would.
func (w *world) seal(version string) {
	batch := state.Batch{Deletes: []state.ObjectKey{{Kind: schemas.KindSecret, Tenant: web.Tenant, Name: "key"}}}
	if version != "" {
		spec, _ := json.Marshal(schemas.SecretSpec{Sealed: &schemas.Sealed{Version: version, Keys: []string{"K"}, Box: "box"}})
		batch = state.Batch{Manifests: []schemas.Manifest{{Kind: schemas.KindSecret, Metadata: schemas.Metadata{Name: "key", Namespace: web.Tenant}, Spec: spec}}}
	}
	events, _, err := w.s.PutAll(batch)
	if err != nil {
		w.t.Fatalf("%v", err)
	}
	w.fold(state.Intents, events...)
}

func TestASecretStaysOpenableWhileAClusterMayNeedIt(t *testing.T) {
	w := newWorld(t)
	east := w.attach("east", 20)
	w.seal("first")
	w.apply("clusters: {sites: false}, envFrom: [{secretRef: {name: key}}]")
	w.wait(soon)
	held := func() bool {
		b, _ := w.sent("Deployment")
		if named := len(b.Secrets) == 1 && b.Secrets[0].Sealed.Box == "box"; named && !w.s.SecretVersions()["first"] {
			t.Fatal("the bundle names a version that is out of use")
		}
		return len(b.Secrets) == 1
	}

	// More revisions than an app remembers pass by a cluster that is away, and the Secret is deleted.
	w.become("east", schemas.EventClusterSilent)
	for i := range state.MaxHistory + 2 {
		w.apply(fmt.Sprintf("clusters: {sites: false}, image: v%d", i))
		w.step()
	}
	if w.seal(""); !held() {
		t.Fatal("the cluster's revision has lost its secret")
	}
	east.broken = true
	w.become("east", schemas.EventClusterReady)
	if w.wait(soon); !held() || w.revisions()[0] == 1 {
		t.Fatalf("the old Pod has lost its secret, under %v", w.revisions())
	}
	east.broken = false
	if w.wait(soon); held() || w.s.SecretVersions()["first"] {
		t.Error("the secret outlasts the last Pod that had it")
	}
}
