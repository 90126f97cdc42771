package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/internal/compose"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

const fileHelp = "a Skerry, Kubernetes or Compose file, a folder of them, or - for standard input; may be repeated"

// readManifests reads what -f names, and prints its warnings.
func readManifests(set *manifest.Set, paths []string) ([]schemas.Manifest, error) {
	if len(paths) == 0 {
		return nil, errors.New("-f is missing; name a file, as in -f app.yaml")
	}
	compose.Read(set, paths, os.Stdin, os.Environ())
	manifests, err := set.Manifests()
	for _, warning := range set.Warnings() {
		_, _ = fmt.Fprintln(os.Stderr, "warning:", printable(warning))
	}
	return manifests, err
}

func (c *cli) convert() *cobra.Command {
	var paths []string
	command := c.tenanted(c.local(&cobra.Command{
		Use: "convert -f FILE|DIR|-", Short: "Print Kubernetes or Compose files as Skerry manifests; needs no server", Args: arguments(0, 0),
		Example: "  skerry convert -f compose.yaml > apps.yaml\n  kubectl get deployments,configmaps -o yaml | skerry convert -f -",
	}, func(context.Context, []string) error {
		manifests, err := readManifests(&manifest.Set{Tenant: c.namespace}, paths)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(manifests, func(m schemas.Manifest) bool { return m.Kind == schemas.KindSecret }) {
			c.sayf("note: the output holds the values of Secrets; keep it as private as the files that it came from")
		}
		if c.format == formatJSON {
			return show(c, append([]schemas.Manifest{}, manifests...), nil)
		}
		for i, m := range manifests {
			if c.namespace == "" && m.Metadata.Namespace == schemas.DefaultTenant {
				manifests[i].Metadata.Namespace = "" // so that it can be applied in any tenant
			}
		}
		return writeManifests(c.out, manifests...)
	}))
	command.Flags().StringArrayVarP(&paths, "filename", "f", nil, fileHelp)
	return command
}
