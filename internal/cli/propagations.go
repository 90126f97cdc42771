package cli

import "github.com/spf13/cobra"

func (c *cli) getPropagations() *cobra.Command { return &cobra.Command{Use: "propagations"} }
