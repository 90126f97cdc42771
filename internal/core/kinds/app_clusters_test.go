package kinds_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

func clusteredApp(name, spec string) ([]schemas.Manifest, error) {
	var set manifest.Set
	set.Read("app", strings.NewReader("{apiVersion: skerry/v1, kind: App, metadata: {name: "+name+"}, spec: {image: x, "+spec+"}}"))
	return set.Manifests()
}

func TestWhatAClusterCannotHonourIsRefusedByItsField(t *testing.T) {
	for field, spec := range map[string]string{
		"spec.perSite":                     "perSite: 1",
		"spec.everyNode":                   "everyNode: true",
		"spec.job":                         "job: {}",
		"spec.autoscale":                   "resources: {cpu: 1}, autoscale: {maxReplicas: 3, targetCPUUtilizationPercentage: 50}",
		"spec.whenDisconnected":            "whenDisconnected: stop",
		"spec.strategy.type":               "strategy: {type: Recreate}",
		"spec.isps":                        "isps: [a]",
		"spec.resources.bandwidth":         "resources: {bandwidth: 1M}",
		"spec.affinity.podAffinity":        "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a, labelSelector: {}}]}}",
		"spec.hostname":                    "hostname: db-$(SKERRY_TASK)",
		"spec.hostNetwork":                 "hostNetwork: true",
		"spec.ports[0].count":              "ports: [{name: rtp, count: 9}]",
		"spec.ports[0].name":               "ports: [{name: a-rather-long-name}]",
		"spec.volumes[0].hostPath":         "volumes: [{name: v, hostPath: {path: /etc}}]",
		"spec.volumes[0]":                  "volumes: [{name: v, local: {}}]",
		"spec.volumes[1]":                  "volumes: [{name: e, emptyDir: {}}, {name: v, persistentVolumeClaim: {claimName: c}}]",
		"spec.devices":                     "devices: [{hostPath: /dev/ttyS0}]",
		"spec.env.N":                       "env: {N: $(SKERRY_REPLICA)}",
		"spec.args":                        "args: [$(SKERRY_PUBLIC_IP)]",
		"spec.lifecycle.stopSignal":        "lifecycle: {stopSignal: QUIT}",
		"securityContext.runAsUserName":    "securityContext: {runAsUserName: www}",
		"securityContext.capabilities.add": "securityContext: {capabilities: {add: [NET_ADMIN]}}",
		"spec.initContainers[0].securityContext.privileged": "initContainers: [{name: i, image: x, securityContext: {privileged: true}}]",
		"spec.sidecars[0].securityContext.fsGroup":          "sidecars: [{name: s, image: x, securityContext: {fsGroup: 5}}]",
	} {
		if _, err := clusteredApp("web", spec); err != nil {
			t.Errorf("without clusters: %v", err)
		}
		if _, err := clusteredApp("web", "clusters: {}, "+spec); err == nil || !strings.Contains(err.Error(), field+": ") || !strings.Contains(err.Error(), "or remove spec.clusters") {
			t.Errorf("%s: got %v", field, err)
		}
	}
	if _, err := clusteredApp("2web", "clusters: {}, ports: [{name: http}]"); err == nil || !strings.Contains(err.Error(), "metadata.name: begins with a digit") {
		t.Error(err)
	}
}

func TestClustersAreNoPartOfATemplate(t *testing.T) {
	var templates []schemas.Template
	for _, spec := range []string{"", "clusters: {names: [b, a], matchLabels: {region: eu}, sites: true}"} {
		manifests, err := clusteredApp("web", spec)
		if err != nil {
			t.Fatal(err)
		}
		app, _ := kinds.ResolveApp(manifests[0])
		if templates = append(templates, app.Template); spec != "" && !strings.Contains(string(manifests[0].Spec), `"clusters":{"names":["a","b"],"matchLabels":{"region":"eu"}}`) {
			t.Errorf("%s", manifests[0].Spec)
		}
	}
	if !reflect.DeepEqual(templates[0], templates[1]) {
		t.Error(templates)
	}
}

// A new field must be given to Pods, refused, or documented as being for sites alone.
func TestEveryFieldOfAnAppHasBeenWeighedForClusters(t *testing.T) {
	for kind, fields := range map[reflect.Type]int{
		reflect.TypeFor[schemas.AppSpec](): 45, reflect.TypeFor[schemas.ContainerSpec](): 18, reflect.TypeFor[schemas.SecurityContext](): 10, reflect.TypeFor[schemas.VolumeSpec](): 7,
	} {
		if kind.NumField() != fields {
			t.Errorf("%s has %d fields; see SitesOnly, the package divide and docs/cluster-apps.md, and then correct the number here", kind, kind.NumField())
		}
	}
}
