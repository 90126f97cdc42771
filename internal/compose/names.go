package compose

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// gatherNames notes those that the service gives itself, and by its links to others.
func (s *service) gatherNames(all []*service) {
	s.alias(s.key, s.at())
	s.alias(take(&s.ContainerName), s.at("container_name"))
	s.alias(s.Hostname, s.at("hostname"))
	for name, joined := range s.Networks {
		if joined != nil {
			for _, alias := range take(&joined.Aliases) {
				s.alias(alias, s.at("networks", name, "aliases", alias))
			}
		}
	}
	for _, link := range take(&s.Links) {
		key, alias, _ := strings.Cut(link, ":")
		if i := slices.IndexFunc(all, func(other *service) bool { return other.key == key }); i >= 0 {
			all[i].alias(alias, s.at("links", link))
		} else {
			s.failf(s.at("links", link), "there is no service %.80q; declare it, or choose its profile with COMPOSE_PROFILES", key)
		}
	}
}

func (s *service) alias(name string, at *node) {
	if name = strings.ToLower(name); name == "" || name == s.meta.Name || name == "localhost" {
		return
	}
	if kinds.CheckDomain(name) != nil {
		s.warnf(at, "%.80q is not a name that can be looked up, so others find the service as %s", name, s.meta.Name)
	} else {
		s.aliases[name] = at
	}
}

var (
	wordPattern = regexp.MustCompile(`[\w.-]+`)
	// userPattern is an option whose value is often the service's name, and no host.
	userPattern = regexp.MustCompile(` (-[ud]|--user(name)?|--dbname)[ =]\S+`)
)

// checksItself reports whether the health check may call the service by a name, which must then resolve before it is ready.
func (s *service) checksItself() bool {
	if s.spec.ReadinessProbe == nil {
		return false
	}
	arguments := userPattern.ReplaceAllString(strings.ToLower(" "+strings.Join(s.spec.ReadinessProbe.Exec.Command[1:], " ")), "")
	return slices.ContainsFunc(wordPattern.FindAllString(arguments, -1), func(word string) bool { return word == s.meta.Name || s.aliases[word] != nil })
}

// emitNames adds a Service where the app's own name is not enough.
func (s *service) emitNames() {
	spec := schemas.ServiceSpec{App: s.meta.Name, Aliases: slices.Sorted(maps.Keys(s.aliases)), PublishNotReadyAddresses: s.checksItself()}
	if (spec.Aliases != nil || spec.PublishNotReadyAddresses) && !s.failed {
		emit(s.project, schemas.KindService, schemas.Metadata{Name: s.meta.Name}, spec, map[kinds.Path]*node{"": s.at()})
	}
}
