package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

// maxLineBytes is about where a longer line is split, when lines are marked with their task.
const maxLineBytes = 64 << 10

type logLine struct {
	Task string `json:"task"`
	Line string `json:"line"`
}

func (c *cli) logs() *cobra.Command {
	var request schemas.LogsRequest
	command := c.tenanted(c.remote(&cobra.Command{
		Use: "logs APP|TASK", Short: "Show the output of a task, or of all of an app's", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		target, err := c.targetNamed(ctx, centre, args[0])
		if err != nil {
			return err
		}
		printer := &logPrinter{cli: c}
		if request.Follow {
			return (&follower{logPrinter: printer, centre: centre, target: target, request: request}).run(ctx)
		}
		tasks := target.withOutput()
		if len(tasks) == 0 {
			return target.noTasks()
		}
		printer.marked.Store(len(tasks) > 1)
		errs := make([]error, len(tasks))
		for i, task := range tasks {
			request.Task = task.ID
			if errs[i] = printer.print(ctx, centre, request); errs[i] != nil && len(tasks) > 1 && ctx.Err() == nil {
				c.sayf("%v", errs[i])
			}
		}
		return someLogs(errs)
	}))
	command.Flags().BoolVarP(&request.Follow, "follow", "f", false, "go on, over restarts and with the app's new tasks")
	command.Flags().IntVar(&request.Tail, "tail", -1, "how many of the last lines of each task; -1 for all")
	command.Flags().StringVarP(&request.Container, "container", "c", "", "a sidecar or an init container, in place of the main one")
	return command
}

// someLogs fails only if no task's output could be read: a fleet always has some node away.
func someLogs(errs []error) error {
	switch {
	case slices.Contains(errs, nil):
		return nil
	case len(errs) == 1:
		return errs[0]
	}
	return fmt.Errorf("the output of none of the %d tasks could be read; the last: %w", len(errs), errs[len(errs)-1])
}

// logPrinter writes whole lines from any number of tasks.
type logPrinter struct {
	*cli
	// marked is set once there has been more than one.
	marked atomic.Bool
	mu     sync.Mutex
}

func (p *logPrinter) print(ctx context.Context, centre *client.Client, request schemas.LogsRequest) error {
	output, err := centre.Logs(ctx, request)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	lines := &lineWriter{logPrinter: p, task: request.Task}
	if _, err = io.Copy(lines, output); cmp.Or(err, lines.flush()) != nil {
		return fmt.Errorf("the output of %s broke off: %w", request.Task, cmp.Or(err, lines.failure))
	}
	return nil
}

// lineWriter takes one task's output, in pieces of any size.
type lineWriter struct {
	*logPrinter
	task    string
	partial []byte
	// failure is that of the program's own output.
	failure error
}

func (w *lineWriter) Write(output []byte) (int, error) {
	if !w.marked.Load() && w.format != formatJSON {
		_, w.failure = w.out.Write(output)
		return len(output), w.failure
	}
	for piece := range bytes.Lines(output) {
		if w.partial = append(w.partial, piece...); bytes.HasSuffix(piece, []byte("\n")) || len(w.partial) >= maxLineBytes {
			if err := w.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(output), nil
}

func (w *lineWriter) flush() error {
	if len(w.partial) == 0 {
		return w.failure
	}
	line := logLine{Task: w.task, Line: strings.TrimSuffix(string(w.partial), "\n")}
	w.partial = w.partial[:0]
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.format == formatJSON {
		w.failure = json.NewEncoder(w.out).Encode(line)
	} else {
		_, w.failure = fmt.Fprintf(w.out, "%s | %s\n", line.Task, line.Line)
	}
	return w.failure
}
