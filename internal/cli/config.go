package cli

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) configuring() []*cobra.Command {
	return []*cobra.Command{group("create", "Create or replace a Secret or ConfigMap", c.createSecret(), c.createConfigMap())}
}

func (c *cli) configGetters() []*cobra.Command {
	return []*cobra.Command{c.getConfigs(schemas.KindConfigMap, "List ConfigMaps"), c.getConfigs(schemas.KindSecret, "List Secrets, without their values")}
}

func (c *cli) getConfigs(name, short string) *cobra.Command {
	kind, _ := kinds.Lookup(name)
	return c.listing(c.brief(&cobra.Command{
		Use: kind.Plural + " [NAME]", Aliases: []string{strings.ToLower(name)}, Short: short, Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) (err error) {
		configs := make([]schemas.Config, 1)
		if len(args) == 0 {
			configs, err = centre.Configs(ctx, kind.Plural, c.tenant())
		} else {
			tenant, name := c.appNamed(args[0])
			configs[0], err = centre.Config(ctx, kind.Plural, tenant, name)
		}
		if err != nil {
			return err
		}
		header := c.tenantColumn("TENANT", strings.ToUpper(name), "KEYS", "APPS", "AGE")
		return showTable(c, configs, c.noneOf(kind.Plural), header, func(config schemas.Config) []string {
			return c.tenantColumn(config.Tenant, config.Name, firstFew(config.Keys), firstFew(config.Apps), age(config.Created))
		})
	}))
}

func firstFew(names []string) string {
	const few = 4
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few-1], ","), len(names)-few+1)
	}
	return orDash(strings.Join(names, ","))
}

// creating completes a command that applies one object, whose spec it makes of some values.
func creating[Spec any](c *cli, command *cobra.Command, kind string, spec func() (Spec, error)) *cobra.Command {
	var m schemas.Manifest
	command.Args, command.PreRunE = arguments(1, 1), func(_ *cobra.Command, args []string) error {
		made, err := spec()
		if err != nil {
			return err
		}
		m = schemas.Manifest{APIVersion: schemas.APIVersion, Kind: kind}
		m.Metadata.Namespace, m.Metadata.Name = c.appNamed(args[0])
		m.Spec, _ = json.Marshal(made) // strings always encode
		m, err = kinds.Admit(m)
		return err
	}
	return c.changing(command, func(ctx context.Context, centre *client.Client, _ []string) ([]schemas.Change, error) {
		return centre.Apply(ctx, []schemas.Manifest{m})
	})
}

func (c *cli) createConfigMap() *cobra.Command {
	command := &cobra.Command{Use: "configmap NAME", Short: "Create or replace a ConfigMap, and roll the apps that use it"}
	from := c.valueFlags(command)
	return creating(c, command, schemas.KindConfigMap, func() (schemas.ConfigMapSpec, error) {
		spec := schemas.ConfigMapSpec{Data: map[string]string{}, BinaryData: map[string]string{}}
		values, err := from.read()
		for key, value := range values {
			if utf8.Valid(value) && !bytes.ContainsRune(value, 0) {
				spec.Data[key] = string(value)
			} else {
				spec.BinaryData[key] = base64.StdEncoding.EncodeToString(value)
			}
		}
		return spec, err
	})
}

func (c *cli) createSecret() *cobra.Command {
	command := &cobra.Command{Use: "secret NAME", Short: "Create or replace a Secret, and roll the apps that use it"}
	from := c.valueFlags(command)
	command.Flags().StringVar(&from.registry, "registry", "", "the HOST[:PORT] of a registry, to make a secret for imagePullSecrets")
	command.Flags().StringVar(&from.username, "username", "", "the user at that registry")
	command.Flags().BoolVar(&from.passwordStdin, "password-stdin", false, "read that user's password from standard input")
	return creating(c, command, schemas.KindSecret, func() (schemas.SecretSpec, error) {
		spec := schemas.SecretSpec{Data: map[string]string{}}
		values, err := from.read()
		for key, value := range values {
			spec.Data[key] = base64.StdEncoding.EncodeToString(value)
		}
		if _, found := values[schemas.KeyRegistry]; found {
			spec.Type = schemas.SecretRegistry
		}
		return spec, err
	})
}
