package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	strict "sigs.k8s.io/json"

	"github.com/skerry-edge/skerry/internal/convert"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/plan"
	"github.com/skerry-edge/skerry/internal/core/yamltext"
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

// decodeKubernetes reads one object, and passes over the fields that this version does not know.
func decodeKubernetes[T any](data []byte) (*T, kinds.FieldErrors) {
	object := new(T)
	if err := strict.UnmarshalCaseSensitivePreserveInts(data, object); err != nil {
		mistake := kinds.FieldError{Problem: fmt.Sprintf("%.200s", err), Remedy: "write amounts such as 500m or 1Gi, and check the types of the fields"}
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(data, new(T))); ok {
			mistake = kinds.FieldError{Path: kinds.Path(wrong.Field), Problem: "cannot be a " + wrong.Value, Remedy: "write " + nameOf(wrong.Type)}
		}
		return nil, kinds.FieldErrors{mistake}
	}
	return object, nil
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
		object, errs := decodeKubernetes[T](it.data)
		if errs == nil {
			errs = add(object)
		}
		for _, err := range errs {
			mistakes.Failf("%s:%d: %v", name, it.line(err.Path), err)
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
	for root, err := range yamltext.Documents(name, data) {
		if err != nil {
			return nil, err
		}
		for _, object := range objectsIn(root) {
			encoded, errs := toJSON(object)
			if errs != nil {
				return nil, fmt.Errorf("%s:%d: %w", name, object.Line, errs)
			}
			items = append(items, item{data: encoded, line: func(path kinds.Path) int { return lineIn(object, path) }})
		}
	}
	return items, nil
}
