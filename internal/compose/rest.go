package compose

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

const noMeaning = "has no meaning here, and is left out"

// refused are the fields whose loss would change safety or data, each with why and what to do.
var refused = map[string]string{
	"volumes_from":           "the data would not be shared; mount a named volume in both services",
	"volume_driver":          "the data would be on the node's own disk; remove it, or mount the storage on the nodes and name its path",
	"runtime":                "the service would run under the node's usual runtime; remove it, or make that the default of the nodes' Docker",
	"isolation":              "the service would be an ordinary container; remove it",
	"userns_mode":            "the service would not have users of its own; remove it, or turn on userns-remap in the nodes' Docker",
	"credential_spec":        "it is for Windows; remove it",
	"provider":               "only containers are run; name an image in its place",
	"umask":                  "new files would be more open; remove it, or set it in the command",
	"pre_start":              "the service would start without these steps; convert without them, and add them as initContainers",
	"post_start":             "these steps would not run; move them to the command",
	"pre_stop.command":       "only one step can run before a stop; join them in one command",
	"pre_stop.user":          "the step would run as the service's own user; remove it",
	"net":                    "it is an old form; write network_mode",
	"volumes.image":          "an image cannot be mounted; copy its files into the service's own",
	"volumes.bind.recursive": "what is mounted below the folder would be shown as usual; remove it",
}

// advice is for fields that people would miss.
var advice = map[string]string{
	"networks.ipv4_address":                 noAddress,
	"networks.ipv6_address":                 noAddress,
	"external_links":                        "is left out; another app of the tenant is found by its own name",
	"labels":                                "is left out, so a tool that reads containers' labels does not see these",
	"logging":                               "is left out; the node keeps a task's output, for skerry logs",
	"init":                                  "is left out; if the program needs an init process, put one in the image",
	"sysctls":                               "is left out, so the container has Docker's usual settings",
	"ulimits":                               "is left out, so the container has the limits of the node's Docker",
	"dns":                                   "is left out, so the container finds its site's names, and asks its node's name servers for the rest",
	"extra_hosts":                           "is left out, so these names are looked up as any other",
	"gpus":                                  noGPU,
	"deploy.resources.reservations.devices": noGPU,
	"volumes.bind.selinux":                  "the option z or Z is left out; label the folder on the node if it uses SELinux",
	"volumes.bind.propagation":              "is mounted without its propagation option, so later mounts do not pass in or out",
	"volumes.volume.nocopy":                 "the option nocopy has no meaning here, and is left out",
	"secrets.uid":                           notOwned,
	"secrets.gid":                           notOwned,
	"configs.uid":                           notOwned,
	"configs.gid":                           notOwned,
}

const (
	noAddress = "is left out, as a task's address is picked for it; use the service's name"
	noGPU     = "is left out, so the container gets no GPU; name its files under devices"
	notOwned  = "is left out, so the file belongs to root; see that its mode lets the service read it"
)

// accountFor warns of, or refuses, each field of a struct that has not been taken. keys lead to the struct.
func (p *project) accountFor(model any, keys ...string) {
	var name string
	if len(keys) > 2 {
		name = keys[2]
	}
	p.account(reflect.ValueOf(model).Elem(), name, keys)
}

// account knows a field by name, which is its path below the service without the items of lists.
func (p *project) account(v reflect.Value, name string, keys []string) {
	if v.IsZero() || (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0 {
		return
	}
	v = reflect.Indirect(v)
	switch extensions, extended := v.Interface().(types.Extensions); {
	case refused[name] != "":
		p.failf(p.at(keys...), "cannot be kept: %s", refused[name])
	case extended:
		for key := range extensions {
			p.warnf(p.at(append(keys, key)...), noMeaning)
		}
	case v.Kind() == reflect.Struct && advice[name] == "" && name != "develop" && name != "blkio_config" && name != "deploy.rollback_config":
		for field, value := range v.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			if key == "" || strings.HasPrefix(key, "#") {
				p.account(value, name, keys)
			} else if field.IsExported() {
				p.account(value, strings.TrimPrefix(name+"."+key, "."), append(slices.Clip(keys), key))
			}
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct && advice[name] == "":
		for i := range v.Len() {
			p.account(v.Index(i), name, append(slices.Clip(keys), strconv.Itoa(i)))
		}
	default:
		p.warnf(p.at(keys...), "%s", cmp.Or(advice[name], noMeaning))
	}
}

// accountForSections covers what is declared at the top, and that no service has used.
func (p *project) accountForSections() {
	used := map[*node]bool{}
	for _, owner := range p.owners {
		used[owner] = true
	}
	for _, document := range p.documents {
		for _, section := range document.items {
			switch section.key {
			case "name", "services", "jobs":
			case "volumes", "configs", "secrets":
				for _, object := range section.items {
					if at := p.at(section.key, object.key); !used[at] {
						p.warnf(at, "is left out, as no service uses it")
					}
				}
			case "networks":
				p.accountForNetworks(section)
			default:
				p.warnf(section, noMeaning)
			}
		}
	}
}
