package kinds

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kubeobject"
	"github.com/skerry-edge/skerry/schemas"
)

const maxPropagated = 500

const sendSecrets = "the log keeps a Propagation for good, so put the values in a Skerry Secret, and name that in spec.secrets"

// propagated is an object that has been admitted.
type propagated struct {
	kubeobject.Ref
	body json.RawMessage
}

func admitPropagation(_ string, spec *schemas.PropagationSpec, errs *FieldErrors) {
	admitClusterSelector("spec.clusters", spec.Clusters, errs)
	if spec.LeastLoaded != nil {
		errs.checkRange("spec.leastLoaded", *spec.LeastLoaded, 1, maxClusterNames)
	}
	for i, kind := range spec.MayDelete {
		if kind != kubeobject.KindNamespace && kind != kubeobject.KindDefinition {
			errs.add(Path("spec.mayDelete").Index(i), fmt.Sprintf("%.80q is not a kind that is spared", kind), "write Namespace or CustomResourceDefinition; other kinds are always deleted")
		}
	}
	spec.MayDelete = asSet(spec.MayDelete)
	if len(spec.Objects)+len(spec.Secrets) == 0 {
		errs.add("spec.objects", "is empty", "add a Kubernetes object or, to remove all that it has sent, delete the Propagation")
	}
	if !errs.checkCount("spec.objects", len(spec.Objects)+len(spec.Secrets), maxPropagated) {
		return
	}
	seen := map[kubeobject.Ref]Path{}
	once := func(path Path, ref kubeobject.Ref) {
		if first, twice := seen[ref]; twice {
			errs.add(path, fmt.Sprintf("%.300s is also %s", ref, first), "remove or rename one of them")
		}
		seen[ref] = path
	}
	var objects []propagated
	for i := range spec.Objects {
		path := Path("spec.objects").Index(i)
		if object, ok := admitObject(path, spec.Objects[i], errs); ok {
			once(path, object.Ref)
			spec.Objects[i], objects = object.body, append(objects, object)
		}
	}
	for i := range spec.Secrets {
		path, secret := Path("spec.secrets").Index(i), &spec.Secrets[i]
		if admitPropagatedSecret(path, secret, errs) {
			once(path, kubeobject.Ref{Kind: "Secret", Namespace: secret.Namespace, Name: secret.Name})
		}
	}
	if len(objects) == len(spec.Objects) {
		admitClusterOverrides(spec.Overrides, objects, errs)
	}
}

var (
	apiVersionForm = regexp.MustCompile(`^([a-z0-9][-a-z0-9.]{0,252}/)?[a-z][-a-z0-9]{0,62}$`)
	kindForm       = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]{0,62}$`)
	// serverFields of the metadata come with what kubectl get prints, and mean nothing in another cluster.
	serverFields = []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink", "ownerReferences"}
)

// lastApplied is kubectl's copy of an object, which has a Secret's values too.
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// admitObject checks what is true of every kind. The rest is for each cluster to judge.
func admitObject(path Path, object json.RawMessage, errs *FieldErrors) (_ propagated, ok bool) {
	fields, before := kubeobject.Decode(object), len(*errs)
	if fields == nil {
		errs.add(path, "is not a Kubernetes object", "write one with an apiVersion, a kind and metadata")
		return propagated{}, false
	}
	ref, _ := kubeobject.Identify(fields)
	if apiVersion, _ := fields["apiVersion"].(string); apiVersion == schemas.APIVersion {
		errs.add(path.Field("apiVersion"), "is Skerry's own, which no cluster knows", "apply it as a manifest of its own")
	} else if !apiVersionForm.MatchString(apiVersion) {
		errs.add(path.Field("apiVersion"), "is missing or malformed", "write one such as v1 or apps/v1")
	}
	if _, items := fields["items"]; items && strings.HasSuffix(ref.Kind, "List") {
		errs.add(path.Field("kind"), "is a list", "put its items in spec.objects themselves")
		return propagated{}, false
	} else if !kindForm.MatchString(ref.Kind) {
		errs.add(path.Field("kind"), "is missing or malformed", "write one such as ConfigMap")
	}
	metadata, _ := fields["metadata"].(kubeobject.Fields)
	if ref.Name == "" {
		errs.add(path.Field("metadata").Field("name"), "is required, as text", "give the object a name; a generateName cannot be applied")
	} else if len(ref.Name) > maxDomainBytes || ref.Name == "." || ref.Name == ".." || strings.ContainsFunc(ref.Name, func(r rune) bool { return r < ' ' || r == '/' || r == '%' }) {
		errs.add(path.Field("metadata").Field("name"), fmt.Sprintf("%.80q is not a valid name", ref.Name), "use up to 253 characters, without '/' or '%'")
	}
	if namespace := metadata["namespace"]; namespace == nil || namespace == "" {
		delete(metadata, "namespace")
	} else if ref.Namespace == "" {
		errs.add(path.Field("metadata").Field("namespace"), "must be text", "write one value, in quotes")
	} else {
		errs.check(path.Field("metadata").Field("namespace"), schemas.CheckName(ref.Namespace))
	}
	for _, field := range serverFields {
		delete(metadata, field)
	}
	annotations, _ := metadata["annotations"].(kubeobject.Fields)
	delete(annotations, lastApplied)
	delete(fields, "status")
	checkTexts(path.Field("metadata"), metadata, errs)
	checkNoValues(path, ref, fields, errs)
	body := kubeobject.Encode(fields)
	checkNoNUL(path, body, errs)
	return propagated{ref, body}, len(*errs) == before
}

// checkTexts catches the commonest slip in YAML, before every cluster does.
func checkTexts(path Path, metadata kubeobject.Fields, errs *FieldErrors) {
	for _, field := range []string{"labels", "annotations"} {
		values, isMapping := metadata[field].(kubeobject.Fields)
		if !isMapping && metadata[field] != nil {
			errs.add(path.Field(field), "must be a mapping", "write each as KEY: VALUE")
		}
		for _, key := range sortedKeys(values) {
			if _, isText := values[key].(string); !isText && values[key] != nil {
				errs.add(path.Field(field).Field(key), "must be text", "put the value in quotes")
			}
		}
	}
}

// checkNoValues refuses those of a Secret, also under a kind that is misspelt by its case. No error quotes one.
func checkNoValues(path Path, ref kubeobject.Ref, fields kubeobject.Fields, errs *FieldErrors) {
	if ref.Group != "" || !strings.EqualFold(ref.Kind, "Secret") {
		return
	}
	for _, field := range sortedKeys(fields) {
		values, isMapping := fields[field].(kubeobject.Fields)
		switch field {
		case "apiVersion", "kind", "metadata", "type", "immutable":
		default:
			if fields[field] != nil && (!isMapping || len(values) > 0) {
				errs.add(path.Field(field), "may hold a Secret's values", sendSecrets)
			}
		}
	}
}

func checkNoNUL(path Path, encoded []byte, errs *FieldErrors) {
	if bytes.Contains(bytes.ReplaceAll(encoded, []byte(`\\`), nil), []byte(`\u0000`)) {
		errs.checkText(path, "\x00")
	}
}

func admitPropagatedSecret(path Path, secret *schemas.PropagatedSecret, errs *FieldErrors) bool {
	before := len(*errs)
	if secret.From == "" {
		errs.add(path.Field("from"), "is required", "name a Skerry Secret")
	} else {
		errs.check(path.Field("from"), CheckConfigName(secret.From))
	}
	if secret.Name != "" {
		errs.check(path.Field("name"), CheckConfigName(secret.Name))
	}
	if secret.Namespace == "" {
		errs.add(path.Field("namespace"), "is required", "name the namespace that it goes to in each cluster")
	} else {
		errs.check(path.Field("namespace"), schemas.CheckName(secret.Namespace))
	}
	secret.Name, secret.Tenant = cmp.Or(secret.Name, secret.From), cmp.Or(secret.Tenant, schemas.DefaultTenant)
	errs.check(path.Field("tenant"), schemas.CheckName(secret.Tenant))
	return len(*errs) == before
}
