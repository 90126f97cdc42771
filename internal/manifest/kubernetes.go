package manifest

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skerry-edge/skerry/internal/convert"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// foreign is a Kubernetes object whose fields have been checked.
type foreign struct {
	convert.Object
	file   string
	lineOf func(kinds.Path) int
	cost   int
}

// heldFieldCost is about the bytes that a field takes in a file, so that aliases cannot make more of them than a file could hold.
const heldFieldCost = MaxBytes / maxValues

func (s *Set) readKubernetes(c *converter, object *yaml.Node, apiVersion, kindName string) (*foreign, kinds.FieldErrors) {
	kind, shape, errs := convert.TypeOf(apiVersion, kindName)
	if errs != nil {
		return nil, errs
	}
	c.kubernetes, c.lax = true, shape == reflect.TypeFor[convert.Other]()
	c.expect(kind, object)
	encoded := c.convert("", object, shape)
	var head struct{ Metadata struct{ Namespace string } }
	_ = json.Unmarshal(encoded, &head) // convert writes only what fits
	tenant := cmp.Or(s.tenantOf(c, head.Metadata.Namespace), schemas.DefaultTenant)
	return &foreign{
		Object: convert.Object{Kind: kind, Tenant: tenant, JSON: encoded}, lineOf: c.lineOf, cost: len(encoded) + heldFieldCost*len(c.lines),
	}, c.errs
}

// kubernetesValue converts what kubectl reads otherwise than Skerry reads its own fields, and is nil for all else.
func (c *converter) kubernetesValue(path kinds.Path, node *yaml.Node, t reflect.Type) json.RawMessage {
	switch t {
	case reflect.TypeFor[metav1.Time](), reflect.TypeFor[metav1.FieldsV1]():
		return null
	case reflect.TypeFor[intstr.IntOrString]():
		return c.convert(path, node, reflect.TypeFor[schemas.IntOrString]())
	case reflect.TypeFor[schemas.IntOrString]():
		return nil
	case reflect.TypeFor[resource.Quantity]():
		if node.Kind == yaml.ScalarNode {
			c.errs = append(c.errs, convert.CheckQuantity(path, node.Value)...)
		}
		return c.text(path, node)
	}
	switch t.Kind() {
	case reflect.String:
		return c.text(path, node)
	case reflect.Bool:
		// kubectl takes yes, no, on and off, too.
		if value := false; node.Style == 0 && node.Decode(&value) == nil {
			return json.RawMessage(strconv.FormatBool(value))
		}
	case reflect.Int32, reflect.Int64:
		digits := strings.TrimLeft(node.Value, "+-")
		if strings.HasSuffix(string(path), ".mode") || strings.HasSuffix(string(path), ".defaultMode") {
			return c.convert(path, node, reflect.TypeFor[schemas.FileMode]())
		} else if len(digits) > 1 && digits[0] == '0' && node.ShortTag() == "!!int" && !c.secret {
			c.fail(path, "has a leading zero, so it may be octal or decimal", "write it in decimal, without the zero")
			return null
		} else if n, err := strconv.ParseInt(node.Value, 10, t.Bits()); err == nil && node.ShortTag() == "!!int" {
			return json.RawMessage(strconv.FormatInt(n, 10))
		}
	default:
	}
	return nil
}

func (s *Set) holdsTooMuch() bool { return len(s.held) > MaxObjects || s.heldCost > 2*MaxBytes }

func (s *Set) hold(name string, object *foreign) {
	object.file, s.held, s.heldCost = name, append(s.held, object), s.heldCost+object.cost
	if s.holdsTooMuch() {
		s.Failf("%s:%d: there are more than %d Kubernetes objects by this one, or their aliases make them too large; apply them in parts", name, object.lineOf(""), MaxObjects)
	}
}

// convertHeld adds what the Kubernetes objects come to.
func (s *Set) convertHeld() {
	if s.full() {
		return
	}
	held, objects := s.held, make([]convert.Object, len(s.held))
	for i, object := range held {
		objects[i] = object.Object
	}
	s.held, s.heldCost, s.unknown = nil, 0, map[string]string{}
	for i, outcome := range convert.Objects(objects, s.Pods) {
		object := held[i]
		switch {
		case s.full() || outcome.Owned:
			continue
		case s.Pods && object.Kind == "Pod":
			outcome = plannedPod(object)
		case s.Pods:
			outcome.Warnings = append(outcome.Warnings, outcome.Refusals...)
		default:
			outcome.Errors = append(outcome.Errors, outcome.Refusals...)
		}
		s.warnings = append(s.warnings, located(object.file, outcome.Warnings, object.lineOf)...)
		if outcome.Unknown != "" {
			s.unknown[outcome.Unknown] = object.file + ":" + strconv.Itoa(object.lineOf("kind"))
		}
		if len(outcome.Errors) > 0 {
			s.add(object.file, reading{errs: outcome.Errors, lineOf: object.lineOf})
		} else if outcome.Manifest != nil {
			s.add(object.file, reading{manifest: *outcome.Manifest, lineOf: object.lineOf})
		}
	}
}

// plannedPod is placed as Kubernetes would place it, even if Skerry could not run it.
func plannedPod(object *foreign) convert.Outcome {
	pod, errs := decodeKubernetes[corev1.Pod](object.JSON)
	if errs != nil {
		return convert.Outcome{Errors: errs}
	}
	if pod.Spec.PriorityClassName != "" && pod.Spec.Priority == nil {
		errs = append(errs, kinds.FieldError{Path: "spec.priorityClassName", Problem: "names a class that Skerry does not know", Remedy: "add its value as spec.priority"})
	}
	pod.Namespace = object.Tenant
	m, invalid := convert.Pod(pod, pod.Spec.NodeName)
	return convert.Outcome{Manifest: &m, Errors: append(errs, invalid...)}
}
