package convert

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

const specPath kinds.Path = "spec"

// podSpec reads what all workloads have.
func (a *app) podSpec() {
	a.TerminationGracePeriodSeconds = new(usualGraceSeconds)
	a.adopt(a.pod, "terminationGracePeriodSeconds", "hostNetwork", "hostname", "imagePullSecrets")
	a.ImagePullSecrets = slices.DeleteFunc(a.ImagePullSecrets, func(ref schemas.NameRef) bool { return ref.Name == "" })
	for i := range a.ImagePullSecrets {
		a.ImagePullSecrets[i].Optional = true // Kubernetes pulls without one that is missing
	}
	if users := a.pod.at("hostUsers"); users.text() == "false" {
		users.lose(loss{refused: true, instead: "root in the container would be root on the node", remedy: "remove it, and set runAsNonRoot and runAsUser"})
	}
	if os := a.pod.at("os", "name"); os.text() != "" && os.value != "linux" {
		os.lose(loss{refused: true, instead: "every container runs on Linux", remedy: "use an image for Linux"})
	}
	if old := a.pod.at("serviceAccount"); old.value == a.pod.at("serviceAccountName").value {
		old.take()
	}
	a.placement()
	a.volumes()
	if node := a.pod.at("nodeName"); a.scheduled() && node.present && slices.ContainsFunc(a.Volumes, func(v schemas.VolumeSpec) bool { return v.HostPath != nil }) {
		node.warn("is left out, so the task may find another node's files in its hostPath", "add a nodeSelector for kubernetes.io/hostname")
	}
	a.containers()
}

func (a *app) containers() {
	containers := a.pod.at("containers")
	if len(containers.parts) == 0 {
		a.object.origins[specPath] = containers
		containers.fail("is required", "add a container with an image")
		a.object.take()
		return
	}
	for _, container := range slices.Concat(containers.parts, a.pod.at("initContainers").parts) {
		for _, variable := range container.at("env").parts {
			a.variables[variable.at("name").value] = true
		}
	}
	a.ports(containers.parts[0])
	a.SetMain(a.container(containers.parts[0], specPath))
	sidecar := func(from *field) {
		a.ports(from)
		a.Sidecars = append(a.Sidecars, a.container(from, specPath.Field("sidecars").Index(len(a.Sidecars))))
	}
	for _, from := range a.pod.at("initContainers").parts {
		if from.at("restartPolicy").value == "Always" {
			from.at("restartPolicy").take()
			sidecar(from)
			continue
		}
		if len(a.Sidecars) > 0 {
			from.at("name").warn(fmt.Sprintf("runs before the sidecar %.80q starts, and not after", a.Sidecars[0].Name), "check that it does not need it")
		}
		a.InitContainers = append(a.InitContainers, a.container(from, specPath.Field("initContainers").Index(len(a.InitContainers))))
	}
	for _, from := range containers.parts[1:] {
		if sidecar(from); a.Job != nil {
			from.at("name").lose(loss{
				refused: true, instead: "this container would be stopped, finished or not, when the first one exits",
				remedy: "move it to initContainers, with restartPolicy: Always if it only serves the first",
			})
		}
	}
	a.object.origins["spec.sidecars"], a.object.origins["spec.initContainers"] = containers, a.pod.at("initContainers")
	a.object.origins["spec.ports"] = containers.parts[0].at("ports")
}

// scheduled reports whether the app was a Pod in a cluster, which chose its node.
func (a *app) scheduled() bool { return a.object.stored && a.object.kind == "Pod" }

func (a *app) placement() {
	a.adopt(a.pod, "nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "priority", "preemptionPolicy")
	if a.scheduled() {
		// An API server adds these to every pod.
		a.Tolerations = slices.DeleteFunc(a.Tolerations, func(t schemas.Toleration) bool {
			return t.Seconds != nil && (t.Key == "node.kubernetes.io/not-ready" || t.Key == "node.kubernetes.io/unreachable")
		})
	}
	if node := a.pod.at("nodeName").text(); node != "" && !a.scheduled() {
		pin(&a.AppSpec, node)
	}
	if name := a.pod.at("priorityClassName"); name.text() != "" && !a.pod.at("priority").present {
		if class := a.batch.named[objectKey{kind: "PriorityClass", called: name.value}]; class != nil {
			a.Priority = class.at("value").number(0)
			a.PreemptionPolicy = cmp.Or(a.PreemptionPolicy, class.at("preemptionPolicy").value)
		} else {
			name.warn("is left out, as that PriorityClass is not in this apply", "add it, or write its value as priority")
		}
	}
	if !a.batch.planning {
		a.anyLinux()
	}
}

func isOSLabel(key string) bool { return key == "kubernetes.io/os" || key == "beta.kubernetes.io/os" }

// anyLinux has a demand for Linux match every node. They all run Linux containers, and none has a label that says so.
func (a *app) anyLinux() {
	for key, value := range a.NodeSelector {
		if isOSLabel(key) && value == "linux" {
			delete(a.NodeSelector, key)
		}
	}
	if required := a.Affinity.NodeAffinity.Required; required != nil {
		for _, term := range required.Terms {
			for i, r := range term.MatchExpressions {
				if isOSLabel(r.Key) && r.Operator == schemas.OpIn && slices.Contains(r.Values, "linux") {
					term.MatchExpressions[i] = schemas.Requirement{Key: schemas.LabelHostname, Operator: schemas.OpExists}
				}
			}
		}
	}
}

// pin has an app ask for one node.
func pin(spec *schemas.AppSpec, node string) {
	required := cmp.Or(spec.Affinity.NodeAffinity.Required, &schemas.NodeSelector{Terms: make([]schemas.NodeTerm, 1)})
	for i := range required.Terms {
		term := &required.Terms[i]
		term.MatchFields = append(term.MatchFields, schemas.Requirement{Key: schemas.FieldName, Operator: schemas.OpIn, Values: []string{node}})
	}
	spec.Affinity.NodeAffinity.Required = required
}
