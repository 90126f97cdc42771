package manifest_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

// workload has its container on line 9, so that lines added to that begin at 11.
func workload(apiVersion, kind string) string {
	return "apiVersion: " + apiVersion + "\nkind: " + kind + `
metadata: {name: web}
spec:
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: web
        image: nginx
`
}

var (
	deployment  = workload("apps/v1", "Deployment")
	daemonSet   = workload("extensions/v1beta1", "DaemonSet")
	statefulSet = workload("apps/v1", "StatefulSet")
	job         = workload("batch/v1", "Job")
)

// The indentation of a field of the container, of the pod and of the workload.
const (
	inContainer = "        "
	inPod       = "      "
	inSpec      = "  "
)

func object(apiVersion, kind, rest string) string {
	return fmt.Sprintf("\n---\n{apiVersion: %s, kind: %s, metadata: {name: web}, %s}\n", apiVersion, kind, rest)
}

func service(spec string) string {
	return object("v1", "Service", "spec: {selector: {app: web}, "+spec+"}")
}

func autoscaler(version, spec string) string {
	return object("autoscaling/"+version, "HorizontalPodAutoscaler", "spec: {scaleTargetRef: {kind: Deployment, name: web}, "+spec+"}")
}

func budget(spec string) string {
	return object("policy/v1", "PodDisruptionBudget", "spec: {selector: {matchLabels: {app: web}}, "+spec+"}")
}

func converted(text string) (manifests []schemas.Manifest, warnings string, err error) {
	var set manifest.Set
	set.Read("k.yaml", strings.NewReader(text))
	manifests, err = set.Manifests()
	return manifests, strings.Join(set.Warnings(), "\n"), err
}

func TestWhatAWorkloadBecomes(t *testing.T) {
	const cpu = inContainer + "resources: {limits: {cpu: 1}}"
	// Each has fields of the app's spec, where null is one that is absent, and a part of each warning.
	for _, c := range [][]string{
		{deployment, `{"image": "nginx", "replicas": 1, "terminationGracePeriodSeconds": 30, "progressDeadlineSeconds": 600, "strategy": null, "limits": null}`},
		{deployment + "  strategy: {rollingUpdate: {maxSurge: 2}}", `{"strategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": "25%"}}}`},
		{deployment + "  strategy: {type: Recreate}\n  replicas: 0", `{"strategy": {"type": "Recreate"}, "replicas": 0}`},
		{workload("v1", "ReplicationController") + "  selector: {app: web}\n  replicas: 3", `{"replicas": 3}`},
		{daemonSet, `{"everyNode": true, "replicas": null, "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}`},
		{statefulSet, `{"hostname": "web-$(SKERRY_REPLICA)", "whenDisconnected": "stop"}`},
		{
			statefulSet + inContainer + "volumeMounts: [{name: d, mountPath: data/}]\n  replicas: 2\n  volumeClaimTemplates: [{metadata: {name: d}, spec: {resources: {requests: {storage: 1Gi}}}}]",
			`{"volumes": [{"name": "d", "local": {}}], "volumeMounts": [{"name": "d", "mountPath": "/data"}], "whenDisconnected": "replace"}`,
			"podManagementPolicy: the replicas start together", "k.yaml:13: spec.volumeClaimTemplates[0].spec.resources.requests.storage: 1Gi is neither",
		},
		{job + "  parallelism: 2\n  completions: 5\n  backoffLimit: 0", `{"replicas": 2, "job": {"completions": 5, "backoffLimit": 0}, "progressDeadlineSeconds": null}`},
		{job + "  parallelism: 4\n  completions: 1", `{"replicas": 1, "job": {}}`},
		{
			object("batch/v1beta1", "CronJob", "spec: {schedule: '@daily', concurrencyPolicy: Allow, jobTemplate: {spec: {activeDeadlineSeconds: 9, template: {spec: {containers: [{image: a}]}}}}}"),
			`{"job": {"schedule": "@daily", "activeDeadlineSeconds": 9}}`, "runs never overlap",
		},
		{object("batch/v1", "CronJob", "spec: {schedule: '@daily', jobTemplate: {spec: {template: {spec: {containers: [{image: a}]}}}}}"), `{}`, "k.yaml:3: spec.concurrencyPolicy: Allow, the default"},
		{object("batch/v1", "CronJob", "spec: {schedule: '@daily', concurrencyPolicy: Forbid, jobTemplate: {spec: {template: {spec: {containers: [{image: a}]}}}}}"), `{}`},
		{
			job + inPod + "initContainers: [{name: i, image: i, env: [{name: JOB_COMPLETION_INDEX, value: own}," +
				`{name: I, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}}]}]` + "\n  completionMode: Indexed\n  completions: 3",
			`{"env": {"JOB_COMPLETION_INDEX": "$(SKERRY_REPLICA)"}, "hostname": "web-$(SKERRY_REPLICA)", "job": {"completions": 3},
				"initContainers": [{"name": "i", "image": "i", "env": {"JOB_COMPLETION_INDEX": "own", "I": "$(SKERRY_REPLICA)"}}]}`,
		},
		{object("v1", "Pod", "spec: {restartPolicy: Never, containers: [{image: a}]}"), `{"job": {"backoffLimit": 0}}`},

		{deployment + inContainer + "resources: {requests: {cpu: 0.5}}", `{"resources": {"cpu": "500m"}, "limits": {}}`},
		{deployment + inContainer + "resources: {limits: {memory: 1Gi, a.io/gpu: 1}}", `{"resources": {"memory": "1Gi", "a.io/gpu": "1"}, "limits": null}`},
		{deployment + inContainer + "resources: {requests: {cpu: 1m}, limits: {cpu: 1}}", `{"resources": {"cpu": "10m"}, "limits": {"cpu": "1"}}`, "requests.cpu: 1m is raised to 10m"},
		{deployment + inContainer + "resources: {limits: {memory: 107374182400m}}", `{"resources": {"memory": "107374183"}}`},
		{
			deployment + inContainer + "env: [{name: A, value: 1.10}, {name: B, value: 010}, {name: C, value: yes}, {name: D}, {name: E, value: $(A) $$(A) $(Z)}]",
			`{"env": {"A": "1.10", "B": "010", "C": "yes", "D": "", "E": "1.10 $(A) $(Z)"}}`,
		},
		{deployment + inContainer + "args: [kill $$$$, $$(A), $(A)]", `{"args": ["kill $$", "$$(A)", "$(A)"]}`},
		{
			statefulSet + cpu + "\n" + inContainer + "env: [{name: N, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: I, valueFrom: {fieldRef: {fieldPath: status.podIP}}}," +
				"{name: P, valueFrom: {fieldRef: {fieldPath: status.phase}}}," +
				"{name: S, valueFrom: {secretKeyRef: {name: a.b, key: k}}}, {name: C, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}, {name: H, value: $(N).x}]",
			`{"env": {"I": "$(SKERRY_ADDRESS)", "N": "web-$(SKERRY_REPLICA)", "H": "web-$(SKERRY_REPLICA).x", "C": "1000"}, "envValueFrom": {"S": {"secretKeyRef": {"name": "a.b", "key": "k"}}}}`,
			`a task has no "status.phase", so "P" is not set`,
		},
		{
			deployment + inContainer + "securityContext: {runAsUser: 2, readOnlyRootFilesystem: yes}\n" + inPod + "securityContext: {runAsUser: 1, fsGroup: 3, seccompProfile: {type: RuntimeDefault}, seLinuxOptions: {}}",
			`{"securityContext": {"runAsUser": 2, "fsGroup": 3, "readOnlyRootFilesystem": true}}`,
		},
		{
			deployment + inPod + "- {name: b, image: b}\n" + inPod + "initContainers: [{name: i, image: i}, {name: s, image: s, restartPolicy: Always}]",
			`{"initContainers": [{"name": "i", "image": "i"}], "sidecars": [{"name": "s", "image": "s"}, {"name": "b", "image": "b"}]}`,
		},
		{
			deployment + inContainer + "ports: [{name: http, containerPort: 80}]\n" + inPod + "- {name: b, image: b, ports: [{name: http, containerPort: 81}], readinessProbe: {tcpSocket: {port: http}}}",
			`{"sidecars": [{"name": "b", "image": "b", "readinessProbe": {"tcpSocket": {"port": 81}}}]}`,
		},
		{deployment + inContainer + "livenessProbe: {grpc: {port: 9}}", `{"livenessProbe": {"tcpSocket": {"port": 9}}}`, "livenessProbe.grpc: becomes a check"},
		{
			deployment + inPod + "volumes: [{name: a}, {name: b, projected: {defaultMode: 0400, sources: [{secret: {name: s}}]}}]",
			`{"volumes": [{"name": "a", "emptyDir": {}}, {"name": "b", "secret": {"secretName": "s", "defaultMode": 256}}]}`,
		},
		{deployment + inPod + "nodeSelector: {kubernetes.io/os: linux, disk: ssd}", `{"nodeSelector": {"disk": "ssd"}}`},
		{deployment + inPod + "priorityClassName: web" + object("scheduling.k8s.io/v1", "PriorityClass", "value: 7"), `{"priority": 7}`, "PriorityClass"},
		{
			deployment + inContainer + "resizePolicy: [{resourceName: cpu}]\n" + inPod + "hostPID: true\n" + inPod + "hostIPC: false", `{}`,
			"k.yaml:11: spec.template.spec.containers[0].resizePolicy: is left out", "k.yaml:12: spec.template.spec.hostPID: is left out",
		},

		{
			deployment + inContainer + "ports: [{containerPort: 80}]" + service("type: NodePort, ports: [{name: http, port: 8, targetPort: 80, nodePort: 30080}, {port: 53, protocol: UDP}]"),
			`{"ports": [{"name": "http", "containerPort": 80, "hostPort": 30080, "protocol": "TCP"}, {"name": "udp-53", "containerPort": 53, "protocol": "UDP"}]}`,
		},
		{
			deployment + "  replicas: 2" + service("type: NodePort, ports: [{port: 80, nodePort: 30080}]"),
			`{"ports": [{"name": "tcp-80", "containerPort": 80, "protocol": "TCP"}]}`, "nodePort: is left out",
		},
		{deployment + cpu + autoscaler("v1", "minReplicas: 2, maxReplicas: 4"), `{"replicas": 2, "autoscale": {"minReplicas": 2, "maxReplicas": 4, "targetCPUUtilizationPercentage": 80}}`},
		{
			deployment + cpu + autoscaler("v2", "maxReplicas: 4, metrics: [{resource: {name: memory}}, {resource: {name: cpu, target: {averageUtilization: 50}}}]"),
			`{"autoscale": {"minReplicas": 1, "maxReplicas": 4, "targetCPUUtilizationPercentage": 50}}`, "spec.metrics[0]: is left out",
		},
		{deployment + autoscaler("v2beta1", "maxReplicas: 4, metrics: [{resource: {name: cpu, targetAverageUtilization: 50}}]"), `{"autoscale": null}`, "requests no cpu"},
		{
			deployment + "  replicas: 8\n  strategy: {rollingUpdate: {maxUnavailable: 50%}}" + budget("minAvailable: 7"),
			`{"strategy": {"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 1}}}`,
		},
		{deployment + budget("minAvailable: 1"), `{"strategy": {"rollingUpdate": {"maxUnavailable": 0}}}`},
		{deployment + budget("maxUnavailable: 1"), `{"strategy": null}`},
		{deployment + inContainer + "ports: [{containerPort: 80, hostPort: 80}]" + budget("minAvailable: 1"), `{"strategy": null}`, "minAvailable: is left out"},
		{daemonSet + budget("maxUnavailable: 1"), `{}`, `is left out for DaemonSet "web"`},
	} {
		manifests, warnings, err := converted(c[0])
		require.NoError(t, err, c[0])
		require.Len(t, manifests, 1+strings.Count(c[0], "kind: Service"), c[0])
		var got, want map[string]any
		require.NoError(t, json.Unmarshal(manifests[0].Spec, &got))
		require.NoError(t, json.Unmarshal([]byte(c[1]), &want))
		for field, value := range want {
			require.Equal(t, value, got[field], "%s of\n%s", field, c[0])
		}
		require.Len(t, strings.FieldsFunc(warnings, func(r rune) bool { return r == '\n' }), len(c[2:]), c[0])
		for _, warning := range c[2:] {
			require.Contains(t, warnings, warning)
		}
	}
}

func TestAMistakeOrARefusalNamesTheKubernetesLineAndField(t *testing.T) {
	const container = "k.yaml:11: spec.template.spec.containers[0]."
	for text, want := range map[string]string{
		deployment + inContainer + "comand: [a]":                                                                            container + "comand: unknown field; did you mean command?",
		deployment + inContainer + "resources: {limits: {memory: 512m}}":                                                    container + "resources.limits.memory: 512m means millibytes; did you mean 512Mi?",
		deployment + inContainer + "resources: {limits: {cpu: 1e999999999}}":                                                container + `resources.limits.cpu: "1e999999999" is not a quantity`,
		deployment + inContainer + "resources: {limits: {cpu: -1}}":                                                         container + "resources.limits.cpu: -1 is negative",
		deployment + inContainer + "env: [{name: A}, {name: SKERRY_NODE}]":                                                  container + "env[1]: is set by Skerry",
		deployment + inContainer + "ports: [{containerPort: 70000}]":                                                        container + "ports[0].containerPort: 70000 is out of range",
		deployment + inContainer + "volumeMounts: [{name: a, mountPath: /a}]":                                               container + "volumeMounts[0].name: the app has no volume",
		deployment + inContainer + "lifecycle: {postStart: {exec: {command: [a]}}}":                                         container + "lifecycle.postStart: cannot be honoured",
		deployment + inContainer + "image: again":                                                                           container + "image: is given twice, first on line 10; remove the duplicate key",
		deployment + inContainer + "securityContext: {seccompProfile: {type: Localhost}}":                                   container + "securityContext.seccompProfile: cannot be honoured",
		deployment + inContainer + "env: [{name: P, valueFrom: {secretKeyRef: {name: s, key: k}}}, {name: U, value: $(P)}]": container + "env[1].value: cannot be honoured",

		deployment + inPod + "- {name: b, image: 'A B'}":                              "k.yaml:11: spec.template.spec.containers[1].image: ",
		deployment + inPod + "securityContext: {runAsUser: -1}":                       "k.yaml:11: spec.template.spec.securityContext.runAsUser: -1 is out of range",
		deployment + inPod + "tolerations: [{key: a, effect: No}]":                    "k.yaml:11: spec.template.spec.tolerations[0].effect: ",
		deployment + inPod + "volumes: [{name: a, nfs: {server: s}}]":                 "k.yaml:11: spec.template.spec.volumes[0].nfs: cannot be honoured",
		deployment + inPod + "runtimeClassName: gvisor":                               "k.yaml:11: spec.template.spec.runtimeClassName: cannot be honoured",
		deployment + inPod + "hostUsers: false":                                       "k.yaml:11: spec.template.spec.hostUsers: cannot be honoured",
		deployment + inSpec + "replicas: 010":                                         "k.yaml:11: spec.replicas: has a leading zero",
		deployment + inSpec + "replicas: -1":                                          "k.yaml:11: spec.replicas: -1 is out of range",
		deployment + "\treplicas: 1":                                                  "k.yaml:11: not valid YAML: this line is indented with a tab",
		statefulSet + inSpec + "updateStrategy: {type: OnDelete}":                     "k.yaml:11: spec.updateStrategy.type: cannot be honoured",
		statefulSet + "  updateStrategy: {rollingUpdate: {partition: 2}}":             "k.yaml:11: spec.updateStrategy.rollingUpdate.partition: cannot be honoured",
		deployment + "---\n" + head:                                                   `k.yaml:3: metadata.name: duplicate App "web"`,
		deployment + service("loadBalancerSourceRanges: [10.0.0.0/8]"):                "k.yaml:13: spec.loadBalancerSourceRanges: cannot be honoured",
		workload("v1", "Deployment"):                                                  "k.yaml:1: apiVersion: \"v1\" has no Deployment; write apps/v1",
		workload("apps/v1", "Deploymnet"):                                             `k.yaml:2: kind: "Deploymnet" is not a kind`,
		object("apps/v1", "Deployment", "spec: {}"):                                   "k.yaml:3: spec.template.spec.containers: is required",
		object("projectcalico.org/v3", "NetworkPolicy", "spec: {}"):                   `k.yaml:3: kind: NetworkPolicy "web" cannot be honoured`,
		object("v1", "PersistentVolumeClaim", "spec: {volumeName: a}"):                "k.yaml:3: spec.volumeName: cannot be honoured",
		object("v1", "PersistentVolumeClaim", "spec: {accessModes: [ReadWriteMany]}"): "k.yaml:3: spec.accessModes[0]: ReadWriteMany cannot be honoured",
		object("v1", "Secret", "data: {a: hunter2!}"):                                 "k.yaml:3: data.a: is not base64",
		object("v1", "Secret", "stringData: hunter2"):                                 "k.yaml:3: stringData: must be a mapping",
		"kind: List\napiVersion: v1\nitems: []\nitems: []":                            "k.yaml:4: items: is given twice",
	} {
		manifests, _, err := converted(text)
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") || manifests != nil {
			t.Errorf("%s\n got: %v\nwant: %s", text, err, want)
		}
	}
}

func TestObjectsThatGiveNoManifestSaySo(t *testing.T) {
	hook := strings.Replace(job, "{name: web}", "{name: web, annotations: {helm.sh/hook: pre-delete}}", 1)
	manifests, warnings, err := converted(hook + object("v1", "PersistentVolumeClaim", "spec: {}") + object("v1", "Service", "spec: {}") + object("gateway.networking.k8s.io/v1", "HTTPRoute", "spec: {any: 1}"))
	require.NoError(t, err)
	require.Empty(t, manifests)
	require.Regexp(t, `^k.yaml:3: .*Job "web" is left out.*\n.*made empty.*\n.*has no selector.*\n.*HTTPRoute "web" is left out.*$`, warnings)
}

func TestAServiceReachesAWorkloadInAnotherFileOfItsTenantOnly(t *testing.T) {
	set := manifest.Set{Usual: "acme"}
	set.Read("a", strings.NewReader(service("ports: [{port: 80}]")))
	set.Read("b", strings.NewReader(deployment+"---\n"+strings.Replace(deployment, "{name: web}", "{name: web, namespace: other}", 1)))
	manifests, err := set.Manifests()
	require.NoError(t, err)
	require.Equal(t, "acme", manifests[1].Metadata.Namespace)
	require.Contains(t, string(manifests[1].Spec), "tcp-80")
	require.NotContains(t, string(manifests[2].Spec), "tcp-80")
}

func TestAPlanForAClusterPassesOverWhatCouldNotRun(t *testing.T) {
	set := manifest.Set{Pods: true}
	set.Read("a", strings.NewReader(deployment+inPod+"runtimeClassName: kata\n"+inPod+"nodeSelector: {kubernetes.io/os: linux}"))
	manifests, err := set.Manifests()
	require.NoError(t, err)
	require.Contains(t, string(manifests[0].Spec), "kubernetes.io/os")
	require.Contains(t, set.Warnings()[0], "runtimeClassName")
}

func TestWhatAClusterPrintsGivesWhatWasAppliedToIt(t *testing.T) {
	var written, stored manifest.Set
	written.ReadPath("testdata/written.yaml")
	stored.ReadPath("testdata/stored.yaml")
	want, err := written.Manifests()
	require.NoError(t, err)
	got, err := stored.Manifests()
	require.NoError(t, err)
	require.Len(t, want, 8)
	require.ElementsMatch(t, want, got)
	require.Len(t, stored.Warnings(), len(written.Warnings()))
}

func TestAliasesAndVariablesCannotMultiplyAFile(t *testing.T) {
	doubling := inContainer + "env:\n" + inContainer + "- {name: V0, value: xx}\n"
	for i := range 40 {
		doubling += fmt.Sprintf("%s- {name: V%d, value: $(V%d)$(V%[3]d)}\n", inContainer, i+1, i)
	}
	_, _, err := converted(deployment + doubling)
	require.ErrorContains(t, err, "is too long once its variables are filled in")

	_, _, err = converted("- &a {apiVersion: v1, kind: ConfigMap, data: {a: " + strings.Repeat("x", 200<<10) + "}}\n" + strings.Repeat("- *a\n", 300))
	require.ErrorContains(t, err, "their aliases make them too large")
}
