package kinds_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// written is a manifest, from the inside of its spec in YAML.
func written(t *testing.T, kind, name, spec string) schemas.Manifest {
	t.Helper()
	var fields map[string]any
	require.NoError(t, yaml.Unmarshal([]byte("{"+spec+"}"), &fields), spec)
	encoded, err := json.Marshal(fields)
	require.NoError(t, err)
	return schemas.Manifest{APIVersion: schemas.APIVersion, Kind: kind, Metadata: schemas.Metadata{Name: name}, Spec: encoded}
}

func admitted(t *testing.T, kind, name, spec string) schemas.Manifest {
	t.Helper()
	m, err := kinds.Admit(written(t, kind, name, spec))
	require.NoError(t, err, spec)
	return m
}

func web(t *testing.T, spec string) schemas.Manifest {
	t.Helper()
	return admitted(t, schemas.KindApp, "web", "image: x, "+spec)
}

func TestAppsOfEqualMeaningHaveEqualBytes(t *testing.T) {
	for _, c := range [][2]string{
		{"imagePullPolicy: Always, strategy: {type: RollingUpdate, maxPulls: 20, autoRollback: true, waves: []}, limits: {cpu: '0'}", ""},
		{"resources: {cpu: 500m}, limits: {cpu: '0.5'}", "resources: {cpu: 500m}"},
		{"strategy: {rollingUpdate: {maxSurge: '0%', maxUnavailable: '02'}}", "strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 2}}"},
		{"readinessProbe: {httpGet: {port: '080', scheme: http}, periodSeconds: 10, timeoutSeconds: 1, successThreshold: 1, failureThreshold: 3}", "readinessProbe: {httpGet: {port: 80, path: /}}"},
		{"lifecycle: {stopSignal: quit}, workingDir: /srv//a/", "lifecycle: {stopSignal: SIGQUIT}, workingDir: /srv/a"},
		{"securityContext: {capabilities: {add: [cap_net_admin, BPF, NET_ADMIN]}, supplementalGroups: [2, 1]}", "securityContext: {capabilities: {add: [BPF, NET_ADMIN]}, supplementalGroups: [1, 2]}"},
		{"devices: [{hostPath: /dev/a, containerPath: /dev/a, permissions: mwr}]", "devices: [{hostPath: /dev/a}]"},
		{"volumes: [{name: v, configMap: {name: a.b, defaultMode: 420, items: [{key: k, path: ./k, mode: 420}]}}], volumeMounts: [{name: v, mountPath: /v/, subPath: .}]",
			"volumes: [{name: v, configMap: {name: a.b, items: [{key: k, path: k}]}}], volumeMounts: [{name: v, mountPath: /v}]"},
		{"job: {schedule: ' 0  2 29 2 *', timeZone: UTC, concurrencyPolicy: Forbid, backoffLimit: 6}", "job: {schedule: '0 2 29 2 *'}"},
		{"autoscale: {maxReplicas: 2, targetBandwidth: '1000000', scaleDownAfterSeconds: 300}", "autoscale: {minReplicas: 1, maxReplicas: 2, targetBandwidth: 1M}"},
		{"overrides: [{sites: [b, a, b], image: y}]", "overrides: [{sites: [a, b], image: y}]"},
	} {
		once := web(t, c[0])
		assert.Equal(t, string(web(t, c[1]).Spec), string(once.Spec))
		twice, err := kinds.Admit(once)
		require.NoError(t, err)
		assert.Equal(t, once, twice)
	}
	assert.NotContains(t, string(web(t, "strategy: {maxPulls: 1}").Spec), "rollingUpdate", "what is not given stays unset")
}

func TestMistakesInAnAppAreNamed(t *testing.T) {
	const volume = "volumes: [{name: v, emptyDir: {}}], "
	for spec, want := range map[string]string{
		"env: {SKERRY_REPLICA: a}": "spec.env.SKERRY_REPLICA: is set by Skerry",
		"imagePullPolicy: never":   `spec.imagePullPolicy: "never" is not known`,
		"workingDir: srv":          `spec.workingDir: "srv" is not an absolute path`,
		"hostname: 'a b'":          `spec.hostname: "a b" is not a host name`,
		"envValueFrom: {A: {}}":    "spec.envValueFrom.A: is incomplete",
		"env: {A: a}, envValueFrom: {A: {secretKeyRef: {name: s, key: k}}}": "spec.envValueFrom.A: is also in env",
		"envValueFrom: {A: {secretKeyRef: {name: s, key: a/b}}}":            "spec.envValueFrom.A.secretKeyRef.key: is not a valid key",
		"envFrom: [{secretRef: {name: s}, configMapRef: {name: c}}]":        "spec.envFrom[0].secretRef: cannot be set together with configMapRef",
		"envFrom: [{secretRef: {name: s}, prefix: 'A='}]":                   "spec.envFrom[0].prefix: is not a valid variable name",
		"imagePullSecrets: [{name: 'a..b'}]":                                "spec.imagePullSecrets[0].name",
		"resources: {memory: 1Gi}, limits: {memory: 1G}":                    "spec.limits.memory: 1G is less than the 1Gi",
		"limits: {memory: 512m}":                                            "spec.limits.memory: 512m means millibytes",
		"hostNetwork: true, ports: [{containerPort: 80, hostPort: 81}]":     "spec.ports[0].hostPort: differs from containerPort",
		"hostNetwork: true, ports: [{hostPort: 81, hostIP: 127.0.0.1}]":     "spec.ports[0].hostIP: has no effect",

		"readinessProbe: {}":                                                          "spec.readinessProbe: is incomplete",
		"readinessProbe: {exec: {command: []}}":                                       "spec.readinessProbe.exec.command: names no program",
		"readinessProbe: {tcpSocket: {port: http}}":                                   `spec.readinessProbe.tcpSocket.port: the app has no port "http"`,
		"readinessProbe: {tcpSocket: {port: u}}, ports: [{name: u, protocol: UDP}]":   "is for UDP",
		"readinessProbe: {httpGet: {port: 1, path: 'http://a/b'}}":                    "spec.readinessProbe.httpGet.path",
		`readinessProbe: {httpGet: {port: 1, httpHeaders: [{name: A, value: "\n"}]}}`: "httpHeaders[0].value: holds a control character",
		"livenessProbe: {tcpSocket: {port: 1}, successThreshold: 2}":                  "spec.livenessProbe.successThreshold",
		"startupProbe: {tcpSocket: {port: 1}, periodSeconds: -1}":                     "spec.startupProbe.periodSeconds: -1 is out of range",
		"lifecycle: {stopSignal: SIGNOPE}":                                            "spec.lifecycle.stopSignal",
		"lifecycle: {preStop: {sleep: {seconds: 11}}}":                                "11 is longer than the grace period of 10",

		"volumes: [{name: v}]":                                                                        "spec.volumes[0]: is incomplete",
		"volumes: [{name: v, local: {}}, {name: v, local: {}}]":                                       `spec.volumes[1].name: "v" also names another volume`,
		"volumes: [{name: v, persistentVolumeClaim: {claimName: a.b}}]":                               "spec.volumes[0].persistentVolumeClaim.claimName",
		"volumes: [{name: v, hostPath: {path: /srv/../etc}}]":                                         "spec.volumes[0].hostPath.path: \"/srv/../etc\" has '..'",
		"volumes: [{name: v, emptyDir: {sizeLimit: '5'}}]":                                            "spec.volumes[0].emptyDir.sizeLimit: 5 is under",
		"volumes: [{name: v, secret: {secretName: s, defaultMode: 644}}]":                             "defaultMode: 644 is not a file's mode",
		"volumes: [{name: v, configMap: {name: c, items: [{key: a, path: a}, {key: b, path: a/b}]}}]": `items[1].path: "a/b" clashes`,
		"volumeMounts: [{name: v, mountPath: /v}]":                                                    `spec.volumeMounts[0].name: the app has no volume "v"`,
		volume + "volumeMounts: [{name: v, mountPath: /v, subPath: ../x}]":                            "spec.volumeMounts[0].subPath",
		volume + "volumeMounts: [{name: v, mountPath: /v, subPath: /x}]":                              "is not a relative path",
		volume + "volumeMounts: [{name: v, mountPath: /v}, {name: v, mountPath: /v/.}]":               "is mounted twice",

		"securityContext: {capabilities: {add: [ROOT]}}":                       `capabilities.add[0]: "ROOT" is not a capability`,
		"securityContext: {runAsUser: 0, runAsNonRoot: true}":                  "runAsNonRoot: is set, but the user is root",
		"securityContext: {runAsUser: 1, runAsUserName: a}":                    "runAsUserName: cannot be set together",
		"securityContext: {privileged: true, allowPrivilegeEscalation: false}": "cannot be false",
		"devices: [{hostPath: /dev/a, permissions: rxw}]":                      "spec.devices[0].permissions",

		"sidecars: [{name: a, image: x}], initContainers: [{name: a, image: x}]":        "spec.initContainers[0].name",
		"sidecars: [{name: a, image: x, resources: {bandwidth: 1M}}]":                   "spec.sidecars[0].resources.bandwidth",
		"initContainers: [{name: a, image: x, readinessProbe: {tcpSocket: {port: 1}}}]": "spec.initContainers[0].readinessProbe: is not for an init container",
		"sidecars: [" + strings.Repeat("{}, ", 17) + "]":                                "spec.sidecars: has 17 entries",

		"strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}}": "cannot be 0 when maxSurge is 0",
		"strategy: {rollingUpdate: {maxUnavailable: 101%}}":            `"101%" is not a number of tasks`,
		"strategy: {type: Recreate, rollingUpdate: {maxSurge: 1}}":     "has no effect with type: Recreate",
		"strategy: {waves: [{soakSeconds: 5}]}":                        "spec.strategy.waves[0]: has no sites",
		"minReadySeconds: 9, progressDeadlineSeconds: 9":               "spec.progressDeadlineSeconds",

		"overrides: [{image: y}]":                                                          "spec.overrides[0].sites: is required",
		"overrides: [{sites: [a], replicas: 2}]":                                           "spec.overrides[0].replicas: takes the place of spec.perSite",
		"overrides: [{sites: [a], resources: {cpu: '1'}}]":                                 "spec.overrides[0].resources: cannot differ by site",
		"perSite: 1, overrides: [{sites: [a], resources: {cpu: '0'}}]":                     "spec.overrides[0].resources.cpu: is 0",
		"perSite: 1, limits: {cpu: '1'}, overrides: [{sites: [a], resources: {cpu: '2'}}]": "1 is less than the 2 that is reserved in the site a",
		volume + "overrides: [{sites: [a], volumes: [{name: v, local: {}}]}]":              "a local volume or a claim cannot differ by site",
		"overrides: [{sites: [a], volumes: [{name: v, emptyDir: {}}]}]":                    "has no volume \"v\" to replace",

		"autoscale: {maxReplicas: 2}":                                                                          "spec.autoscale: has no target",
		"autoscale: {maxReplicas: 2, targetCPUUtilizationPercentage: 50}":                                      "is a share of spec.resources.cpu",
		"autoscale: {minReplicas: 3, maxReplicas: 2, targetBandwidth: 1M}":                                     "spec.autoscale.maxReplicas: 2 is out of range",
		"everyNode: true, autoscale: {maxReplicas: 2, targetBandwidth: 1M}":                                    "cannot be set together with everyNode",
		"job: {}, autoscale: {maxReplicas: 2, targetBandwidth: 1M}":                                            "spec.autoscale: has no effect on a job",
		"perSite: 1, autoscale: {maxReplicas: 2, targetBandwidth: 1M}, overrides: [{sites: [a], replicas: 2}]": "cannot be set together with spec.autoscale",

		"perSite: 1, job: {completions: 2}":                   "spec.job.completions",
		"job: {timeZone: Europe/Oslo}":                        "spec.job.timeZone: has no effect without a schedule",
		"job: {schedule: '@daily', timeZone: Local}":          `spec.job.timeZone: "Local" is not a known time zone`,
		"job: {schedule: '@daily', concurrencyPolicy: Allow}": "one run at a time",
		"job: {schedule: 'TZ=UTC'}":                           "spec.job.schedule: names a time zone",
		"job: {schedule: '* * * *'}":                          "is not a schedule",
		"job: {schedule: ', * * * *'}":                        "has a field with no value",
		"job: {schedule: '0 0 30 2 *'}":                       "is never due",
		"job: {schedule: '@every -1h'}":                       "is under a second",
	} {
		_, err := kinds.Admit(written(t, schemas.KindApp, "web", "image: x, "+spec))
		if assert.ErrorContains(t, err, want, spec) {
			assert.Len(t, err, 1, spec)
		}
	}
}

func TestOverridesGiveRoomButCannotMultiplyAnAppWithoutBound(t *testing.T) {
	large := "image: x, env: {A: " + strings.Repeat("a", 100<<10) + "}"
	_, err := kinds.Admit(written(t, schemas.KindApp, "web", large))
	require.ErrorContains(t, err, "within 64 KiB")
	overridden := func(sites int) (err error) {
		var list string
		for i := range sites {
			list += fmt.Sprintf("{sites: [s%d], image: y}, ", i)
		}
		_, err = kinds.Admit(written(t, schemas.KindApp, "web", large+", overrides: ["+list+"]"))
		return err
	}
	require.NoError(t, overridden(30))
	require.ErrorContains(t, overridden(50), "together come to over 4 MiB")
}

func TestATenantsAllowanceCoversEveryContainerAndSite(t *testing.T) {
	const some = "hostPaths: [/srv/data/, /dev/dri], capabilities: [net_admin]"
	for _, c := range [][3]string{
		{"", "securityContext: {capabilities: {add: [CHOWN], drop: [ALL]}}", ""},
		{some, "volumes: [{name: v, hostPath: {path: /srv/data/a}}], devices: [{hostPath: /dev/dri}], securityContext: {capabilities: {add: [NET_ADMIN]}}", ""},
		{some, "volumes: [{name: v, hostPath: {path: /srv/database}}]", "spec.volumes[0].hostPath"},
		{some, "volumes: [{name: v, emptyDir: {}}], overrides: [{sites: [a], volumes: [{name: v, hostPath: {path: /srv}}]}]", "spec.overrides[0].volumes[0].hostPath"},
		{some, "sidecars: [{name: s, image: x, devices: [{hostPath: /dev/sda}]}]", "spec.sidecars[0].devices[0]"},
		{some, "initContainers: [{name: s, image: x, securityContext: {privileged: true}}]", "spec.initContainers[0].securityContext.privileged"},
		{some, "securityContext: {capabilities: {add: [all]}}", "spec.securityContext.capabilities.add"},
		{some, "hostNetwork: true", "spec.hostNetwork"},
		{"hostPaths: [/], capabilities: [ALL], hostNetwork: true", "hostNetwork: true, devices: [{hostPath: /dev/sda}], securityContext: {capabilities: {add: [BPF]}}", ""},
		{"privileged: true", "hostNetwork: true, securityContext: {privileged: true}", ""},
	} {
		tenant, err := kinds.ResolveTenant(admitted(t, schemas.KindTenant, "acme", "allow: {"+c[0]+"}"))
		require.NoError(t, err)
		var paths string
		for _, beyond := range kinds.Beyond(&resolved(t, c[1]).Spec, tenant.Allow) {
			paths += string(beyond.Path)
		}
		assert.Equal(t, c[2], paths, c[1])
	}
}
