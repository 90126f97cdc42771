package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

// differs is the exit code of a diff that finds something, as in kubectl.
const differs exitCode = 1

// difference is what an apply would do to one object.
type difference struct {
	schemas.Change
	// Diff is unified, and has no value of a Secret.
	Diff string `json:"diff,omitempty"`
}

func (c *cli) diff() *cobra.Command {
	a := application{cli: c}
	return a.flags(c.tenanted(c.brief(&cobra.Command{
		Use: "diff -f FILE|DIR|-", Short: "Show what an apply would change in the stored manifests", Args: arguments(0, 0), PreRunE: a.read,
		Long: "Show what an apply would change in the stored manifests, and change nothing. The exit status\n" +
			"is 0 if there is no difference, 1 if there is, and 2 on an error.",
		Annotations: map[string]string{failsWith: "2"},
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		differences, err := a.differences(ctx, centre)
		if err != nil {
			return err
		}
		if c.format == formatJSON || c.format == formatYAML {
			err = show(c, differences, nil)
		} else {
			// A page would take the tabs of a config file for columns.
			for _, d := range differences {
				_, err = io.WriteString(c.out, d.heading()+d.Diff)
			}
		}
		if err == nil && len(differences) > 0 {
			return differs
		}
		return err
	})))
}

func (d difference) heading() string {
	verb := map[schemas.Outcome]string{schemas.OutcomeCreated: "be created", schemas.OutcomeConfigured: "change", schemas.OutcomeDeleted: "be deleted"}[d.Outcome]
	if d.Because != "" {
		verb = "be rolled out again, because of " + d.Because
	} else if d.Kind == schemas.KindSecret {
		verb += "; its values are not shown"
	}
	return fmt.Sprintf("%s would %s\n", nameOf(d.Change), verb)
}

func (a *application) differences(ctx context.Context, centre *client.Client) ([]difference, error) {
	changes, err := a.submit(ctx, centre, true)
	if err != nil {
		return nil, err
	}
	changes = slices.DeleteFunc(changes, func(change schemas.Change) bool { return change.Outcome == schemas.OutcomeUnchanged })
	before, after := map[schemas.ObjectRef]*schemas.Manifest{}, map[schemas.ObjectRef]*schemas.Manifest{}
	for _, m := range a.manifests {
		after[m.Ref()] = &m
	}
	var refs []schemas.ObjectRef
	for _, change := range changes {
		if change.Outcome == schemas.OutcomeDeleted || change.Outcome == schemas.OutcomeConfigured && after[change.Ref()] != nil {
			refs = append(refs, change.Ref())
		}
	}
	for part := range slices.Chunk(refs, manifest.MaxObjects) {
		stored, err := centre.Manifests(ctx, part, false)
		if err != nil {
			return nil, err
		}
		for _, m := range stored {
			before[m.Ref()] = &m
		}
	}
	differences := make([]difference, len(changes))
	for i, change := range changes {
		path := strings.Replace(nameOf(change), " ", "/", 1)
		differences[i] = difference{change, udiff.Unified("stored/"+path, "applied/"+path, toCompare(before[change.Ref()]), toCompare(after[change.Ref()]))}
		if m := after[change.Ref()]; m != nil && m.Kind == schemas.KindApp && differences[i].Diff == "" {
			differences[i].Because = changedConfig(m, changes)
		}
	}
	return differences, nil
}

// changedConfig names the first ConfigMap or Secret that an app uses, of those that change. The centre says so only of apps that it was not sent.
func changedConfig(app *schemas.Manifest, changes []schemas.Change) string {
	var spec schemas.AppSpec
	_ = json.Unmarshal(app.Spec, &spec) // it was admitted
	used := kinds.Used(&spec)
	for _, change := range changes {
		if _, named := used[kinds.ConfigRef{Kind: change.Kind, Name: change.Name}]; named && change.Tenant == app.Metadata.Namespace {
			return change.Kind + " " + change.Name
		}
	}
	return ""
}

// toCompare is a manifest as YAML without its source and, for a Secret, with keys in place of its values.
func toCompare(from *schemas.Manifest) string {
	if from == nil {
		return ""
	}
	m := *from
	m.Metadata.Annotations = maps.Clone(m.Metadata.Annotations)
	delete(m.Metadata.Annotations, schemas.AnnotationSource)
	if m.Kind == schemas.KindSecret {
		spec := schemas.SecretSpec{Sealed: &schemas.Sealed{}}
		_ = json.Unmarshal(m.Spec, &spec) // it was admitted
		keys := slices.AppendSeq(spec.Sealed.Keys, maps.Keys(spec.Data))
		slices.Sort(keys)
		m.Spec, _ = json.Marshal(struct {
			Type string   `json:"type,omitempty"`
			Keys []string `json:"keys,omitempty"`
		}{spec.Type, keys})
	}
	var text strings.Builder
	_ = writeManifests(&text, m) // what was JSON can be YAML
	return text.String()
}
