package cli

import "github.com/spf13/cobra"

func (c *cli) rolling() []*cobra.Command   { return nil }
func (c *cli) balancing() []*cobra.Command { return nil }
