package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/backup"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) backup() *cobra.Command {
	var noHistory bool
	command := c.remote(&cobra.Command{
		Use: "backup FILE", Short: "Save a running centre's log and keys", Args: arguments(1, 1),
		Long: "Save all that a running centre has acknowledged, with its keys, and read the file back.\nWhoever holds the file can pass for the centre.",
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		var contents backup.Contents
		err := atomicfile.Fill(args[0], func(file *os.File) error {
			body, err := centre.Backup(ctx, !noHistory)
			if err != nil {
				return err
			}
			defer func() { _ = body.Close() }()
			if _, err := io.Copy(file, body); err != nil {
				return errors.New("the backup was cut short; see the server's log, and if its own is damaged, try --no-history: " + err.Error())
			}
			contents, err = backup.Verify(file.Name())
			return err
		})
		if err != nil {
			return err
		}
		return show(c, contents.Header, func(p *page) {
			p.linef("%s holds the fleet %s up to record %d, with %s and %s", args[0], contents.Fleet, contents.Last,
				units.Count(len(contents.State.Apps), "app"), units.Count(len(contents.State.Nodes), "node"))
		})
	})
	command.Flags().BoolVar(&noHistory, "no-history", false, "leave out the log behind the latest snapshot")
	return command
}

func (c *cli) restore() *cobra.Command {
	var dataDir string
	var resume bool
	command := c.local(&cobra.Command{
		Use: "restore FILE [ARCHIVE...] | --resume", Short: "Put a backup in place of a centre's log",
		Long: "Put a backup in place of the log and keys of the running centre or, with --data-dir, of one that is not\n" +
			"running or is new. Archives put earlier history back. What is replaced is kept in the data folder.\n" +
			"Nodes keep their tasks as they are until you have looked, and then run skerry restore --resume.",
	}, func(ctx context.Context, files []string) (err error) {
		if resume != (len(files) == 0) {
			return errors.New("write skerry restore FILE and then, once you have looked, skerry restore --resume")
		}
		if resume {
			return briefly(ctx, c.resume)
		}
		merged := func(w io.Writer) error { return backup.Merge(w, files) }
		var restored schemas.Restored
		next := "Start the server on " + dataDir + ", and compare skerry get apps -A with what should run."
		if dataDir != "" {
			restored, err = restoreInto(dataDir, merged)
		} else {
			next = "Compare skerry get apps -A with what should run. If the backup has other keys or tokens, use the server's new config.yaml."
			restored, err = restoreLive(ctx, merged)
		}
		if err != nil {
			return err
		}
		defer c.sayf("%s\nNodes keep their tasks as they are until you run: skerry restore --resume\nOnly a task with whenDisconnected: stop that the backup lacks ends before then, as its lease is not renewed.", next)
		return show(c, restored, func(p *page) {
			p.linef("restored the fleet %s as of %s, up to record %d", restored.Fleet, restored.Taken.Local().Format(time.DateTime), restored.Last)
		})
	})
	command.Flags().StringVar(&dataDir, "data-dir", "", "the data folder of a server that is not running")
	command.Flags().BoolVar(&resume, "resume", false, "have nodes follow the restored log, which stops the tasks that it does not have")
	return command
}

func restoreLive(ctx context.Context, write func(io.Writer) error) (restored schemas.Restored, err error) {
	// The files are read through before any of them is sent.
	file, err := os.CreateTemp("", "skerry-restore")
	if err != nil {
		return restored, err
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
	if err := write(file); err != nil {
		return restored, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return restored, err
	}
	err = connected(ctx, func(ctx context.Context, centre *client.Client) error {
		before, err := centre.Status(ctx)
		if err != nil {
			return err
		}
		if restored, err = centre.Restore(ctx, file); err != nil {
			return err
		}
		// A refusal of the old keys or token is the restored centre's too.
		for wake.Sleep(ctx, pollEvery) {
			if after, err := centre.Status(ctx); err == nil && after.Log.Name != before.Log.Name || err != nil && (!passing(err) || errors.Is(err, client.ErrWrongCentre)) {
				break
			}
		}
		return ctx.Err()
	})
	return restored, err
}

func (c *cli) resume(ctx context.Context, centre *client.Client) error {
	resumed, err := centre.Resume(ctx)
	if err != nil {
		return err
	}
	return show(c, resumed, func(p *page) {
		p.linef("nodes now follow this log; %s had been waiting", units.Count(resumed.Nodes, "node"))
	})
}

func (c *cli) log() *cobra.Command {
	return group("log", "Maintain the centre's log", c.remote(&cobra.Command{
		Use: "archive", Short: "Take a snapshot, and move the log behind it into a file on the server", Args: arguments(0, 0),
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		archived, err := centre.Archive(ctx)
		if err != nil {
			return err
		}
		return show(c, archived, func(p *page) {
			p.linef("records %d to %d are now in %s, on %s", archived.First, archived.Last, archived.File, archived.Server)
		})
	}))
}
