package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/compose"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

const maxSourceBytes = 512

// application is what apply is asked to store, or diff to compare.
type application struct {
	*cli
	paths     []string
	source    string
	prune     bool
	key       string
	manifests []schemas.Manifest
	// unknown is as in manifest.Set.
	unknown map[string]string
}

func (a *application) flags(command *cobra.Command) *cobra.Command {
	command.Flags().StringArrayVarP(&a.paths, "filename", "f", nil, fileHelp)
	command.Flags().BoolVar(&a.prune, "prune", false, "delete the apps and other objects that this source made and no longer has")
	command.Flags().StringVar(&a.source, "source", "", "what these files are called, for --prune (default HOST:PATH)")
	return command
}

// read tells of a mistake in a file whether or not a centre is in reach.
func (a *application) read(command *cobra.Command, _ []string) (err error) {
	switch {
	case len(a.paths) == 0:
		return fmt.Errorf("-f is missing; write skerry %s -f FILE", command.Name())
	case command.Flags().Changed("source") && (a.source == "" || len(a.source) > maxSourceBytes || printable(a.source) != a.source):
		return fmt.Errorf("--source needs a name of up to %d bytes, such as shop", maxSourceBytes)
	}
	if command.Flags().Changed("idempotency-key") {
		if err := schemas.CheckKey(a.key); err != nil {
			return fmt.Errorf("--idempotency-key: %w", err)
		}
	}
	set := a.cli.manifests()
	if a.manifests, err = readManifests(&set, a.paths); err != nil {
		return err
	}
	a.unknown = set.Unknown()
	if a.prune && a.source == "" && sourceOf(a.paths) == "" {
		return errors.New("--prune cannot tell what a pipe has made before; name it with --source NAME, at each apply")
	}
	return nil
}

// sourceOf names files by their machine and their paths, which unrelated ones do not share. A pipe has no name.
func sourceOf(paths []string) string {
	var absolute []string
	for _, path := range paths {
		info, err := os.Stat(path)
		name, _ := filepath.Abs(path)
		if path == compose.Stdin || err != nil || !info.IsDir() && !info.Mode().IsRegular() || strings.HasPrefix(name, "/dev/fd/") || name == "/dev/stdin" {
			return ""
		}
		absolute = append(absolute, name)
	}
	slices.Sort(absolute)
	host, _ := os.Hostname()
	source := host + ":" + strings.Join(slices.Compact(absolute), ",")
	if len(source) > maxSourceBytes || printable(source) != source {
		return fmt.Sprintf("%s:%.16x", host, sha256.Sum256([]byte(source)))
	}
	return source
}

// submit marks the manifests with their source, and sends them.
func (a *application) submit(ctx context.Context, centre *client.Client, dryRun bool) ([]schemas.Change, error) {
	if len(a.manifests) == 0 {
		a.sayf("There is nothing to apply.")
		return []schemas.Change{}, nil
	}
	options, source := client.ApplyOptions{DryRun: dryRun}, a.source
	if source == "" {
		source = sourceOf(a.paths)
	}
	if a.prune {
		options.Prune = source
	}
	former, err := a.formerSources(ctx, centre)
	if err != nil {
		return nil, err
	}
	for i, m := range a.manifests {
		// A copy under another name, or from another centre, was not made by the source that it carries.
		had, annotations := former[m.Ref()], map[string]string{}
		maps.Copy(annotations, m.Metadata.Annotations)
		exported := had != "" && annotations[schemas.AnnotationSource] == had
		delete(annotations, schemas.AnnotationSource)
		a.manifests[i].Metadata.Annotations = annotations
		// Unless the source is insisted on, an exported manifest keeps its own, and a file leaves an object to its folder.
		kept := !a.prune && a.source == "" && (exported || had != "" && strings.HasPrefix(source, had+string(filepath.Separator)))
		if kind, _ := kinds.Lookup(m.Kind); kept || source == "" || !kind.Tenanted {
			delete(former, m.Ref())
			continue
		}
		annotations[schemas.AnnotationSource] = source
	}
	if err := a.slips(ctx, centre, options); err != nil {
		return nil, err
	}
	if a.key != "" {
		ctx = client.WithIdempotencyKey(ctx, a.key)
	}
	changes, err := centre.ApplyWith(ctx, a.manifests, options)
	if client.Replayed(ctx) {
		a.sayf("This was already applied with the same key, so nothing has changed. The first answer follows.")
		return changes, err
	}
	for _, change := range changes {
		if had := former[change.Ref()]; had != "" && had != source && change.Outcome == schemas.OutcomeConfigured && change.Because == "" {
			a.sayf("warning: %s was applied from %s, and this takes its place; if the two are not the same, rename one or use another tenant", nameOf(change), printable(had))
		}
	}
	if !dryRun {
		a.warnOfUnenforced(ctx, centre, changes)
		a.warnOfRoutes(ctx, centre, changes)
	}
	return changes, err
}

// slips keeps a misspelt kind, which passes for a custom resource and is left out, from pruning the object that it was meant to be.
func (a *application) slips(ctx context.Context, centre *client.Client, options client.ApplyOptions) error {
	if options.DryRun = true; !a.prune || len(a.unknown) == 0 {
		return nil
	}
	changes, err := centre.ApplyWith(ctx, a.manifests, options)
	for _, change := range changes {
		if place := a.unknown[change.Name]; place != "" && change.Outcome == schemas.OutcomeDeleted {
			return manifest.Slip(place, nameOf(change))
		}
	}
	return err
}

// formerSources fails on a centre that is too old to know of dry runs, and that would store one.
func (a *application) formerSources(ctx context.Context, centre *client.Client) (map[schemas.ObjectRef]string, error) {
	refs := make([]schemas.ObjectRef, len(a.manifests))
	for i, m := range a.manifests {
		refs[i] = m.Ref()
	}
	stored, err := centre.Manifests(ctx, refs, true)
	sources := map[schemas.ObjectRef]string{}
	for _, m := range stored {
		sources[m.Ref()] = m.Metadata.Annotations[schemas.AnnotationSource]
	}
	return sources, err
}

func (c *cli) apply() *cobra.Command {
	a := application{cli: c}
	command := a.flags(c.changing(&cobra.Command{
		Use: "apply -f FILE|DIR|-", Short: "Create or change apps and other objects, all or none", Args: arguments(0, 0), PreRunE: a.read,
	}, func(ctx context.Context, centre *client.Client, _ []string) ([]schemas.Change, error) {
		return a.submit(ctx, centre, c.dryRun)
	}))
	command.Flags().BoolVar(&c.dryRun, "dry-run", false, "say what would be created, changed or deleted, and store nothing")
	command.Flags().StringVar(&a.key, "idempotency-key", "", "apply once, however often this is run with the same key in 24 hours")
	return command
}
