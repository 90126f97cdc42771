package compose

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/consts"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
)

// load has compose-go merge and validate the files, and reports whether they make a model.
func (p *project) load(files []file) bool {
	var documents []*node
	for _, f := range files {
		documents = append(documents, p.parse(f, p.top)...)
	}
	if len(documents) == 0 && !p.failed {
		p.failf(nil, "%s: there is no service in it; add one under services:", files[0].name)
	}
	if p.failed {
		return false
	}
	p.chooseName(documents)
	if p.add(documents, 0); p.failed {
		return false
	}
	details := types.ConfigDetails{WorkingDir: p.top.dir}
	for _, document := range p.documents {
		var text bytes.Buffer
		document.write(&text)
		details.ConfigFiles = append(details.ConfigFiles, types.ConfigFile{Filename: document.file, Content: text.Bytes()})
	}
	var err error
	unsetDuring(func() {
		defer func() {
			if failure := recover(); failure != nil { // compose-go merges files before it has checked their types
				err = fmt.Errorf("a field has a value of the wrong type (%v)", failure)
			}
		}()
		p.model, err = loader.LoadWithContext(context.Background(), details, func(o *loader.Options) {
			o.SetProjectName("project", true)
			o.Profiles = strings.FieldsFunc(p.top.env[consts.ComposeProfiles], func(r rune) bool { return r == ',' || r == ' ' })
			o.ResolvePaths, o.SkipNormalization, o.SkipConsistencyCheck = false, true, true
			o.SkipResolveEnvironment, o.SkipResolveLabels, o.MaxNodeVisits = true, true, 2*maxNodes
		})
	})
	if err != nil {
		p.explain(err)
	}
	return err == nil
}

// chooseName names the project as Compose does.
func (p *project) chooseName(documents []*node) {
	dir, _ := filepath.Abs(p.top.dir)
	p.name = filepath.Base(dir)
	for _, document := range documents {
		if name := document.get("name"); name != nil {
			settled := *name
			p.interpolate(&settled)
			p.name = cmp.Or(settled.value(), p.name)
		}
	}
	p.name = cmp.Or(p.top.env[consts.ComposeProjectName], p.name)
	p.top.env[consts.ComposeProjectName] = loader.NormalizeProjectName(p.name)
}

// at finds where a field of the merged model was last written or, failing that, the nearest one above it.
func (p *project) at(keys ...string) *node {
	for depth := len(keys); depth > 0; depth-- {
		for _, document := range slices.Backward(p.documents) {
			split := min(depth, 2)
			for object := document.get(keys[:split]...); object != nil; object = object.base {
				if found := object.get(keys[split:depth]...); found != nil {
					return found
				}
			}
		}
	}
	return p.documents[len(p.documents)-1]
}

var (
	wrapperPattern = regexp.MustCompile(`^validating .*?: |^decoding failed due to the following error\(s\):\s*|error while interpolating |failed to cast to expected type: `)
	fieldPattern   = regexp.MustCompile(`'?\b(?:services|jobs|volumes|networks|configs|secrets|models)(?:[.\[][^\s:']*|\b must)'?:?`)
	unknownPattern = regexp.MustCompile(`additional properties '([^']*)'`)
)

// explain finds the field that compose-go complains of.
func (p *project) explain(err error) {
	problem, _, _ := strings.Cut(wrapperPattern.ReplaceAllString(err.Error(), ""), "\n")
	at := p.at()
	field := strings.TrimSuffix(fieldPattern.FindString(problem), " must")
	if field != "" {
		problem = strings.Replace(problem, field, "", 1)
		// Names may hold dots, so the field is the longest in any file that the complaint begins with.
		for _, document := range p.documents {
			document.walk(func(n *node) {
				if name := dotted(string(n.field)); strings.HasPrefix(dotted(field), name) && len(n.field) >= len(at.field) {
					at = n
				}
			})
		}
		if keys := strings.Split(dotted(field), "."); strings.Contains(field, basePrefix) {
			at = p.at(keys[:len(keys)-1]...)
		}
	}
	match := unknownPattern.FindStringSubmatch(problem)
	if match == nil {
		p.failf(at, "%.300s; correct it, as docker compose config would ask too", strings.TrimSpace(problem))
		return
	}
	for _, document := range p.documents {
		document.walk(func(n *node) {
			if n.field == at.field && n.get(match[1]) != nil {
				at = n.get(match[1])
			}
		})
	}
	if field == "" && at.get("image") != nil {
		p.failf(at, "unknown field; put the services under services:")
	} else {
		p.failf(at, "unknown field; check its spelling and its indentation")
	}
}

// dotted writes a.b[0] and a[b].0 alike, as a.b.0. with a dot at the end.
func dotted(field string) string {
	return strings.Join(strings.FieldsFunc(field, func(r rune) bool { return strings.ContainsRune(`.[]'":`, r) }), ".") + "."
}
