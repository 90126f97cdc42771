package agentcli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/internal/version"
)

// outputFlag adds -o, which is checked before the command runs.
func outputFlag(command *cobra.Command) *string {
	format := command.Flags().StringP("output", "o", "text", "json or text")
	command.PreRunE = func(*cobra.Command, []string) error {
		if *format != "json" && *format != "text" {
			return fmt.Errorf("-o is %q; use json or text", *format)
		}
		return nil
	}
	return format
}

func show[T any](format string, data T, text func(io.Writer, T) error) error {
	if format == "text" {
		return text(os.Stdout, data)
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(data)
}

func versionCommand() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Show this program's version", Args: cobra.NoArgs}
	output := outputFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		return show(*output, version.Current(), func(w io.Writer, build version.Build) error {
			_, err := fmt.Fprintln(w, "skerry-agent", build)
			return err
		})
	}
	return command
}
