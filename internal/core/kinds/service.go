package kinds

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxServicePorts = 128
	maxAliases      = 64
	maxDomainBytes  = 253
)

var domainPattern = regexp.MustCompile(`^[-_a-z0-9]{1,63}(\.[-_a-z0-9]{1,63})*$`)

func admitService(name string, spec *schemas.ServiceSpec, errs *FieldErrors) {
	errs.checkOne("spec", []string{"selector", "app", "externalName"}, len(spec.Selector) > 0, spec.App != "", spec.ExternalName != "")
	checkLabels("spec.selector", spec.Selector, errs)
	if spec.App != "" {
		errs.check("spec.app", schemas.CheckName(spec.App))
	}
	if spec.ExternalName != "" {
		admitDomain("spec.externalName", &spec.ExternalName, errs)
		if len(spec.Ports) > 0 {
			errs.add("spec.ports", "has no effect with externalName, which gives only a name", "remove them")
		}
	}
	eachOf("spec.aliases", spec.Aliases, maxAliases, errs, func(path Path, alias *string) { admitDomain(path, alias, errs) })
	spec.Aliases = slices.DeleteFunc(asSet(spec.Aliases), func(alias string) bool { return alias == name })

	var names []string
	taken := map[schemas.ServicePort]bool{}
	eachOf("spec.ports", spec.Ports, maxServicePorts, errs, func(path Path, port *schemas.ServicePort) {
		admitProtocol(path, &port.Protocol, errs)
		if port.Name != "" {
			errs.checkNewName(path.Field("name"), port.Name, &names, "port")
		}
		key := schemas.ServicePort{Protocol: port.Protocol, Port: port.Port}
		switch {
		case !errs.checkRange(path.Field("port"), port.Port, 1, lastPort):
		case taken[key]:
			errs.add(path.Field("port"), fmt.Sprintf("%d/%s is listed twice", port.Port, port.Protocol), "remove one")
		case port.TargetPort == "" || port.TargetPort == "0":
			port.TargetPort = schemas.IntOrString(strconv.Itoa(port.Port))
		default:
			checkNumberOrName(path.Field("targetPort"), port.TargetPort, errs)
		}
		taken[key] = true
	})
}

func admitDomain(path Path, name *string, errs *FieldErrors) {
	errs.check(path, CheckDomain(*name))
	*name = strings.TrimSuffix(strings.ToLower(*name), ".")
}

// CheckDomain says why a name cannot be a Service's alias or externalName.
func CheckDomain(name string) error {
	plain := strings.TrimSuffix(strings.ToLower(name), ".")
	if _, err := netip.ParseAddr(plain); err == nil {
		return fmt.Errorf("%.80q is an address, and not a name; write a name such as db.example.com, or have the app use the address itself", name)
	}
	if len(plain) > maxDomainBytes || !domainPattern.MatchString(plain) {
		return fmt.Errorf("%.80q is not a name that can be looked up; use up to %d letters, digits, '-', '_' and '.', with at most 63 between dots", name, maxDomainBytes)
	}
	return nil
}
