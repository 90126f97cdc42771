package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxStreams bounds the tasks whose output is read at once.
	maxStreams = 100
	// maxLineBytes is where a longer line is split, when lines are marked with their task.
	maxLineBytes = 64 << 10
)

type logLine struct {
	Task string `json:"task"`
	Line string `json:"line"`
}

func (c *cli) logs() *cobra.Command {
	var request schemas.LogsRequest
	command := c.tenanted(c.remote(&cobra.Command{
		Use: "logs APP|TASK", Short: "Show the output of a task, or of all of an app's", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		tasks, err := c.tasksNamed(ctx, centre, args[0])
		if err != nil {
			return err
		}
		if request.Follow && len(tasks) > maxStreams {
			return fmt.Errorf("the app has %d tasks, and -f follows up to %d; name one task", len(tasks), maxStreams)
		}
		printer := logPrinter{cli: c, marked: len(tasks) > 1}
		errs := make([]error, len(tasks))
		var streams sync.WaitGroup
		for i, task := range tasks {
			one := request
			one.Task = task.ID
			streams.Go(func() {
				if errs[i] = printer.print(ctx, centre, one); errs[i] != nil && printer.marked && ctx.Err() == nil {
					printer.mu.Lock()
					defer printer.mu.Unlock()
					c.sayf("%v", errs[i])
				}
			})
			if !request.Follow {
				streams.Wait()
			}
		}
		streams.Wait()
		return someLogs(errs)
	}))
	command.Flags().BoolVarP(&request.Follow, "follow", "f", false, "go on until the containers stop")
	command.Flags().IntVar(&request.Tail, "tail", -1, "how many of the last lines of each task; -1 for all")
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

func (c *cli) tasksNamed(ctx context.Context, centre *client.Client, arg string) ([]schemas.Task, error) {
	tenant, name := c.appNamed(arg)
	tasks, err := centre.Tasks(ctx, client.TaskFilter{Tenant: tenant, App: name})
	if err != nil || len(tasks) > 0 {
		return tasks, err
	}
	task, err := centre.Task(ctx, name)
	if problem, ok := errors.AsType[*schemas.Problem](err); !ok || problem.Status != http.StatusNotFound {
		return []schemas.Task{task}, err
	}
	if _, err := centre.App(ctx, tenant, name); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("app %s/%s has no tasks; skerry explain says why", tenant, name)
}

// logPrinter writes whole lines from any number of tasks.
type logPrinter struct {
	*cli
	marked bool
	mu     sync.Mutex
}

func (p *logPrinter) print(ctx context.Context, centre *client.Client, request schemas.LogsRequest) error {
	output, err := centre.Logs(ctx, request)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	if !p.marked && p.format != formatJSON {
		_, err = io.Copy(p.out, output)
	} else {
		err = p.copyLines(request.Task, bufio.NewReaderSize(output, maxLineBytes))
	}
	if err != nil {
		return fmt.Errorf("the output of %s broke off: %w", request.Task, err)
	}
	return nil
}

func (p *logPrinter) copyLines(task string, output *bufio.Reader) error {
	for {
		line, err := output.ReadSlice('\n')
		if len(line) > 0 {
			if err := p.writeLine(logLine{Task: task, Line: strings.TrimSuffix(string(line), "\n")}); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

func (p *logPrinter) writeLine(line logLine) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.format == formatJSON {
		return json.NewEncoder(p.out).Encode(line)
	}
	_, err := fmt.Fprintf(p.out, "%s | %s\n", line.Task, line.Line)
	return err
}
