package kubeobject

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/skerry-edge/skerry/schemas"
)

// ErrRenamed says that a patch would make an object into another.
var ErrRenamed = errors.New("it changes the apiVersion, kind, name or namespace")

// StepError says that a step of a JSON patch has a path that leads nowhere.
type StepError struct {
	Step int
	Path string
}

func (e *StepError) Error() string { return fmt.Sprintf("there is no place %.200q", e.Path) }

// Patch returns an object as an override changes it.
func Patch(object json.RawMessage, override *schemas.ClusterOverride) (_ json.RawMessage, err error) {
	ref, version := Identify(Decode(object))
	if override.MergePatch != nil {
		if object, err = jsonpatch.MergePatch(object, override.MergePatch); err != nil {
			return nil, err
		}
	}
	for i, operation := range override.JSONPatch {
		encoded, _ := json.Marshal([]schemas.PatchOperation{operation}) // it came from JSON
		step, err := jsonpatch.DecodePatch(encoded)
		// The library would take the replacement of a field that is not there for its addition, and so hide a slip.
		if err == nil && operation.Op == "replace" {
			removal, _ := json.Marshal([]schemas.PatchOperation{{Op: "remove", Path: operation.Path}, {Op: "add", Path: operation.Path, Value: operation.Value}})
			step, err = jsonpatch.DecodePatch(removal)
		}
		if err == nil {
			object, err = step.Apply(object)
		}
		if err != nil {
			return nil, &StepError{Step: i, Path: operation.Path}
		}
	}
	fields := Decode(object)
	if now, nowVersion := Identify(fields); now != ref || nowVersion != version {
		return nil, ErrRenamed
	}
	return Encode(fields), nil
}

// Merge returns all the fields of two objects, and changes neither. If they give one different values, it
// returns the path of that instead. A list counts as one value.
func Merge(a, b Fields) (merged Fields, conflict string) {
	merged = Fields{}
	maps.Copy(merged, a)
	for _, key := range slices.Sorted(maps.Keys(b)) {
		left, leftNests := a[key].(Fields)
		right, rightNests := b[key].(Fields)
		switch value, both := a[key]; {
		case leftNests && rightNests:
			if merged[key], conflict = Merge(left, right); conflict != "" {
				return nil, "." + key + conflict
			}
		case both && !reflect.DeepEqual(value, b[key]):
			return nil, "." + key
		default:
			merged[key] = b[key]
		}
	}
	return merged, ""
}
