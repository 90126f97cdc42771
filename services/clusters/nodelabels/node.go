package nodelabels

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skerry-edge/skerry/internal/core/kinds"
)

const (
	// fieldManager owns the labels, by server-side apply.
	fieldManager = "skerry-labels"
	// annotation has a Node's readings.
	annotation    = "skerry/metric-labels"
	storedVersion = 1
)

// stored is the annotation's value. A kubelet may write that too, so it never says which label to set.
type stored struct {
	Version  int                `json:"v"`
	Readings map[string]reading `json:"readings"`
}

// reading is a metric's value on one node, and since when it has had it.
type reading struct {
	Generation uint64 `json:"generation"`
	Value      uint64 `json:"value"`
	Since      int64  `json:"since"`
}

// node is what the agent keeps of one.
type node struct {
	uid       types.UID
	addresses []string
	readings  map[string]reading
	// own has the labels that Skerry owns, and noted whether it owns the annotation. foreign has the labels that it does not own alone.
	own     map[string]string
	noted   bool
	foreign map[string]bool
}

// owned is the part of a managed fields entry that matters here.
type owned struct {
	Metadata struct {
		Labels      map[string]struct{} `json:"f:labels"`
		Annotations map[string]struct{} `json:"f:annotations"`
	} `json:"f:metadata"`
}

func summarise(given *corev1.Node) node {
	n := node{uid: given.UID, own: map[string]string{}, foreign: map[string]bool{}}
	for _, address := range given.Status.Addresses {
		n.addresses = append(n.addresses, address.Address)
	}
	var kept stored
	if json.Unmarshal([]byte(given.Annotations[annotation]), &kept) == nil && kept.Version == storedVersion {
		n.readings = kept.Readings
	}
	for _, entry := range given.ManagedFields {
		var fields owned
		if entry.FieldsV1 != nil {
			encoded, _ := entry.FieldsV1.MarshalJSON()
			_ = json.Unmarshal(encoded, &fields) // the API server wrote it
		}
		ours := entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
		_, noted := fields.Metadata.Annotations["f:"+annotation]
		n.noted = n.noted || ours && noted
		for key, value := range given.Labels {
			if _, has := fields.Metadata.Labels["f:"+key]; has && ours {
				n.own[key] = value
			} else if has {
				n.foreign[key] = true
			}
		}
	}
	for key := range given.Labels {
		if _, ours := n.own[key]; !ours {
			n.foreign[key] = true
		}
	}
	return n
}

// marks is all that Skerry is to own on a Node.
type marks struct {
	readings map[string]reading
	labels   map[string]string
}

// marksFor keeps those of some readings that belong to the metrics, and whose labels are free. Where metrics share a label, the latest counts.
func (n *node) marksFor(readings map[string]reading, metrics map[string]metric) marks {
	next := marks{readings: map[string]reading{}, labels: map[string]string{}}
	for _, name := range slices.SortedFunc(maps.Keys(readings), func(a, b string) int {
		return cmp.Or(cmp.Compare(readings[a].Since, readings[b].Since), cmp.Compare(a, b))
	}) {
		r, m := readings[name], metrics[name]
		if m.Label == "" || m.generation != r.Generation || r.Since < 0 || !n.free(m.Label) {
			continue
		}
		if next.readings[name], next.labels[m.Label] = r, strconv.FormatUint(r.Value, 10); n.free(m.TimeLabel) {
			next.labels[m.TimeLabel] = strconv.FormatInt(r.Since, 10)
		}
	}
	return next
}

func (n *node) free(label string) bool { return !n.foreign[label] && !kinds.KubernetesLabel(label) }

func (n *node) has(m marks) bool {
	return maps.Equal(n.own, m.labels) && n.noted == (len(m.readings) > 0) && (!n.noted || maps.Equal(n.readings, m.readings))
}

// patch is for server-side apply. The UID keeps it from making a Node that has been deleted.
func (m marks) patch(name string, uid types.UID, resourceVersion string) []byte {
	object := metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid, ResourceVersion: resourceVersion, Labels: m.labels},
	}
	if len(m.readings) > 0 {
		encoded, _ := json.Marshal(stored{storedVersion, m.readings}) // numbers always encode
		object.Annotations = map[string]string{annotation: string(encoded)}
	}
	encoded, _ := json.Marshal(object) // so do strings
	return encoded
}
