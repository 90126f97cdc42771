package cli

import (
	"context"
	"errors"
	"math"
	"os"
	"os/signal"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) debugging() []*cobra.Command {
	return []*cobra.Command{c.top(), c.exec(), c.portForward()}
}

func (c *cli) exec() *cobra.Command {
	var request schemas.ExecRequest
	var interactive, terminal bool
	command := c.tenanted(&cobra.Command{
		Use: "exec [-i] [-t] [-c CONTAINER] APP|TASK -- COMMAND...", Short: "Run a command in a task, and exit with its code", DisableFlagsInUseLine: true,
		Example: "  skerry exec -it web -- sh", Args: arguments(2, math.MaxInt),
		RunE: func(command *cobra.Command, args []string) error {
			if dash := command.ArgsLenAtDash(); dash == 0 || dash > 1 {
				return errors.New("name one app or task before --, and the command after it")
			}
			return connected(command.Context(), func(ctx context.Context, centre *client.Client) error {
				target, err := c.targetNamed(ctx, centre, args[0])
				if err != nil {
					return err
				}
				task, err := target.pick("")
				if err != nil {
					return err
				}
				if len(target.withOutput()) > 1 {
					c.sayf("in %s, on %s/%s", task.ID, task.Site, task.Node)
				}
				request.Task, request.Command = task.ID, args[1:]
				return c.attend(ctx, centre, request, interactive, terminal)
			})
		},
	})
	command.Flags().BoolVarP(&interactive, "stdin", "i", false, "pass on standard input")
	command.Flags().BoolVarP(&terminal, "tty", "t", false, "give the command a terminal")
	command.Flags().StringVarP(&request.Container, "container", "c", "", "a sidecar or an init container, in place of the main one")
	return command
}

// attend joins a command to this program's own streams.
func (c *cli) attend(ctx context.Context, centre *client.Client, request schemas.ExecRequest, interactive, terminal bool) error {
	streams := client.Streams{Stdout: c.out, Stderr: c.messages}
	if interactive {
		streams.Stdin = os.Stdin
	}
	if interactive && terminal && !isTerminal(os.Stdin) {
		c.sayf("the input is not a terminal, so the command gets none")
		terminal = false
	}
	if interactive && terminal {
		cooked, err := term.MakeRaw(int(os.Stdin.Fd()))
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(int(os.Stdin.Fd()), cooked) }()
	}
	if terminal {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		streams.Resizes, request.Terminal = terminalSizes(ctx), new(terminalSize())
	}
	code, err := centre.Exec(ctx, request, streams)
	if err == nil && code != 0 {
		return exitCode(code)
	}
	return err
}

func terminalSize() schemas.TerminalSize {
	for _, file := range []*os.File{os.Stdout, os.Stdin} {
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil {
			return schemas.TerminalSize{Columns: uint16(columns), Rows: uint16(rows)}
		}
	}
	return schemas.TerminalSize{}
}

// terminalSizes has each change, until ctx ends.
func terminalSizes(ctx context.Context) <-chan schemas.TerminalSize {
	changed, sizes := make(chan os.Signal, 1), make(chan schemas.TerminalSize)
	notifyResize(changed)
	go func() {
		defer signal.Stop(changed)
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-changed:
				select {
				case <-ctx.Done():
				case sizes <- terminalSize():
				}
			}
		}
	}()
	return sizes
}
