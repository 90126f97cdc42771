package cli

import "github.com/spf13/cobra"

func (c *cli) configuring() []*cobra.Command   { return nil }
func (c *cli) configGetters() []*cobra.Command { return nil }
