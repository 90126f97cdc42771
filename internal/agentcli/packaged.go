package agentcli

import (
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/skerry-edge/skerry/internal/flagenv"
	"github.com/skerry-edge/skerry/internal/settings"
)

// UsesPackage reports whether a command that is given no data folder is about the packaged service's node.
func UsesPackage(flags *pflag.FlagSet) bool {
	return !flags.Changed("data-dir") && os.Getenv("SKERRY_DATA_DIR") == "" &&
		!settings.Exists(settings.DataDir("agent")) && settings.Exists(settings.PackagedAgent.EnvFile)
}

// readVariables sets flags from them. Commands that look at a node get the packaged service's too.
func readVariables(command *cobra.Command) error {
	if slices.Contains([]string{"status", "logs", "reset", "doctor"}, command.Name()) && UsesPackage(command.Flags()) {
		if err := settings.PackagedAgent.Adopt(); err != nil {
			return err
		}
	}
	return flagenv.Apply(command.Flags())
}
