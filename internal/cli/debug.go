package cli

import "github.com/spf13/cobra"

func (c *cli) debugging() []*cobra.Command { return nil }
