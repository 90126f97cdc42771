package agentcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/runtimes/choose"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/executor"
)

// Watchdog is the command that an agent starts beside itself for tasks that run under a lease.
func Watchdog() *cobra.Command {
	return &cobra.Command{Use: "watchdog DATA-DIR", Hidden: true, Args: cobra.ExactArgs(1), RunE: func(command *cobra.Command, args []string) error {
		// Whatever asks the agent to stop must not stop this.
		return executor.Watch(context.WithoutCancel(command.Context()), args[0], choose.Opener, slog.Default())
	}}
}

// WatchdogCommand runs Watchdog in this program.
func WatchdogCommand() ([]string, error) {
	program, err := os.Executable()
	return []string{program, "watchdog"}, err
}

func status(dataDir *string) *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "Show this node's link and tasks; it needs neither the centre nor a running agent", Args: cobra.NoArgs}
	output := outputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		status, err := executor.Inspect(command.Context(), *dataDir, choose.Opener)
		if status.Fleet == "" {
			return err
		}
		return errors.Join(err, show(*output, status, writeStatus))
	}
	return command
}

func writeStatus(out io.Writer, status executor.Status) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	printf := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) } // Flush has the error
	printf("Node:\t%s, of the fleet %s\n", status.Node, status.Fleet)
	switch link, since := status.Link, time.Since(status.Link.Since).Round(time.Second); {
	case !status.AgentRunning:
		printf("Agent:\tnot running; its tasks run on, but none is restarted\n")
	case link.Connected:
		printf("Link:\tup to %s, for %s\n", link.Centre, since)
	case link.Error != "":
		printf("Link:\tdown for %s: %s\n", since, link.Error)
	default:
		printf("Link:\tnot yet up\n")
	}
	if n := status.Network; n.Mode != "" {
		printf("Network:\t%s\n", strings.TrimSuffix(string(n.Mode)+": "+n.Reason, ": "))
	}
	printf("Reconnects:\t%d\nCommand:\trevision %d\nRuntime:\t%s\n\n", status.Reconnects, status.Revision, cmp.Or(status.RuntimeError, status.Runtime))
	if len(status.Tasks) == 0 {
		printf("No tasks.\n")
		return w.Flush()
	}
	printf("TASK\tAPP\tSTATE\tRESTARTS\tWHEN DISCONNECTED\n")
	for _, task := range status.Tasks {
		app, away := task.Tenant+"/"+task.App, string(task.WhenDisconnected)
		if task.App == "" {
			app, away = "(not in the command)", "-"
		} else if task.LeaseSeconds != nil {
			away += fmt.Sprintf(" (lease: %ds left)", *task.LeaseSeconds)
		}
		printf("%s\t%s\t%s\t%d\t%s\n", report.Text(task.ID, report.MaxIDBytes), app, task.State, task.Restarts, away)
	}
	return w.Flush()
}

func logs(dataDir *string) *cobra.Command {
	var request schemas.LogsRequest
	command := &cobra.Command{
		Use: "logs TASK|APP", Short: "Print the output of one of this node's tasks; it needs neither the centre nor a running agent",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("write skerry-agent logs TASK, or the name of an app with one task here")
			}
			request.Task = args[0]
			return executor.Logs(command.Context(), *dataDir, choose.Opener, request, os.Stdout)
		},
	}
	command.Flags().BoolVarP(&request.Follow, "follow", "f", false, "go on until the container stops")
	command.Flags().IntVar(&request.Tail, "tail", -1, "how many of the last lines; -1 for all")
	return command
}
