package convert

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// CheckQuantity says why text cannot be the amount at path, if it cannot.
func CheckQuantity(path kinds.Path, text string) kinds.FieldErrors {
	if !kinds.IsQuantity(text) {
		return kinds.FieldErrors{{Path: path, Problem: fmt.Sprintf("%.80q is not a quantity", text), Remedy: "write an amount such as 500m for cpu, or 256Mi or 1G for bytes"}}
	}
	name := string(path[strings.LastIndex(string(path), ".")+1:])
	bytes := name == "memory" || name == "storage" || name == "ephemeral-storage" || name == "sizeLimit"
	// An API server itself writes 0.1Gi as 107374182400m.
	if digits, milli := strings.CutSuffix(text, "m"); bytes && milli && len(digits) < len("1000000000") && strings.Trim(digits, "0") != "" {
		return kinds.FieldErrors{{Path: path, Problem: text + " means millibytes", Remedy: "did you mean " + digits + "Mi?"}}
	}
	return nil
}

// least has the smallest amounts that Docker takes.
var least = map[string]resource.Quantity{"cpu": resource.MustParse("10m"), "memory": resource.MustParse("6Mi")}

// quantity reads an amount that has been checked. One that is absent is 0.
func (f *field) quantity() resource.Quantity {
	amount, _ := resource.ParseQuantity(f.text())
	return amount
}

// amount is a quantity that Skerry can run with, or empty for none.
func (f *field) amount() schemas.Quantity {
	amount, floor := f.quantity(), least[f.name]
	switch {
	case amount.IsZero():
		return ""
	case amount.Sign() > 0 && amount.Cmp(floor) < 0:
		f.warn(fmt.Sprintf("%s is raised to %s, the least that Docker allows", f.value, &floor), "write that, or more")
		f.value = floor.String()
	case f.name != "cpu" && strings.HasSuffix(f.value, "m"):
		f.value = fmt.Sprint(amount.Value())
	}
	return schemas.Quantity(f.value)
}

// requested is a container's request for a resource which, as in Kubernetes, is its limit if it has none.
func requested(resources *field, name string) *field {
	if request := resources.at("requests", name); request.present {
		return request
	}
	return resources.at("limits", name)
}

func (a *app) resources(c *schemas.ContainerSpec, from *field, path kinds.Path) {
	request := func(name, as string) schemas.Quantity {
		asked := requested(from, name)
		a.object.origins[path.Field("resources").Field(as)] = asked
		return asked.amount()
	}
	c.Resources = schemas.Requests{CPU: request("cpu", "cpu"), Memory: request("memory", "memory"), Disk: request("ephemeral-storage", "disk")}
	c.Resources.Extended = map[string]schemas.Quantity{}
	for _, list := range from.parts {
		for _, asked := range list.parts {
			switch {
			case list.name == "claims" || asked.name == "cpu" || asked.name == "memory":
			case schemas.IsExtended(asked.name):
				c.Resources.Extended[asked.take().name] = request(asked.name, asked.name)
			case asked.name != "ephemeral-storage":
				asked.fail("is not a resource", "use cpu, memory, ephemeral-storage, or an extended one such as nvidia.com/gpu")
			case list.name == "limits":
				asked.warn("is not enforced, as disk is only reserved", "have the app bound what it writes")
			}
		}
	}

	limits := from.at("limits")
	a.object.origins[path.Field("limits")] = limits
	c.Limits = &schemas.Limits{CPU: limits.at("cpu").amount(), Memory: limits.at("memory").amount()}
	same := func(name string) bool { return requested(from, name).quantity().Equal(limits.at(name).quantity()) }
	if same("cpu") && same("memory") {
		c.Limits = nil // what is reserved is enforced
	}
}

// resourceValue is what Kubernetes puts in a variable for a resourceFieldRef. It is false if that depends on the node.
func (a *app) resourceValue(ref, container *field) (string, bool) {
	for _, list := range []string{"containers", "initContainers"} {
		for _, other := range a.pod.at(list).parts {
			if name := ref.at("containerName"); name.value != "" && other.at("name").value == name.value {
				container = other
			}
		}
	}
	list, name, _ := strings.Cut(ref.at("resource").value, ".")
	from := container.at("resources", list, name)
	if list == "requests" {
		from = requested(container.at("resources"), name)
	}
	scale := resource.Scale(0)
	if name == "cpu" {
		scale = resource.Milli
	}
	amount, _ := resource.ParseQuantity(from.value)
	divisor := ref.at("divisor").quantity()
	unit := cmp.Or(bounded(divisor, scale), resource.NewQuantity(1, resource.DecimalSI).ScaledValue(scale))
	return fmt.Sprint((bounded(amount, scale) + unit - 1) / unit), list == "requests" || !amount.IsZero()
}
