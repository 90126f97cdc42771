package gitops

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/gitfetch"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

const rego = ".rego"

// content is what a commit declares. It never changes once it has been read.
type content struct {
	// tip is the ID that the ref had.
	tip string
	// err is why the commit can never be applied under this spec. Then commit may be nil, and the rest is not set.
	err     error
	commit  *schemas.Commit
	subject string

	batch    intent.Batch
	declared []state.ObjectKey
	// places has the FILE:LINE of each manifest.
	places map[state.ObjectKey]string
	// unknown has that of each object of an unknown kind, by name.
	unknown  map[string]string
	warnings []string
}

func (c *content) read(ctx context.Context, source *state.Source, commit *gitfetch.Commit) error {
	c.commit, c.subject = new(commit.Commit), commit.Subject
	spec := source.Spec
	var ofPolicy map[string]bool
	var err error
	if spec.PolicyPath != "" {
		if ofPolicy, err = c.readPolicy(ctx, spec, commit); err != nil {
			return err
		}
	}
	folder, err := c.files(commit, "spec.path", spec.Path, append(manifest.Extensions(), rego))
	if err != nil {
		return err
	}
	set := manifest.Set{Usual: source.Key.Tenant}
	for _, file := range folder.Files {
		switch {
		case ofPolicy[file.Name]:
		case strings.EqualFold(path.Ext(file.Name), rego):
			set.Warnf("%s: is left out, as Rego is read only from spec.policyPath, which takes scope: fleet", file.Name)
		default:
			set.Read(file.Name, bytes.NewReader(file.Data))
		}
	}
	manifests, err := set.Manifests()
	if err != nil && !errors.Is(err, manifest.ErrNone) {
		return err
	}
	if len(manifests) == 0 && !spec.AllowEmpty {
		return errors.Join(fmt.Errorf("spec.path: %s has no manifests, so nothing is deleted; if it is empty on purpose, set allowEmpty: true",
			cmp.Or(spec.Path, "the repository")), errorOf(set.Warnings()))
	}
	var beyond []string
	for i, m := range manifests {
		if problem := beyondReach(source, m); problem != "" {
			beyond = append(beyond, set.Places()[state.KeyOf(m)]+": "+problem)
		}
		annotations := map[string]string{}
		maps.Copy(annotations, m.Metadata.Annotations)
		annotations[schemas.AnnotationSource], manifests[i].Metadata.Annotations = source.Actor(), annotations
	}
	if beyond != nil {
		return errorOf(beyond)
	}
	c.batch.Manifests, c.places, c.warnings = manifests, set.Places(), bound(append(c.warnings, set.Warnings()...))
	c.declared, c.unknown = c.batch.Declared(), set.Unknown()
	return nil
}

// slips keeps a misspelt kind, which passes for a custom resource and is left out, from pruning the object that it was meant to be.
func (c *content) slips(source *state.Source) error {
	if !source.Spec.Prune || len(c.unknown) == 0 {
		return nil
	}
	var lines []string
	for _, key := range slices.Concat(source.Held, source.Unpruned) {
		if place := c.unknown[key.Name]; place != "" && c.places[key] == "" && key != state.PolicyKey {
			lines = append(lines, manifest.Slip(place, state.Spoken(key)).Error())
		}
	}
	return errorOf(lines)
}

func errorOf(lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}

// beyondReach words for a repository what the writer would refuse anyway.
func beyondReach(source *state.Source, m schemas.Manifest) string {
	switch kind, _ := kinds.Lookup(m.Kind); {
	case source.Reaches(m.Metadata.Namespace):
		return ""
	case !kind.Tenanted:
		return fmt.Sprintf("kind: %s belong to the whole fleet, and this source to the tenant %s; move it to a source to which an admin gives scope: fleet", kind.Plural, source.Key.Tenant)
	}
	return fmt.Sprintf("metadata.namespace: is %s, and this source may change only the tenant %s; leave it out", m.Metadata.Namespace, source.Key.Tenant)
}

func (c *content) files(commit *gitfetch.Commit, field, name string, extensions []string) (*gitfetch.Folder, error) {
	folder, err := commit.Files(name, extensions)
	if errors.Is(err, gitfetch.ErrMissing) {
		return nil, fmt.Errorf("%s: %w, so nothing is deleted; correct the path or, to empty it, keep a file such as .gitkeep there and set allowEmpty: true", field, err)
	} else if err != nil {
		return nil, err
	}
	for _, link := range folder.Skipped {
		c.warnings = append(c.warnings, link+": is left out, as it is a symbolic link to a folder")
	}
	return folder, nil
}

// readPolicy returns the files that are part of it, as its data may lie among manifests.
func (c *content) readPolicy(ctx context.Context, spec schemas.GitSourceSpec, commit *gitfetch.Commit) (map[string]bool, error) {
	folder, err := c.files(commit, "spec.policyPath", spec.PolicyPath, policy.Extensions())
	if err != nil {
		return nil, err
	}
	var files []schemas.PolicyFile
	taken := map[string]bool{}
	for _, file := range folder.Files {
		text, err := manifest.DecodeText(file.Name, file.Data)
		if err != nil {
			return nil, err
		}
		if name, under := strings.CutPrefix(file.Name, spec.PolicyPath+"/"); !manifest.IsManifest(text) {
			if taken[file.Name] = true; !under {
				name = path.Base(name)
			}
			files = append(files, schemas.PolicyFile{Name: name, Source: string(text)})
		}
	}
	compiled, err := intent.CompilePolicy(ctx, files)
	if err != nil {
		lines := strings.Split(err.Error(), "\n")
		for i, line := range lines {
			if name, _, _ := strings.Cut(line, ":"); taken[spec.PolicyPath+"/"+name] {
				lines[i] = spec.PolicyPath + "/" + line
			}
		}
		return nil, errorOf(lines)
	}
	if len(compiled.Files) == 0 && !spec.AllowEmpty {
		return nil, fmt.Errorf("spec.policyPath: %s has no rules, so the policy stays; if it is empty on purpose, set allowEmpty: true", spec.PolicyPath)
	}
	c.batch.Policy = &compiled
	return taken, nil
}

// only is the part of the commit that has drifted, and that the source still holds.
func (c *content) only(drift []schemas.Drift, source *state.Source) (batch intent.Batch) {
	drifted := map[state.ObjectKey]bool{}
	for _, d := range drift {
		drifted[state.ObjectKey(d.ObjectRef)] = source.Holds(state.ObjectKey(d.ObjectRef))
	}
	for _, m := range c.batch.Manifests {
		if drifted[state.KeyOf(m)] {
			batch.Manifests = append(batch.Manifests, m)
		}
	}
	if drifted[state.PolicyKey] {
		batch.Policy = c.batch.Policy
	}
	return batch
}

// subjectOfRefusal is how the writer's refusals begin if they are about one object.
var subjectOfRefusal = regexp.MustCompile(`^([a-z]+) (?:([a-z0-9-]+)/)?([a-z0-9.-]+)[: ]`)

// locate puts the file and line before each line of a refusal that is about one of the commit's objects.
func (c *content) locate(refusal error) error {
	lines := strings.Split(refusal.Error(), "\n")
	for i, line := range lines {
		if parts := subjectOfRefusal.FindStringSubmatch(line); parts != nil {
			kind, _ := kinds.Lookup(parts[1])
			if place, declared := c.places[state.ObjectKey{Kind: kind.Name, Tenant: parts[2], Name: parts[3]}]; declared {
				lines[i] = place + ": " + line
			}
		}
	}
	return errorOf(lines)
}
