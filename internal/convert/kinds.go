package convert

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// Objects are converted in stages, as the later ones change the apps of the earlier.
const (
	stageOwn = iota
	stageScale
	stagePorts
	stageRoutes
	stageBudget
	stages
)

type kind struct {
	// groups are those of its apiVersion, today's first. The core group is empty.
	groups  []string
	shape   reflect.Type
	stage   int
	convert func(*batch, *object)
}

var (
	coreGroup  = []string{""}
	appsGroups = []string{"apps", "extensions"}
)

var kindsByName = map[string]kind{
	"Deployment":              {appsGroups, reflect.TypeFor[appsv1.Deployment](), stageOwn, (*batch).deployment},
	"ReplicaSet":              {appsGroups, reflect.TypeFor[appsv1.ReplicaSet](), stageOwn, (*batch).replicaSet},
	"ReplicationController":   {coreGroup, reflect.TypeFor[corev1.ReplicationController](), stageOwn, (*batch).replicaSet},
	"DaemonSet":               {appsGroups, reflect.TypeFor[appsv1.DaemonSet](), stageOwn, (*batch).daemonSet},
	"StatefulSet":             {appsGroups, reflect.TypeFor[appsv1.StatefulSet](), stageOwn, (*batch).statefulSet},
	"Pod":                     {coreGroup, reflect.TypeFor[corev1.Pod](), stageOwn, (*batch).pod},
	"Job":                     {[]string{"batch"}, reflect.TypeFor[batchv1.Job](), stageOwn, (*batch).job},
	"CronJob":                 {[]string{"batch"}, reflect.TypeFor[batchv1.CronJob](), stageOwn, (*batch).cronJob},
	"ConfigMap":               {coreGroup, reflect.TypeFor[corev1.ConfigMap](), stageOwn, (*batch).configMap},
	"Secret":                  {coreGroup, reflect.TypeFor[corev1.Secret](), stageOwn, (*batch).secret},
	"PersistentVolumeClaim":   {coreGroup, reflect.TypeFor[corev1.PersistentVolumeClaim](), stageOwn, (*batch).claim},
	"Namespace":               {coreGroup, reflect.TypeFor[corev1.Namespace](), stageOwn, (*batch).namespace},
	"PriorityClass":           {[]string{"scheduling.k8s.io"}, reflect.TypeFor[schedulingv1.PriorityClass](), stageOwn, (*batch).priorityClass},
	"HorizontalPodAutoscaler": {[]string{"autoscaling"}, reflect.TypeFor[autoscaler](), stageScale, (*batch).autoscaler},
	"Service":                 {coreGroup, reflect.TypeFor[corev1.Service](), stagePorts, (*batch).service},
	"NetworkPolicy":           {[]string{"networking.k8s.io", "extensions"}, reflect.TypeFor[networkingv1.NetworkPolicy](), stageOwn, (*batch).networkPolicy},
	"Ingress":                 {[]string{"networking.k8s.io", "extensions"}, reflect.TypeFor[ingress](), stageRoutes, (*batch).ingress},
	"PodDisruptionBudget":     {[]string{"policy"}, reflect.TypeFor[policyv1.PodDisruptionBudget](), stageBudget, (*batch).budget},
	kindOther:                 {nil, reflect.TypeFor[Other](), stageOwn, (*batch).other},
}

// kindOther stands for every kind that is not converted.
const kindOther = ""

// Other is as much as is read of an object whose kind is not converted.
type Other struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        struct {
		Name string `json:"name"`
	} `json:"metadata"`
}

const (
	noAPI      = "tasks have no Kubernetes API to call"
	noNetworks = "say the same in a NetworkPolicy of networking.k8s.io/v1"
	noRoutes   = "write a Route or an Ingress, or reach the app at its tasks' published ports, which skerry get tasks lists"
	ofCluster  = "it describes a cluster, and nothing that runs"
)

// otherKinds has what to say of some kinds that are not converted. It has all those of the groups without a domain.
var otherKinds = map[string]loss{
	"NetworkPolicy":                  {refused: true, remedy: noNetworks},
	"AdminNetworkPolicy":             {refused: true, remedy: noNetworks},
	"BaselineAdminNetworkPolicy":     {refused: true, remedy: noNetworks},
	"GlobalNetworkPolicy":            {refused: true, remedy: noNetworks},
	"CiliumNetworkPolicy":            {refused: true, remedy: noNetworks},
	"CiliumClusterwideNetworkPolicy": {refused: true, remedy: noNetworks},
	"AuthorizationPolicy":            {refused: true, remedy: noNetworks},
	"PeerAuthentication":             {refused: true, remedy: noNetworks},
	"PersistentVolume":               {refused: true, remedy: "mount its data on the nodes and use a hostPath volume, or remove it to start with an empty one"},
	"Kustomization":                  {refused: true, remedy: "apply what it builds: kubectl kustomize DIR | skerry apply -f -"},
	"ServiceAccount":                 {remedy: noAPI},
	"Role":                           {remedy: noAPI},
	"RoleBinding":                    {remedy: noAPI},
	"ClusterRole":                    {remedy: noAPI},
	"ClusterRoleBinding":             {remedy: noAPI},
	"IngressClass":                   {remedy: "every gateway serves every Route"},
	"ClusterIssuer":                  {remedy: "an admin can apply a CertificateIssuer of that name"},
	"Gateway":                        {remedy: noRoutes},
	"HTTPRoute":                      {remedy: noRoutes},
	"Endpoints":                      {remedy: "give its Service a selector, or use type: ExternalName"},
	"ResourceQuota":                  {remedy: "an admin can set a quota in the Tenant"},
	"LimitRange":                     {remedy: "write requests and limits in each container"},
	"PodSecurityPolicy":              {remedy: "a Tenant says what its apps may use of a host"},
	"StorageClass":                   {remedy: "every volume is on its node's own disk"},
	"PodTemplate":                    {remedy: "put it in a Deployment or a Job"},
	"Node":                           {remedy: ofCluster},
	"Event":                          {remedy: ofCluster},
	"Binding":                        {remedy: ofCluster},
	"ComponentStatus":                {remedy: ofCluster},
	"ControllerRevision":             {remedy: ofCluster},
}

// Recognises reports whether an object with these is meant for Kubernetes, and not for Skerry.
func Recognises(apiVersion, kindName string) bool {
	if apiVersion == "" || strings.HasPrefix(strings.ToLower(apiVersion), "skerry") {
		return false
	}
	own, isOwn := kinds.Lookup(kindName)
	_, shared := kindsByName[own.Name]
	return !isOwn || shared || strings.Contains(apiVersion, ".")
}

// TypeOf gives an Object's Kind, and the type of its JSON. Every version of a kind is read as today's.
func TypeOf(apiVersion, kindName string) (string, reflect.Type, kinds.FieldErrors) {
	group, version, grouped := strings.Cut(apiVersion, "/")
	if !grouped {
		group, version = "", group
	}
	k, converted := kindsByName[kindName]
	_, known := otherKinds[kindName]
	// In a group with a domain, a slip would pass for a custom resource.
	for name, meant := range kindsByName {
		if !converted && slices.Contains(meant.groups, group) && strings.Contains(group, ".") && strings.EqualFold(name, strings.Trim(kindName, ". ")) {
			return "", nil, kinds.FieldErrors{{Path: "kind", Problem: fmt.Sprintf("%.80q is not a kind of %.80q", kindName, apiVersion), Remedy: "write " + name}}
		}
	}
	switch {
	case kindName == "":
		return "", nil, kinds.FieldErrors{{Path: "kind", Problem: "is required", Remedy: "say what this is, such as Deployment"}}
	case converted && slices.Contains(k.groups, group) && strings.HasPrefix(version, "v"):
		return kindName, k.shape, nil
	case known || strings.Contains(group, "."):
		return kindOther, reflect.TypeFor[Other](), nil
	case converted:
		return "", nil, kinds.FieldErrors{{
			Path: "apiVersion", Problem: fmt.Sprintf("%.80q has no %s", apiVersion, kindName), Remedy: "write " + strings.TrimPrefix(k.groups[0]+"/v1", "/"),
		}}
	}
	return "", nil, kinds.FieldErrors{{
		Path: "kind", Problem: fmt.Sprintf("%.80q is not a kind of %.80q", kindName, apiVersion),
		Remedy: "check its spelling and capitals, as in Deployment or ConfigMap; Skerry's own kinds have apiVersion: " + schemas.APIVersion,
	}}
}

func (*batch) other(o *object) {
	o.take()
	kind := o.at("kind")
	title, lost := strings.TrimSuffix(fmt.Sprintf("%.80s %.80q", kind.value, o.called), ` ""`), otherKinds[kind.value]
	if lost.remedy == "" {
		o.Unknown = o.called
	}
	if lost.refused {
		kind.refuse(title+" cannot be honoured, and without it the apps would not be as safe or have the same data", lost.remedy)
	} else {
		kind.warn(title+" is left out, as Skerry has nothing like it", cmp.Or(lost.remedy, "check that no app depends on it"))
	}
}

func (*batch) namespace(o *object) {
	o.take().at("kind").warn(o.title()+" gives no manifest, and its labels are left out", "a namespace is the tenant of that name, which need not be made, and only an admin can label")
}

func (*batch) priorityClass(o *object) {
	o.take().at("kind").warn(o.title()+" gives no manifest", "its value is the priority of the workloads that name it in the same apply, and of no others")
}

func join(words []string) string { return strings.Join(words, ", ") }
