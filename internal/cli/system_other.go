//go:build !windows

package cli

import (
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/internal/agentcli"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/schemas"
)

func hiddenCommands() []*cobra.Command { return []*cobra.Command{agentcli.Watchdog()} }

func restoreInto(dataDir string, write func(io.Writer) error) (schemas.Restored, error) {
	return server.RestoreInto(dataDir, write)
}

func notifyResize(changed chan<- os.Signal) { signal.Notify(changed, syscall.SIGWINCH) }
