package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) getVolumes() *cobra.Command {
	return c.listing(c.brief(&cobra.Command{
		Use: "volumes [NAME]", Aliases: []string{"volume", "pvc"}, Short: "List lasting volumes, and the nodes that hold them", Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		tenant, name := c.tenant(), ""
		if len(args) > 0 {
			tenant, name = c.appNamed(args[0])
		}
		volumes, err := centre.Volumes(ctx, tenant)
		if err != nil {
			return err
		}
		if volumes = slices.DeleteFunc(volumes, func(v schemas.Volume) bool { return name != "" && v.Name != name }); name != "" && len(volumes) == 0 {
			return errors.New("volume " + tenant + "/" + name + " not found; see skerry get volumes")
		}
		return showTable(c, volumes, c.noneOf("volumes"), c.tenantColumn("TENANT", "VOLUME", "NODE", "AGE", "USED BY"), func(v schemas.Volume) []string {
			users := orDash(listSome(v.Tasks))
			if v.Deleting {
				users = "(being deleted)"
			}
			return c.tenantColumn(v.Tenant, v.Name, v.Site+"/"+v.Node, age(v.Created), users)
		})
	}))
}

func (c *cli) deleteVolume() *cobra.Command {
	var node string
	var all bool
	command := c.tenanted(c.brief(&cobra.Command{
		Use: "volume NAME", Aliases: []string{"volumes", "pvc"}, Short: "Destroy the data of a lasting volume that no task mounts", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		if all && node != "" {
			return errors.New("--node names one node and --all asks for all; give one of them")
		}
		tenant, name := c.appNamed(args[0])
		volumes, err := centre.DeleteVolume(ctx, schemas.VolumeID{Tenant: tenant, Name: name}, node, all)
		if err != nil {
			return err
		}
		return show(c, volumes, func(p *page) {
			for _, v := range volumes {
				p.linef("volume %s on %s/%s deleted", v.VolumeID, v.Site, v.Node)
			}
		})
	}))
	command.Flags().StringVar(&node, "node", "", "SITE/HOST, if several nodes have a volume of that name")
	command.Flags().BoolVar(&all, "all", false, "on every node that has a volume of that name")
	return command
}
