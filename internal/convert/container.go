package convert

import (
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

var unconfined = loss{instead: "Docker's default profile applies", remedy: "if that forbids too much, use privileged mode"}

// container reads one, which will be at path in the manifest.
func (a *app) container(from *field, path kinds.Path) schemas.ContainerSpec {
	var c schemas.ContainerSpec
	a.object.origins[path] = from
	from.copyTo(&c, "name", "image", "command", "args", "workingDir", "envFrom", "readinessProbe", "livenessProbe", "startupProbe", "lifecycle")
	for _, words := range [][]string{c.Command, c.Args} {
		for i, word := range words {
			words[i] = halveDollars(word)
		}
	}
	// Any other policy is met by resolving the tag afresh for each rollout.
	if from.at("imagePullPolicy").choice("IfNotPresent", "Always", "Never") == "Never" {
		c.ImagePullPolicy = schemas.PullNever
	}
	from.at("lifecycle").enter()
	for name, probe := range map[string]*schemas.Probe{"readinessProbe": c.ReadinessProbe, "livenessProbe": c.LivenessProbe, "startupProbe": c.StartupProbe} {
		if grpc := from.at(name, "grpc"); grpc.present {
			probe.TCPSocket = &schemas.TCPAction{Port: schemas.IntOrString(grpc.at("port").value)}
			a.object.origins[path.Field(name).Field("tcpSocket")] = grpc
			grpc.warn("becomes a check that the port takes a connection", "to ask the service itself, run a gRPC client with exec")
		}
	}
	if tcp := from.at("lifecycle", "preStop", "tcpSocket"); tcp.present {
		c.Lifecycle.PreStop = nil
	}
	a.numberPorts(&c, from)
	a.resources(&c, from.at("resources"), path)
	a.env(&c, from, path)
	a.mounts(&c, from.at("volumeMounts"), path)
	a.security(&c.SecurityContext, a.pod.at("securityContext"), path)
	a.security(&c.SecurityContext, from.at("securityContext"), path)
	return c
}

// security lays the context of a pod or container over what is there.
func (a *app) security(to *schemas.SecurityContext, from *field, path kinds.Path) {
	from.copyTo(to)
	from.enter()
	for _, part := range from.parts {
		a.object.origins[path.Field("securityContext").Field(part.name)] = part
		if part.at("type").value == "Unconfined" && !part.read {
			part.lose(unconfined)
		}
	}
}
