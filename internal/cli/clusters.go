package cli

import "github.com/spf13/cobra"

func (c *cli) clustering() []*cobra.Command { return nil }

func (c *cli) clusterGetters() []*cobra.Command { return nil }
