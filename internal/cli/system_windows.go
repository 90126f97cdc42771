package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/skerry-edge/skerry/internal/doctor"
	"github.com/skerry-edge/skerry/schemas"
)

// On Windows, skerry operates a centre and runs no part of one.

func notOnWindows(what string) error {
	return fmt.Errorf("%s needs Linux or macOS, as skerry for Windows only operates a centre; run it there or in WSL, and then skerry login URL here", what)
}

// leftOut says so whatever flags it is given.
func leftOut(name string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: "Not on Windows", DisableFlagParsing: true, Args: cobra.ArbitraryArgs,
		RunE: func(command *cobra.Command, _ []string) error { return notOnWindows(command.CommandPath()) },
	}
}

func (*cli) dev() *cobra.Command { return leftOut("dev") }

func (*cli) server() *cobra.Command { return leftOut("server") }

func (*cli) clusterAgent() *cobra.Command { return leftOut("cluster-agent") }

func (c *cli) gateway() *cobra.Command {
	command := leftOut("gateway")
	command.Short = "Remove a gateway, or set Envoy up as one"
	command.AddCommand(c.gatewayBootstrap(), c.removeGateway())
	return command
}

func hiddenCommands() []*cobra.Command { return nil }

func restoreInto(string, func(io.Writer) error) (schemas.Restored, error) {
	return schemas.Restored{}, notOnWindows("--data-dir")
}

// Windows has no signal for it, so a terminal keeps its first size.
func notifyResize(chan<- os.Signal) {}

type localNode struct{}

func newLocalNode(*pflag.FlagSet) localNode { return localNode{} }

func (localNode) isSetUp() bool { return false }

func (localNode) examine(context.Context, string) ([]doctor.Finding, error) {
	return []doctor.Finding{{Subject: doctor.Node, Check: "system", Status: doctor.Skipped, Message: "Windows cannot be a node", Remedy: "run skerry-agent doctor on the node"}}, nil
}
