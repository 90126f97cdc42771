package compose

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"golang.org/x/text/unicode/norm"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

// project is the conversion of one.
type project struct {
	set       *manifest.Set
	top       *scope
	name      string
	documents []*node
	model     *types.Project

	nodes, textBytes int
	remarks          []remark
	failed           bool
	dataFolders      []string
	// separated is set if the networks keep some services apart, or from the outside.
	separated bool
	// owners has what each object or volume was made from, by kind and name.
	owners map[[2]string]*node
}

type remark struct {
	file, text string
	line       int
	fatal      bool
}

func newProject(set *manifest.Set, dir string, environ []string) *project {
	p := &project{set: set, owners: map[[2]string]*node{}}
	env := types.NewMapping(environ)
	p.top = p.newScope(dir, env, strings.FieldsFunc(env["COMPOSE_ENV_FILES"], func(r rune) bool { return r == ',' }))
	return p
}

func (p *project) remark(at *node, fatal bool, text string) {
	r := remark{text: text, fatal: fatal}
	if at != nil {
		if at.field != "" {
			text = string(at.field) + ": " + text
		}
		r.file, r.line, r.text = at.file, at.line, fmt.Sprintf("%s:%d: %s", at.file, at.line, text)
	}
	p.remarks, p.failed = append(p.remarks, r), p.failed || fatal
}

func (p *project) warnf(at *node, format string, args ...any) {
	p.remark(at, false, fmt.Sprintf(format, args...))
}

func (p *project) failf(at *node, format string, args ...any) {
	p.remark(at, true, fmt.Sprintf(format, args...))
}

func (p *project) convert(files []file) {
	if p.load(files) {
		p.convertModel()
	}
	slices.SortFunc(p.remarks, func(a, b remark) int {
		return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.line, b.line), cmp.Compare(a.text, b.text))
	})
	for _, r := range slices.Compact(p.remarks) {
		if r.fatal {
			p.set.Failf("%s", r.text)
		} else {
			p.set.Warnf("%s", r.text)
		}
	}
}

func (p *project) convertModel() {
	isBase := func(name string, _ types.ServiceConfig) bool { return strings.HasPrefix(name, basePrefix) }
	maps.DeleteFunc(p.model.Services, isBase)
	maps.DeleteFunc(p.model.DisabledServices, isBase)
	for name, disabled := range p.model.DisabledServices {
		p.warnf(p.at("services", name, "profiles"), "the service %s is left out; to run it, set COMPOSE_PROFILES=%s", name, disabled.Profiles[0])
	}
	var services []*service
	for _, name := range slices.Sorted(maps.Keys(p.model.Services)) {
		services = append(services, p.newService("services", name, p.model.Services[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(p.model.AllJobs())) {
		if job := p.newJob(name); job != nil {
			services = append(services, job)
		}
	}
	if len(services) == 0 {
		p.failf(p.at("services"), "there is no service to run; add one, or choose a profile with COMPOSE_PROFILES")
	}
	p.connect(services)
	for _, s := range services {
		s.convert()
	}
	p.keepTogether(services)
	for _, s := range services {
		s.emit()
	}
	p.accountForSections()
}

// emit adds a manifest. origins has where its fields came from, under "" for the rest.
func emit[Spec any](p *project, kind string, meta schemas.Metadata, spec Spec, origins map[kinds.Path]*node) {
	meta.Namespace = cmp.Or(p.set.Tenant, p.set.Usual)
	encoded, _ := json.Marshal(spec) // every spec encodes
	m := schemas.Manifest{APIVersion: schemas.APIVersion, Kind: kind, Metadata: meta, Spec: encoded}
	_, err := kinds.Admit(m)
	invalid, _ := errors.AsType[kinds.FieldErrors](err)
	for _, e := range invalid {
		var nearest kinds.Path
		for path := range origins {
			if e.Path.Within(path) && len(path) > len(nearest) {
				nearest = path
			}
		}
		if nearest == "" {
			e.Problem = fmt.Sprintf("as the %s's %s: %s", kind, e.Path, e.Problem)
		}
		p.failf(origins[nearest], "%s; %s", e.Problem, e.Remedy)
	}
	if !p.failed {
		p.set.Add(origins[""].file, m, func(kinds.Path) int { return origins[""].line })
	}
}

// own reserves a name, and reports whether that is news.
func (p *project) own(kind, name string, at *node) bool {
	first, taken := p.owners[[2]string{kind, name}]
	if !taken {
		p.owners[[2]string{kind, name}] = at
	} else if first != at {
		p.failf(at, "would be the %s %s, as is %s at %s:%d; rename one", kind, name, first.field, first.file, first.line)
	}
	return !taken
}

var notNamePattern = regexp.MustCompile(`[^a-z0-9-]+`)

// validName joins words into a name. Where that loses letters, a hash keeps different ones apart.
func validName(words ...string) string {
	joined := norm.NFC.String(strings.Join(words, "-")) // macOS may spell a folder's accents another way
	name := strings.Trim(notNamePattern.ReplaceAllString(strings.ToLower(joined), "-"), "-")
	if name != "" && len(name) <= schemas.MaxNameLength && !strings.ContainsFunc(joined, func(r rune) bool { return r > '~' }) {
		return name
	}
	hash := "-" + hashOf(joined)
	return strings.TrimPrefix(name[:min(len(name), schemas.MaxNameLength-len(hash))]+hash, "-")
}

func hashOf(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }
