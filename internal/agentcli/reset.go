package agentcli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/runtimes/choose"
	"github.com/skerry-edge/skerry/services/executor"
)

func reset(dataDir *string) *cobra.Command {
	var grace time.Duration
	command := &cobra.Command{
		Use: "reset", Short: "Remove everything that a stopped agent has set up on this machine", Args: cobra.NoArgs,
		Long: "Remove everything that a stopped agent has set up on this machine: its tasks, its watchdog, its\n" +
			"firewall table, links, routes and rules, and its files, with the node's key. Lasting volumes\n" +
			"and the images that it pulled stay.",
		RunE: func(command *cobra.Command, _ []string) error {
			if grace < 0 {
				return fmt.Errorf("--grace is %s; give 0 or more", grace)
			}
			removed, err := executor.Reset(command.Context(), *dataDir, grace, choose.Opener)
			if writeRemoved(os.Stderr, removed, *dataDir); err == nil && !removed.Files {
				fmt.Fprintf(os.Stderr, "There is nothing to remove: %s is no agent's data folder. --data-dir names another.\n", *dataDir)
			}
			return err
		},
	}
	command.Flags().DurationVar(&grace, "grace", 10*time.Second, "how long tasks get to stop before they are killed")
	return command
}

func writeRemoved(w io.Writer, r executor.Removed, dataDir string) {
	for _, line := range []struct {
		holds bool
		text  string
	}{
		{r.Tasks > 0, "Removed " + units.Count(r.Tasks, "task") + "."},
		{r.Watchdog, "Ended the watchdog."},
		{r.Network, "Removed the firewall table, links, routes and rules."},
		{r.HolderImage, "Removed the holders' image."},
		{r.Files, "Removed the agent's files in " + dataDir + "."},
		{len(r.Volumes) > 0, "The node's volumes keep their data. To delete it: docker volume rm " + strings.Join(r.Volumes, " ")},
		{r.Files && r.Node.Host != "", "The fleet still lists the node. To remove it there: skerry node remove " + r.Node.String()},
	} {
		if line.holds {
			_, _ = fmt.Fprintln(w, line.text) // there is nowhere else to say so
		}
	}
}
