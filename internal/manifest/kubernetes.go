package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	strict "sigs.k8s.io/json"

	"github.com/skerry-edge/skerry/internal/convert"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/plan"
	"github.com/skerry-edge/skerry/internal/core/yamltext"
	"github.com/skerry-edge/skerry/schemas"
)

// maxFleetBytes bounds a file that describes a fleet.
const maxFleetBytes = 1 << 30

// toJSON expands a YAML object as kubectl does.
func toJSON(node *yaml.Node) ([]byte, kinds.FieldErrors) {
	var value any // Kubernetes' types decode only from JSON
	err := node.Decode(&value)
	var encoded []byte
	if err == nil {
		encoded, err = json.Marshal(value)
	}
	if err != nil {
		problem := strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: unmarshal errors:")), " ")
		return nil, kinds.FieldErrors{{Problem: fmt.Sprintf("%.200s", problem), Remedy: "give each field once, with text for its name"}}
	}
	return encoded, nil
}

// decodeKubernetes reads one object. Only one that a person wrote is held to the fields that this version knows.
func decodeKubernetes[T any](data []byte, written bool) (*T, kinds.FieldErrors) {
	object := new(T)
	unknown, err := strict.UnmarshalStrict(data, object)
	if err != nil {
		mistake := kinds.FieldError{Problem: fmt.Sprintf("%.200s", err), Remedy: "write amounts such as 500m or 1Gi, and check the types of the fields"}
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(data, new(T))); ok {
			mistake = kinds.FieldError{Path: kinds.Path(wrong.Field), Problem: "cannot be a " + wrong.Value, Remedy: "write " + nameOf(wrong.Type)}
		}
		return nil, kinds.FieldErrors{mistake}
	}
	var errs kinds.FieldErrors
	for _, err := range unknown {
		if field, ok := errors.AsType[strict.FieldError](err); ok && written {
			errs = append(errs, kinds.FieldError{Path: kinds.Path(field.FieldPath()), Problem: "unknown field", Remedy: "check its spelling and its indentation"})
		}
	}
	return object, errs
}

func nameOf(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text, in quotes"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a mapping"
	case reflect.Bool:
		return "true or false"
	default:
		return "a whole number"
	}
}

// lineIn is the line of a field of an object or, if it is absent, of the nearest one around it.
func lineIn(node *yaml.Node, path kinds.Path) int {
	line := node.Line
	for _, step := range strings.FieldsFunc(string(path), func(r rune) bool { return strings.ContainsRune(`.[]"`, r) }) {
		node = resolve(node)
		if i, err := strconv.Atoi(step); err == nil && node.Kind == yaml.SequenceNode && i < len(node.Content) {
			node, line = node.Content[i], node.Content[i].Line
		} else if key, value := member(node, step); key != nil {
			node, line = value, key.Line
		} else {
			break
		}
	}
	return line
}

func member(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i], resolve(mapping.Content[i+1])
		}
	}
	return nil, &yaml.Node{}
}

// objectsIn lists the objects in a document: itself, or the items of a list or of a Kubernetes List.
func objectsIn(root *yaml.Node) []*yaml.Node {
	_, kind := member(root, "kind")
	if _, items := member(root, "items"); strings.HasSuffix(kind.Value, "List") && items.Kind == yaml.SequenceNode {
		root = items
	}
	if root.Kind == yaml.SequenceNode {
		return root.Content
	}
	return []*yaml.Node{root}
}

func isPod(object *yaml.Node) bool {
	_, apiVersion := member(object, "apiVersion")
	_, kind := member(object, "kind")
	return apiVersion.Value == "v1" && kind.Value == "Pod"
}

func (s *Set) readPod(object *yaml.Node) (schemas.Manifest, kinds.FieldErrors) {
	data, errs := toJSON(object)
	if errs != nil {
		return schemas.Manifest{}, errs
	}
	pod, errs := decodeKubernetes[corev1.Pod](data, true)
	if errs != nil {
		return schemas.Manifest{}, errs
	}
	if pod.Spec.PriorityClassName != "" && pod.Spec.Priority == nil {
		errs = append(errs, kinds.FieldError{Path: "spec.priorityClassName", Problem: "names a class that Skerry does not know", Remedy: "add its value as spec.priority"})
	}
	pod.Namespace = cmp.Or(pod.Namespace, s.Tenant)
	convert.Pin(pod)
	m, invalid := convert.Pod(pod)
	return m, append(errs, invalid...)
}

// item is one object of a fleet's file.
type item struct {
	data []byte
	line func(kinds.Path) int
}

// ReadFleet reads what kubectl get nodes,pods -A prints, as JSON or YAML. Namespaces may be in it too.
func ReadFleet(name string, now time.Time) (plan.Fleet, error) {
	data, err := readText(name, maxFleetBytes, "keep it within 1 GiB")
	if err != nil {
		return plan.Fleet{}, err
	}
	items, err := itemsIn(name, data)
	if err != nil {
		return plan.Fleet{}, err
	}
	byKind := map[string][]item{}
	for _, it := range items {
		var head struct{ Kind string }
		_ = json.Unmarshal(it.data, &head) // what has no kind is no node
		byKind[head.Kind] = append(byKind[head.Kind], it)
	}
	if len(byKind["Node"]) == 0 {
		return plan.Fleet{}, fmt.Errorf("%s has no Node; make it with kubectl get nodes,pods -A -o json", name)
	}
	fleet, mistakes := convert.NewFleet(now), &Set{}
	addEach(mistakes, name, byKind["Namespace"], fleet.AddNamespace)
	addEach(mistakes, name, byKind["Node"], fleet.AddNode)
	addEach(mistakes, name, byKind["Pod"], fleet.AddPod)
	return fleet.Finish(), mistakes.err()
}

func addEach[T any](mistakes *Set, name string, items []item, add func(*T) kinds.FieldErrors) {
	for _, it := range items {
		object, errs := decodeKubernetes[T](it.data, false)
		if errs == nil {
			errs = add(object)
		}
		for _, err := range errs {
			mistakes.failf("%s:%d: %v", name, it.line(err.Path), err)
		}
		if mistakes.full() {
			return
		}
	}
}

func itemsIn(name string, data []byte) ([]item, error) {
	var items []item
	// A cluster's JSON can be hundreds of megabytes, so its lines are looked for only after a mistake.
	var list struct{ Items []json.RawMessage }
	if json.Unmarshal(data, &list) == nil && len(list.Items) > 0 {
		for _, raw := range list.Items {
			items = append(items, item{data: raw, line: func(path kinds.Path) int {
				var document yaml.Node
				line := yamltext.LineAt(data, bytes.Index(data, raw))
				if yaml.Unmarshal(yamltext.FromJSON(raw), &document) == nil {
					line += lineIn(document.Content[0], path) - 1
				}
				return line
			}})
		}
		return items, nil
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(yamltext.FromJSON(data))); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return items, nil
		} else if err != nil {
			return nil, yamltext.SyntaxError(name, data, err)
		}
		for _, object := range objectsIn(document.Content[0]) {
			encoded, errs := toJSON(object)
			if errs != nil {
				return nil, fmt.Errorf("%s:%d: %w", name, object.Line, errs)
			}
			items = append(items, item{data: encoded, line: func(path kinds.Path) int { return lineIn(object, path) }})
		}
	}
}
