package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// ServerFields are those that only an API server writes. They need not be read.
var ServerFields = []kinds.Path{"status", "metadata.managedFields", "metadata.clusterName", "spec.templateGeneration"}

var (
	serverMetadata = []string{
		"uid", "resourceVersion", "generation", "selfLink", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	}
	// serverAnnotations begin the names of those that a cluster or its tools add. Some hold a copy of the object, with a Secret's values.
	serverAnnotations = []string{
		"kubectl.kubernetes.io/", "deployment.kubernetes.io/", "deprecated.daemonset.", "batch.kubernetes.io/", "kubernetes.io/config.", "kubernetes.io/psp",
		"kubernetes.io/limit-ranger", "cni.projectcalico.org/", "kapp.k14s.io/original", "objectset.rio.cattle.io/", "meta.helm.sh/",
	}
	// serverLabels are added to pods by their controllers.
	serverLabels = []string{
		schemas.LabelTemplate, "controller-revision-hash", "pod-template-generation", "controller-uid", "batch.kubernetes.io/controller-uid",
		"job-name", "batch.kubernetes.io/job-name",
	}
	profileAnnotations = []string{"container.apparmor.security.beta.kubernetes.io/", "seccomp.security.alpha.kubernetes.io/", "container.seccomp.security.alpha.kubernetes.io/"}
)

func hasPrefix(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// passOver reports whether an object is not to be converted, as a cluster makes it by itself or Helm keeps it for later.
func (b *batch) passOver(o *object) bool {
	hook := o.at("metadata", "annotations", "helm.sh/hook")
	switch secretType := o.at("type"); {
	case b.owned(o):
		o.Owned = true
	case o.kind == "ConfigMap" && o.called == "kube-root-ca.crt", o.objectKey == objectKey{"Service", o.tenant, "kubernetes"} && o.stored:
	case secretType.value == "kubernetes.io/service-account-token" || strings.HasPrefix(secretType.value, "helm.sh/"):
		secretType.warn(o.title()+" is left out, as it is of use only in its cluster", "remove it")
	case hook.present && !strings.Contains(hook.value, "install") && !strings.Contains(hook.value, "upgrade"):
		hook.warn(fmt.Sprintf("%s is left out, as Helm makes it only for %.80q", o.title(), hook.value), "remove the annotation to apply it now")
	default:
		return false
	}
	return true
}

// owned reports whether another object of the batch made o, maybe through a ReplicaSet or Job that is not there.
func (b *batch) owned(o *object) bool {
	return slices.ContainsFunc(o.at("metadata", "ownerReferences").parts, func(owner *field) bool {
		key := objectKey{owner.at("kind").value, o.tenant, owner.at("name").value}
		above := objectKey{map[string]string{"ReplicaSet": "Deployment", "Job": "CronJob"}[key.kind], o.tenant, key.called[:max(0, strings.LastIndex(key.called, "-"))]}
		made := o.kind == "Pod" || o.kind == "ReplicaSet" || o.kind == "Job"
		return made && key.kind != o.kind && key.kind != kindOther && (b.named[key] != nil || above.kind != kindOther && b.named[above] != nil)
	})
}

// envelope reads what every object has, but for its labels and annotations.
func (o *object) envelope() {
	o.at("apiVersion").take()
	o.at("kind").take()
	meta := o.at("metadata")
	meta.at("namespace").take()
	for _, name := range serverMetadata {
		meta.at(name).take()
	}
	if o.stored {
		meta.at("generateName").take()
		meta.at("finalizers").take()
	}
}

// unstored reads the metadata of an object that gives no manifest.
func (o *object) unstored() {
	o.envelope()
	o.at("metadata").take()
}

// metadata reads that of an object that gives a manifest.
func (o *object) metadata() {
	o.envelope()
	meta := o.at("metadata")
	o.meta = schemas.Metadata{Name: o.called, Namespace: o.tenant, Labels: meta.at("labels").take().pairs(), Annotations: map[string]string{}}
	if prefix := meta.at("generateName"); o.called == "" && prefix.present {
		o.meta.Name = strings.TrimRight(prefix.value, "-.")
		o.origins["metadata.name"] = prefix
		prefix.warn(fmt.Sprintf("gives the one name %.80q, so a second apply makes no second object", o.meta.Name), "write metadata.name")
	}
	o.annotate(meta.at("annotations"))
	if hook := meta.at("annotations", "helm.sh/hook"); hook.present {
		hook.warn("has no effect: the object is applied together with the others", "apply it by itself, if the order matters")
	}
}

// dropDots is for the kinds whose names, unlike Kubernetes', have none.
func (o *object) dropDots(whose string) {
	if strings.Contains(o.meta.Name, ".") {
		o.meta.Name = strings.ReplaceAll(o.meta.Name, ".", "-")
		o.at("metadata", "name").warn(fmt.Sprintf("becomes %.80q, as %s name has no dots", o.meta.Name, whose), "use that name with skerry")
	}
}

func (o *object) annotate(annotations *field) {
	for _, a := range annotations.take().parts {
		if !hasPrefix(a.name, serverAnnotations) {
			o.meta.Annotations[a.name], o.origins[kinds.Path("metadata.annotations").Field(a.name)] = a.value, a
		}
	}
}

// podMetadata gives an app the labels of its pods. Other labels of the workload become annotations, as no selector of pods may match them.
func (o *object) podMetadata(meta *field) {
	own := o.meta.Labels
	o.meta.Labels, o.origins["metadata.labels"] = meta.at("labels").take().pairs(), meta.at("labels")
	for key, value := range own {
		if label, shared := o.meta.Labels[key]; !shared || label != value {
			o.meta.Annotations[key], o.origins[kinds.Path("metadata.annotations").Field(key)] = value, o.at("metadata", "labels", key)
		}
	}
	maps.DeleteFunc(o.meta.Labels, func(key, _ string) bool { return o.stored && slices.Contains(serverLabels, key) })
	meta.at("name").take() // Kubernetes does not read these in a template either
	meta.at("namespace").take()

	o.annotate(meta.at("annotations"))
	var idle []string
	for _, a := range meta.at("annotations").parts {
		switch profile := hasPrefix(a.name, profileAnnotations); {
		case profile && a.value == "unconfined":
			a.lose(unconfined)
		case profile && a.value != "runtime/default" && a.value != "docker/default":
			a.lose(loss{refused: true, instead: "Docker's default profile would apply", remedy: noProfiles})
		case !profile && strings.Contains(a.name, "/") && !hasPrefix(a.name, serverAnnotations) && !hasPrefix(a.name, []string{"checksum/", "helm.sh/", "skerry/"}):
			idle = append(idle, a.name)
		}
	}
	if idle != nil {
		meta.at("annotations").warn(fmt.Sprintf("nothing here acts on %.300s", join(idle)), "check that the app needs nothing that they would add")
	}
}

func (*batch) configMap(o *object) {
	var spec schemas.ConfigMapSpec
	o.copyTo(&spec)
	o.config(&spec)
}

func (*batch) secret(o *object) {
	var spec schemas.SecretSpec
	o.copyTo(&spec)
	o.config(&spec)
}

func (o *object) config(spec any) {
	o.metadata()
	o.origins["spec"] = o.field
	o.admit(o.kind, spec)
}
