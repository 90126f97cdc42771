package executor

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v4/net"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// readEvery is the most that is lost of a container that exits by itself, as its counters go with it.
	readEvery = time.Minute
	// lastReadTimeout is the most that a reading holds up a stop. Docker may take a second over one.
	lastReadTimeout = 1500 * time.Millisecond
	// endedPerPeriod bounds how often the last stretches of tasks are sent ahead of their period's end.
	endedPerPeriod = 10
)

// openUsage leaves a simulated node without a book, so that it counts and sends nothing.
func (a *Agent) openUsage() (err error) {
	if !a.config.Simulated {
		a.usage, err = openUsageBook(a.config.DataDir, thisInstant(), a.log)
	}
	return err
}

// countUsage closes a period whenever the wall clock passes a multiple of their length, until ctx ends.
func (a *Agent) countUsage(ctx context.Context) {
	if a.usage == nil {
		return
	}
	complaint := rate.Sometimes{Interval: time.Hour}
	commit := func(change func(*ledger, instant)) {
		now := thisInstant()
		if err := a.usage.commit(now, func(l *ledger) { change(l, now) }); err != nil {
			complaint.Do(func() {
				a.log.Error("cannot store the totals of usage; the period goes on until they are", "error", err)
			})
		}
	}
	keep := func(*ledger, instant) {}
	defer commit(keep)
	var began, read, flushed time.Time
	a.usage.with(func(l *ledger) { began = time.UnixMilli(l.Start.Wall) })
	for unstored := false; ; {
		timings, now := a.timings(), time.Now()
		every := timings.UsageEvery()
		step := every / ((every + readEvery - 1) / readEvery)
		passed := func(since time.Time, length time.Duration) bool {
			return !now.Truncate(length).Equal(since.Truncate(length))
		}
		ending := passed(began, every)
		if ending || passed(read, step) {
			a.readUsage(ctx)
			read, unstored = now, true
		}
		switch {
		case ctx.Err() != nil:
			return
		case ending:
			commit(func(l *ledger, now instant) { l.close(now, false) })
			began = now
		case now.Sub(flushed) >= every/endedPerPeriod && a.usage.hasEnded():
			commit(func(l *ledger, now instant) { l.close(now, true) })
			flushed = now
		case unstored:
			commit(keep)
		}
		// It looks again with each offer, as the timings may change and the clock may step.
		wait := min(time.Until(now.Truncate(step).Add(step)), timings.OfferEvery())
		select {
		case <-ctx.Done():
			return
		case <-a.usage.read:
			unstored = true
		case <-time.After(wait):
			unstored = false
		}
	}
}

// readUsage reads every line, and every task that may have used something.
func (a *Agent) readUsage(ctx context.Context) {
	a.readLines(ctx)
	limited, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	containers, err := a.runtime.List(limited)
	if err != nil {
		return // the converging loop says so, and the counters run on
	}
	containers = slices.DeleteFunc(containers, func(c runtimes.Container) bool { return c.Foreign || schemas.CheckName(c.Task) != nil })
	a.usage.with(func(l *ledger) { l.takeList(containers) })
	var group errgroup.Group
	group.SetLimit(maxReadings)
	for _, c := range containers {
		ids := running(c)
		// The main container answers for the task's link, which may be there while it does not run.
		if _, template := a.assigned(c.Task); c.Phase != runtimes.Running && template != nil {
			ids = append(ids, c.ID)
		}
		for _, id := range ids {
			group.Go(func() error {
				a.readContainer(ctx, c.Task, id, usageTimeout)
				return nil
			})
		}
	}
	_ = group.Wait()
}

func (a *Agent) readContainer(ctx context.Context, task, id string, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reading, err := a.runtime.Usage(ctx, id)
	if errors.Is(err, runtimes.ErrNotRunning) {
		reading.Started = time.Time{}
	} else if err != nil {
		return
	}
	a.usage.with(func(l *ledger) { l.takeTask(task, id, reading, thisInstant()) })
}

// readLines gives an interface's traffic to the first line that has it.
func (a *Agent) readLines(ctx context.Context) {
	var lines []resolvedLine
	a.locked(func() { lines = a.site.lines })
	devices, _ := net.IOCountersWithContext(ctx, true) // the counters run on
	a.usage.with(func(l *ledger) {
		maps.DeleteFunc(l.Lines, func(isp string, f *flow) bool {
			return f.Total == schemas.Bytes{} && !slices.ContainsFunc(lines, func(line resolvedLine) bool { return line.ISP == isp })
		})
		for _, device := range devices {
			if i := slices.IndexFunc(lines, func(line resolvedLine) bool { return line.device == device.Name }); i >= 0 {
				l.takeLine(lines[i].ISP, device.Name, schemas.Bytes{In: amount(device.BytesRecv), Out: amount(device.BytesSent)})
			}
		}
	})
}

// readLast reads the containers that a step is to stop, whose counters go when they do. Call what it
// returns once they have stopped, and before the task's link goes, for the traffic of their last moments.
func (a *Agent) readLast(ctx context.Context, step converge.Remove) (stopped func()) {
	if a.usage == nil || step.Task == "" {
		return func() {}
	}
	halts := slices.Clone(step.Parts)
	if step.Main != nil {
		halts = append(halts, *step.Main)
	}
	var group errgroup.Group
	for _, halt := range halts {
		group.Go(func() error {
			a.readContainer(ctx, step.Task, halt.Container, min(lastReadTimeout, step.Grace/2))
			return nil
		})
	}
	_ = group.Wait()
	return func() {
		a.readContainer(ctx, step.Task, step.Container, lastReadTimeout)
		a.usage.with(func(l *ledger) { l.account(step.Task).Ended = !step.Keep || step.Release })
		a.usage.read.Send()
	}
}

// sendUsage sends each closed period until the centre has answered for it, oldest first.
func (s *session) sendUsage(ctx context.Context) error {
	if s.usage == nil {
		return nil
	}
	// The whole fleet's periods end together.
	spread := func() time.Duration { return rand.N(s.timings().UsageEvery() / 5) }
	for most := report.MaxUsagePeriods; ctx.Err() == nil; {
		periods := s.usage.pending(most)
		if len(periods) == 0 {
			select {
			case <-ctx.Done():
			case <-s.usage.due:
				wake.Sleep(ctx, spread())
			}
			most = report.MaxUsagePeriods
			continue
		}
		switch ack := s.reportUsage(ctx, periods); {
		case ack.Retry:
			s.log.Debug("the centre cannot store usage at present", "error", ack.Error)
			wake.Sleep(ctx, reportRetry+spread())
		case ack.Error != "" && len(periods) > 1:
			most = 1
		case ack.Error != "":
			s.log.Error("the centre refused a period of usage", "error", ack.Error)
			fallthrough
		default:
			s.usage.done(periods)
		}
	}
	return nil
}

// reportUsage leaves it to the pings to find that the link has failed.
func (s *session) reportUsage(ctx context.Context, periods []closed) (ack schemas.Ack) {
	now := thisInstant()
	usage := schemas.UsageReport{Version: schemas.ReportVersion, Sent: now.Wall}
	for _, period := range periods {
		period.End = period.At.seenFrom(now)
		usage.Periods = append(usage.Periods, period.UsagePeriod)
	}
	data, _ := json.Marshal(usage) // strings and numbers always encode
	answer, err := s.request(ctx, s.node.Subject(schemas.SubjectUsage), data)
	if err == nil {
		err = json.Unmarshal(answer, &ack)
	}
	if err != nil {
		return schemas.Ack{Error: err.Error(), Retry: true}
	}
	return ack
}
