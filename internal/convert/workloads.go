package convert

import (
	"cmp"
	"math"

	"github.com/skerry-edge/skerry/schemas"
)

// Kubernetes' defaults, where Skerry's differ.
const (
	usualGraceSeconds    = 30
	usualDeadlineSeconds = 600
	usualShare           = "25%"
)

// replicaNumber is filled in by a node. A job's tasks have each number below its completions, until one has succeeded with it.
const replicaNumber = "$(SKERRY_REPLICA)"

// app is what a workload becomes.
type app struct {
	schemas.AppSpec
	batch  *batch
	object *object
	// pod is the spec of its pods.
	pod *field
	// podName is what stands for the name of each.
	podName string
	// omitted has the volumes that are left out, with their mounts.
	omitted map[string]bool
	// portNumbers are by the names that the containers give them.
	portNumbers map[string]int
	// variables has the names of those that its containers set.
	variables map[string]bool
	// indexed is set for a Job whose pods are numbered.
	indexed bool
	// expanded counts the bytes that references to them have stood for.
	expanded int
}

func (b *batch) newApp(o *object, template *field) *app {
	o.metadata()
	o.dropDots("an app's")
	o.podMetadata(template.at("metadata"))
	o.app = &app{batch: b, object: o, pod: template.at("spec"), podName: "$(SKERRY_TASK)", omitted: map[string]bool{}, variables: map[string]bool{}, portNumbers: map[string]int{}}
	index := func(l label) { b.apps[l] = append(b.apps[l], o.app) }
	index(label{tenant: o.tenant})
	for key, value := range o.meta.Labels {
		index(label{o.tenant, key, value})
	}
	return o.app
}

// controller begins a workload that keeps its pods running.
func (b *batch) controller(o *object) (*app, *field) {
	spec := o.at("spec")
	a := b.newApp(o, spec.at("template"))
	spec.at("selector").take() // an app's tasks are its own, whatever their labels
	a.pod.at("restartPolicy").choice("Always")
	a.ProgressDeadlineSeconds = usualDeadlineSeconds
	if deadline := spec.at("progressDeadlineSeconds"); deadline.number(0) == math.MaxInt32 {
		deadline.present = false // how the old versions of Deployment say that they have none
	}
	a.adopt(spec, "replicas", "minReadySeconds", "progressDeadlineSeconds")
	return a, spec
}

// adopt copies fields that an AppSpec has by the same names.
func (a *app) adopt(from *field, names ...string) {
	from.copyTo(&a.AppSpec, names...)
	for _, name := range names {
		a.object.origins[specPath.Field(name)] = from.at(name)
	}
}

func (b *batch) replicaSet(o *object) {
	a, _ := b.controller(o)
	a.podSpec()
}

func (b *batch) deployment(o *object) {
	a, spec := b.controller(o)
	if a.strategy(spec.at("strategy"), usualShare, usualShare, schemas.StrategyRecreate) == schemas.StrategyRecreate {
		a.Strategy = schemas.Strategy{Type: schemas.StrategyRecreate}
	} else if given := spec.at("strategy", "rollingUpdate"); len(given.parts) == 0 ||
		o.stored && a.Strategy.RollingUpdate == (schemas.RollingUpdate{MaxSurge: usualShare, MaxUnavailable: usualShare}) {
		a.Strategy = schemas.Strategy{}
	}
	a.podSpec()
}

// strategy reads a rolling update with its defaults, and returns the type, which may also be other.
func (a *app) strategy(from *field, surge, unavailable schemas.IntOrString, other string) string {
	a.object.origins["spec.strategy"] = from
	a.Strategy.RollingUpdate = schemas.RollingUpdate{MaxSurge: surge, MaxUnavailable: unavailable}
	from.at("rollingUpdate").copyTo(&a.Strategy.RollingUpdate)
	from.at("rollingUpdate").enter()
	return from.at("type").choice("RollingUpdate", other)
}

// oneByOne reads the strategy of a workload whose old pod stops before its successor starts.
func (a *app) oneByOne(from *field) {
	if a.strategy(from, "0", "1", "OnDelete") == "OnDelete" {
		from.at("type").lose(loss{refused: true, instead: "a change would restart the tasks by itself", remedy: "use RollingUpdate, and hold changes back with skerry rollout pause"})
	}
}

func (b *batch) daemonSet(o *object) {
	a, spec := b.controller(o)
	a.EveryNode = true
	a.oneByOne(spec.at("updateStrategy"))
	a.podSpec()
}

func (b *batch) statefulSet(o *object) {
	a, spec := b.controller(o)
	a.oneByOne(spec.at("updateStrategy"))
	a.podName = o.meta.Name + "-" + replicaNumber
	spec.at("serviceName").take() // a replica has its name in every Service that selects it
	a.replicaVolumes(spec.at("volumeClaimTemplates"))
	a.podSpec()
	if !a.HostNetwork {
		a.Hostname = a.podName
	}
	// Kubernetes never runs two of one pod. A task with a lasting volume never leaves its node.
	if !a.pinned() {
		a.WhenDisconnected = schemas.DisconnectedStop
	}
	if order := spec.at("podManagementPolicy"); order.choice("OrderedReady", "Parallel") == "OrderedReady" && spec.at("replicas").number(1) > 1 {
		order.warn("the replicas start together, and not in order", "write Parallel, if they can wait for each other")
	}
}

func (b *batch) pod(o *object) {
	a := b.newApp(o, o.field)
	a.podName = o.meta.Name
	switch a.pod.at("restartPolicy").choice("Always", "OnFailure", "Never") {
	case "Never":
		a.Job = &schemas.JobSpec{BackoffLimit: new(0)}
	case "OnFailure":
		a.Job = &schemas.JobSpec{}
	default:
		a.ProgressDeadlineSeconds = usualDeadlineSeconds
	}
	if a.Job != nil {
		o.origins["spec.job"] = a.pod
		a.pod.copyTo(a.Job, "activeDeadlineSeconds")
	}
	a.podSpec()
}

func (b *batch) job(o *object) { b.run(o, o.at("spec")) }

// run reads a Job's spec.
func (b *batch) run(o *object, spec *field) *app {
	a := b.newApp(o, spec.at("template"))
	spec.at("selector").take()
	spec.at("manualSelector").take()
	a.pod.at("restartPolicy").choice("Never", "OnFailure")
	a.Job, a.Replicas = &schemas.JobSpec{}, new(spec.at("parallelism").number(1))
	o.origins["spec.job"], o.origins["spec.replicas"] = spec, spec.at("parallelism")
	spec.copyTo(a.Job)
	if spec.at("completions").present {
		a.Replicas = new(min(*a.Replicas, max(a.Job.Completions, 0)))
	}
	if a.Job.Completions == *a.Replicas {
		a.Job.Completions = 0 // the same as none
	}
	a.indexed = spec.at("completionMode").choice("NonIndexed", "Indexed") == "Indexed"
	if a.podSpec(); a.indexed && !a.HostNetwork {
		a.Hostname = cmp.Or(a.Hostname, o.meta.Name+"-"+replicaNumber)
		a.pod.at("subdomain").take()
	}
	return a
}

func (b *batch) cronJob(o *object) {
	spec := o.at("spec")
	a := b.run(o, spec.at("jobTemplate", "spec"))
	spec.at("jobTemplate", "metadata", "name").take() // Kubernetes does not read it either
	spec.copyTo(a.Job)
	a.Job.Suspend = a.Job.Suspend || spec.at("jobTemplate", "spec", "suspend").flag()
	for _, name := range []string{"schedule", "timeZone", "concurrencyPolicy", "startingDeadlineSeconds"} {
		o.origins[specPath.Field("job").Field(name)] = spec.at(name)
	}
	if a.Job.Schedule == "" {
		spec.at("schedule").fail("is required", `write one as for cron, such as "0 3 * * *"`)
	}
	if policy := spec.at("concurrencyPolicy"); cmp.Or(policy.value, "Allow") == "Allow" {
		policy.warn("Allow, the default, becomes Forbid: runs never overlap", "write Forbid or Replace")
		a.Job.ConcurrencyPolicy = ""
	}
}
