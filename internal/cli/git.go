package cli

import "github.com/spf13/cobra"

func (c *cli) git() *cobra.Command { return group("git", "Work with GitSources") }

func (c *cli) getGitSources() *cobra.Command { return &cobra.Command{Use: "gitsources"} }
