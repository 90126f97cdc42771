package convert

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func (a *app) addVolume(volume schemas.VolumeSpec, from *field) {
	a.object.origins[specPath.Field("volumes").Index(len(a.Volumes))] = from
	a.Volumes = append(a.Volumes, volume)
}

func (a *app) pinned() bool {
	return slices.ContainsFunc(a.Volumes, func(v schemas.VolumeSpec) bool { return v.Local != nil || v.Claim != nil })
}

func (a *app) volumes() {
	templates := a.Volumes
	a.object.origins["spec.volumes"] = a.pod.at("volumes")
	for _, from := range a.pod.at("volumes").parts {
		var volume schemas.VolumeSpec
		from.copyTo(&volume)
		if slices.ContainsFunc(templates, func(v schemas.VolumeSpec) bool { return v.Name == volume.Name }) {
			from.warn("is left out, as in Kubernetes: a claim template has the same name", "remove it")
			continue
		}
		if a.isInjected(from) {
			a.omitted[from.take().at("name").value] = true
			continue
		}
		for _, source := range from.parts {
			a.source(&volume, source)
		}
		if len(from.parts) == 1 {
			volume.EmptyDir = &schemas.EmptyDir{} // Kubernetes' default
		}
		if a.omitted[volume.Name] = volume == (schemas.VolumeSpec{Name: volume.Name}); !a.omitted[volume.Name] {
			a.addVolume(volume, from)
		}
	}
}

// isInjected reports whether a volume is the service account's, which an API server adds to every pod.
func (a *app) isInjected(volume *field) bool {
	name := volume.at("name").value
	return strings.HasPrefix(name, "kube-api-access-") && volume.at("projected").present ||
		a.object.stored && strings.HasPrefix(name, a.pod.at("serviceAccountName").value+"-token-") && volume.at("secret", "secretName").value == name
}

// source completes a volume whose source is not simply copied. It sets none if the volume is left out.
func (a *app) source(volume *schemas.VolumeSpec, from *field) {
	switch from.name {
	case "name", "configMap", "secret", "hostPath":
	case "emptyDir":
		volume.EmptyDir.SizeLimit = from.at("sizeLimit").amount()
	case "persistentVolumeClaim":
		if a.EveryNode {
			from.lose(loss{refused: true, instead: "the nodes would not share one volume", remedy: "use a hostPath volume, which gives each node its own"})
			volume.Claim = nil
		} else if a.batch.named[objectKey{"PersistentVolumeClaim", a.object.tenant, volume.Claim.ClaimName}] == nil {
			from.at("claimName").warn(fmt.Sprintf("the volume %.80q %s", volume.Claim.ClaimName, madeOnUse), "if the app expects data there, copy it in")
		}
	case "ephemeral":
		volume.EmptyDir = &schemas.EmptyDir{}
		from.warn("becomes an emptyDir, whose size is not bounded", "write emptyDir")
	case "downwardAPI":
		from.lose(loss{instead: "the files are not there", remedy: "use variables with fieldRef"})
	case "projected":
		a.projected(volume, from)
	default:
		from.lose(loss{
			refused: true, instead: "Skerry cannot mount this kind of volume, and the app would be without its data",
			remedy: "mount it on the nodes and use hostPath, or use a persistentVolumeClaim for an empty volume on one node",
		})
	}
}

// projected reads a volume of several sources, of which one may be a ConfigMap or Secret.
func (a *app) projected(volume *schemas.VolumeSpec, from *field) {
	for _, item := range from.at("sources").parts {
		for _, source := range item.parts {
			switch {
			case source.name != "configMap" && source.name != "secret":
				source.lose(loss{instead: "its files are not there"})
			case volume.ConfigMap != nil || volume.Secret != nil:
				source.lose(loss{refused: true, instead: "a volume has the files of only one ConfigMap or Secret", remedy: "give each its own volume, and mount the files with subPath"})
			case source.name == "configMap":
				source.copyTo(&volume.ConfigMap)
				from.copyTo(volume.ConfigMap, "defaultMode")
			default:
				source.copyTo(&volume.Secret)
				from.copyTo(volume.Secret, "defaultMode")
				volume.Secret.SecretName = source.at("name").text()
			}
		}
	}
	from.at("defaultMode").take()
}

func (a *app) mounts(c *schemas.ContainerSpec, mounts *field, container kinds.Path) {
	for _, from := range mounts.parts {
		var mount schemas.VolumeMount
		if from.copyTo(&mount); a.omitted[mount.Name] {
			from.take()
			continue
		}
		if mount.MountPath != "" {
			mount.MountPath = path.Join("/", mount.MountPath)
		}
		if expression := from.at("subPathExpr"); expression.value != "" {
			if mount.SubPath = a.expand(expression, c); strings.Contains(mount.SubPath, "$(") {
				expression.lose(loss{refused: true, instead: "the tasks would write to one folder", remedy: "use subPath, or a volume for each replica"})
			}
		}
		if propagation := from.at("mountPropagation"); propagation.value == "Bidirectional" {
			propagation.lose(loss{refused: true, instead: "the node would not see what the container mounts", remedy: "mount it on the node itself"})
		}
		a.object.origins[container.Field("volumeMounts").Index(len(c.VolumeMounts))] = from
		c.VolumeMounts = append(c.VolumeMounts, mount)
	}
}

const madeOnUse = "is made empty on the node where a task first mounts it, and every task that mounts it then runs there"

// replicaVolumes reads a StatefulSet's volumeClaimTemplates.
func (a *app) replicaVolumes(templates *field) {
	for _, from := range templates.parts {
		for _, name := range []string{"apiVersion", "kind", "metadata", "status"} {
			from.at(name).take()
		}
		name := from.at("metadata", "name")
		a.object.origins[specPath.Field("volumes").Index(len(a.Volumes)).Field("name")] = name
		a.addVolume(schemas.VolumeSpec{Name: name.value, Local: &schemas.LocalSource{}}, from)
		from.at("spec", "accessModes").take() // only one replica mounts it
		claimSpec(from.at("spec"))
	}
}

func (*batch) claim(o *object) {
	o.unstored()
	o.at("kind").warn(o.title()+" gives no manifest: the volume "+madeOnUse, "it stays until skerry delete volume")
	for _, mode := range o.at("spec", "accessModes").parts {
		instead := map[string]string{
			"ReadWriteMany":    "a volume is on one node, and tasks on others could not share its data",
			"ReadOnlyMany":     "a volume is on one node, and starts without data to read",
			"ReadWriteOncePod": "two tasks on its node could write to it at once",
		}[mode.choice("ReadWriteOnce", "ReadWriteMany", "ReadOnlyMany", "ReadWriteOncePod")]
		if instead != "" {
			mode.refuse(mode.value+" cannot be honoured: "+instead, "write ReadWriteOnce if all its tasks may share one node, or mount shared storage on the nodes and use hostPath")
		}
	}
	claimSpec(o.at("spec"))
}

func claimSpec(spec *field) {
	spec.enter()
	if selector := spec.at("selector"); selector.asks() {
		selector.lose(losses["volumeName"])
	}
	if size := requested(spec.at("resources"), "storage"); size.present {
		size.warn(size.value+" is neither reserved nor enforced", "see that the node's disk has room")
	}
}
