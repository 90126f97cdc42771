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

// rewordings put compose-go's commoner complaints in words for a person.
var rewordings = [][2]string{
	{"false schema", "unknown field; check its spelling and its indentation"},
	{"unexpected type map", "is a mapping, but must be text; write NAME=value after a dash, and NAME: value only without one"},
	{"must be a array", "must be a list; begin each item with a dash"},
	{"invalid size", "is not a size; write one such as 512m or 1g"},
	{"strconv.", "is not a number; write one, and set any variable in it"},
	{"invalid command line", "has a quote that is not closed; close it, or write the command as a list"},
	{"unit ", "is not a time; write one such as 10s or 1m30s"},
	{"invalid duration", "is not a time; write one such as 10s or 1m30s"},
	{"empty compose file", "there is no service in it; add one under services:"},
}

// explain finds the field that compose-go complains of.
func (p *project) explain(err error) {
	problem, _, _ := strings.Cut(wrapperPattern.ReplaceAllString(err.Error(), ""), "\n")
	field := strings.TrimSuffix(fieldPattern.FindString(problem), " must")
	problem = strings.TrimSpace(strings.Replace(problem, field, "", 1))
	if match := unknownPattern.FindStringSubmatch(problem); match != nil {
		field, problem = field+"."+match[1], rewordings[0][0]
	}
	keys := strings.Split(strings.TrimSuffix(dotted(field), "."), ".")
	at := p.at(keys...)
	// A name may hold dots, and an item is known by its place: so look for the longest field that the complaint begins with.
	for _, document := range p.documents {
		document.walk(func(n *node) {
			if at.key != keys[len(keys)-1] && strings.HasPrefix(dotted(field), dotted(string(n.field))) && len(n.field) >= len(at.field) {
				at = n
			}
		})
	}
	switch i := slices.IndexFunc(rewordings, func(r [2]string) bool { return strings.Contains(problem, r[0]) }); {
	case len(keys) == 1 && at.get("image") != nil:
		p.failf(at, "unknown field; put the services under services:")
	case i >= 0:
		p.failf(at, "%s", rewordings[i][1])
	default:
		p.failf(at, "%.300s; correct it as the Compose specification asks", problem)
	}
}

// dotted writes a.b[0] and a[b].0 alike, as a.b.0. with a dot at the end.
func dotted(field string) string {
	return strings.Join(strings.FieldsFunc(field, func(r rune) bool { return strings.ContainsRune(`.[]'":`, r) }), ".") + "."
}
