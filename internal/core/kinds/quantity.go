package kinds

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/skerry-edge/skerry/schemas"
)

// measure says how one resource is counted, and which amounts make sense.
type measure struct {
	name     string
	examples string
	// scale is that of one unit: a thousandth of a core, a byte, a bit a second.
	scale resource.Scale
	// An amount is 0, or from least to most. Thousands of the largest still add up in an int64.
	least, most int64
	whyLeast    string
	// unit and mega explain a suffix "m" where a thousandth of the unit means nothing.
	unit, mega string
}

var (
	cpuMeasure = measure{
		name: "cpu", examples: "500m or 2", scale: resource.Milli,
		least: 10, most: 1_000_000 * 1000, whyLeast: "the least that Docker allows",
	}
	memoryMeasure = measure{
		name: "memory", examples: "256Mi or 1G", unit: "bytes", mega: "Mi",
		least: 6 << 20, most: 1 << 50, whyLeast: "the least that Docker allows (a bare number counts bytes)",
	}
	diskMeasure = measure{
		name: "disk", examples: "512Mi or 10G", unit: "bytes", mega: "Mi",
		least: 1000, most: 1 << 50, whyLeast: "so it probably lacks a unit (a bare number counts bytes)",
	}
	bandwidthMeasure = measure{
		name: "bandwidth", examples: "100M or 1G, in bits a second", unit: "bits a second", mega: "M",
		least: 1000, most: 1e15, whyLeast: "so it probably lacks a unit (a bare number counts bits a second)",
	}
)

// quantityPattern is narrower than Kubernetes' parser, which takes a bare suffix
// for zero and can spend minutes on a long exponent.
var quantityPattern = regexp.MustCompile(`^[-+]?([0-9]{1,24}(\.[0-9]{0,24})?|\.[0-9]{1,24})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$`)

func admitRequests(path Path, requests *schemas.Requests, errs *FieldErrors) {
	cpuMeasure.admit(path, &requests.CPU, errs)
	memoryMeasure.admit(path, &requests.Memory, errs)
	diskMeasure.admit(path, &requests.Disk, errs)
	bandwidthMeasure.admit(path, &requests.Bandwidth, errs)
	if !errs.checkCount(path, len(requests.Extended), maxExtended) {
		return
	}
	for _, name := range sortedKeys(requests.Extended) {
		m, amount := extendedMeasure(name), requests.Extended[name]
		errs.check(path.Field(name), schemas.CheckExtended(name))
		if parsed, ok := parseQuantity(string(amount)); ok && parsed.CmpInt64(parsed.Value()) != 0 && parsed.CmpInt64(m.most) < 0 {
			errs.add(path.Field(name), string(amount)+" is not a whole number", "write an amount such as "+m.examples)
		} else if m.admit(path, &amount, errs); amount == "" {
			delete(requests.Extended, name)
		} else {
			requests.Extended[name] = amount
		}
	}
	if len(requests.Extended) == 0 {
		requests.Extended = nil
	}
}

const maxExtended = 16

func extendedMeasure(name string) measure {
	return measure{name: name, examples: "1 or 4", most: 1 << 50}
}

// admit checks a quantity and rewrites it in canonical form.
func (m measure) admit(parent Path, q *schemas.Quantity, errs *FieldErrors) {
	text := string(*q)
	if text == "" {
		return
	}
	path, remedy := parent.Field(m.name), "write an amount such as "+m.examples
	parsed, ok := parseQuantity(text)
	switch {
	case !ok:
		errs.add(path, fmt.Sprintf("%.80q is not a quantity", text), remedy)
	case parsed.IsZero():
		*q = ""
	case parsed.Sign() < 0:
		errs.add(path, text+" is negative", remedy)
	case m.unit != "" && strings.HasSuffix(text, "m"):
		errs.add(path, fmt.Sprintf("%s means milli%s", text, m.unit), fmt.Sprintf("did you mean %s%s?", strings.TrimSuffix(text, "m"), m.mega))
	case parsed.Cmp(*resource.NewScaledQuantity(m.most, m.scale)) > 0:
		errs.add(path, fmt.Sprintf("%s is over the limit of %s", text, m.format(m.most)), remedy)
	case parsed.ScaledValue(m.scale) < m.least:
		errs.add(path, fmt.Sprintf("%s is under %s, %s", text, m.format(m.least), m.whyLeast), remedy)
	default:
		*q = m.format(parsed.ScaledValue(m.scale))
	}
}

// IsQuantity reports whether text has the form of one, and so is safe to parse.
func IsQuantity(text string) bool { return quantityPattern.MatchString(text) }

func parseQuantity(text string) (resource.Quantity, bool) {
	if !IsQuantity(text) {
		return resource.Quantity{}, false
	}
	parsed, err := resource.ParseQuantity(text)
	return parsed, err == nil
}

// format spells an amount in the shorter of the decimal and binary notations.
// It depends on the amount alone, so that 256Mi and 268435456 come out alike.
func (m measure) format(amount int64) schemas.Quantity {
	text := resource.NewScaledQuantity(amount, m.scale).String()
	if m.scale == 0 {
		if binary := resource.NewQuantity(amount, resource.BinarySI).String(); len(binary) < len(text) {
			text = binary
		}
	}
	return schemas.Quantity(text)
}

// resolve counts an admitted quantity in the measure's unit.
func (m measure) resolve(q schemas.Quantity) (int64, error) {
	if q == "" {
		return 0, nil
	}
	parsed, err := resource.ParseQuantity(string(q))
	if err != nil {
		return 0, fmt.Errorf("%s: %w", m.name, err)
	}
	return parsed.ScaledValue(m.scale), nil
}
