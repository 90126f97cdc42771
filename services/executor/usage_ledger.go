package executor

import (
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// instant is a time by both of the machine's clocks, in milliseconds. Only the wall clock can step.
type instant struct {
	Boot string `json:"boot"`
	Up   int64  `json:"up"`
	Wall int64  `json:"wall"`
}

func thisInstant() instant {
	return instant{Boot: bootID(), Up: uptime().Milliseconds(), Wall: time.Now().UnixMilli()}
}

func (i instant) sameBoot(later instant) bool { return i.Boot == later.Boot && i.Up <= later.Up }

// seenFrom is what the wall clock would have said at i, had it been set as it is now.
func (i instant) seenFrom(now instant) int64 {
	if !i.sameBoot(now) {
		return min(i.Wall, now.Wall-now.Up)
	}
	if wall := now.Wall - (now.Up - i.Up); abs(wall-i.Wall) > time.Second.Milliseconds() {
		return wall
	}
	return i.Wall
}

// closed is a period whose totals are final. Its End is set from At when it is sent.
type closed struct {
	schemas.UsagePeriod
	At instant `json:"at"`
}

// ledger has the totals of the open period, and the readings up to which they go. As both are stored together,
// and counters run on while the agent does not, a crash neither loses what they counted nor has it count again.
type ledger struct {
	Start instant `json:"start"`
	// Stored is when it was last stored.
	Stored instant `json:"stored"`
	// Listed is set once the tasks that ran before there was a ledger are known.
	Listed bool                `json:"listed"`
	Tasks  map[string]*account `json:"tasks"`
	Lines  map[string]*flow    `json:"lines"`
	// Last is the period that was closed last. It goes to the spool only if it is still unsent when the next is.
	Last *closed `json:"last,omitempty"`
}

// account is one task's.
type account struct {
	// Containers is by ID.
	Containers map[string]gauge `json:"containers"`
	Traffic    flow             `json:"traffic,omitzero"`
	CPU        time.Duration    `json:"cpu,omitempty"`
	// ByteMillis is memory times how long it was held.
	ByteMillis float64 `json:"byteMillis,omitempty"`
	// Ended is set from its last reading until that is in a closed period.
	Ended bool `json:"ended,omitempty"`
	// Missed counts the listings in a row that lacked it.
	Missed int `json:"missed,omitempty"`
}

// forgetAfter is more than one, as a task may have been made and read since a listing began.
const forgetAfter = 2

// gauge is a container's latest reading.
type gauge struct {
	At      time.Time     `json:"at,omitzero"`
	Started time.Time     `json:"started,omitzero"`
	CPU     time.Duration `json:"cpu,omitempty"`
	// Adopted is set on what ran before there was a ledger. Its first reading may have been counted, so it is only a start.
	Adopted bool `json:"adopted,omitempty"`
}

// flow follows the counters of one link after another.
type flow struct {
	Link    string        `json:"link,omitempty"`
	At      time.Time     `json:"at,omitzero"`
	Read    schemas.Bytes `json:"read"`
	Total   schemas.Bytes `json:"total,omitzero"`
	Adopted bool          `json:"adopted,omitempty"`
}

// overtaken reports whether a reading was made just before one that has been taken. Any further back, the clock has stepped.
func overtaken(at, taken time.Time) bool { return at.Before(taken) && taken.Sub(at) < usageTimeout }

func (f *flow) fell(to schemas.Bytes) bool { return to.In < f.Read.In || to.Out < f.Read.Out }

func (f *flow) take(link string, read schemas.Bytes) {
	switch {
	case f.Adopted:
		f.Read, f.Adopted = read, false
	case link != f.Link || f.fell(read):
		f.Read = schemas.Bytes{}
	}
	f.Total.In, f.Total.Out = f.Total.In+read.In-f.Read.In, f.Total.Out+read.Out-f.Read.Out
	f.Link, f.Read = link, read
}

func newLedger(now instant) *ledger {
	return &ledger{Start: now, Stored: now, Tasks: map[string]*account{}, Lines: map[string]*flow{}}
}

func (l *ledger) clone() *ledger {
	c := *l
	c.Tasks, c.Lines = map[string]*account{}, map[string]*flow{}
	for task, a := range l.Tasks {
		c.Tasks[task] = new(*a)
		c.Tasks[task].Containers = maps.Clone(a.Containers)
	}
	for isp, f := range l.Lines {
		c.Lines[isp] = new(*f)
	}
	return &c
}

func (l *ledger) account(task string) *account {
	if l.Tasks[task] == nil {
		l.Tasks[task] = &account{Containers: map[string]gauge{}}
	}
	return l.Tasks[task]
}

// running has the IDs of those of a task's containers that run.
func running(c runtimes.Container) (ids []string) {
	if c.Phase == runtimes.Running {
		ids = append(ids, c.ID)
	}
	for _, part := range c.Parts {
		if part.Phase == runtimes.Running {
			ids = append(ids, part.ID)
		}
	}
	return ids
}

// takeList notes which tasks and containers there are.
func (l *ledger) takeList(containers []runtimes.Container) {
	for _, a := range l.Tasks {
		a.Missed++
	}
	for _, c := range containers {
		a := l.account(c.Task)
		a.Missed = 0
		maps.DeleteFunc(a.Containers, func(id string, _ gauge) bool {
			return id != c.ID && !slices.ContainsFunc(c.Parts, func(p runtimes.Part) bool { return p.ID == id })
		})
		if !l.Listed {
			a.Traffic.Adopted = true
			for _, id := range running(c) {
				a.Containers[id] = gauge{Adopted: true}
			}
		}
	}
	l.Listed = true
}

// takeTask counts a reading of one of a task's containers. One without Started has only traffic.
func (l *ledger) takeTask(task, id string, r runtimes.Usage, now instant) {
	if !l.Listed {
		return
	}
	a := l.account(task)
	// Of two readings at about one time either may be the earlier, so a lower one is then no sign of a reset.
	f, read := &a.Traffic, schemas.Bytes{In: r.InBytes, Out: r.OutBytes}
	doubtful := r.Link == f.Link && f.fell(read) && r.At.Sub(f.At).Abs() < usageTimeout
	if r.Link != "" && !doubtful && !overtaken(r.At, f.At) {
		f.take(r.Link, read)
		f.At = r.At
	}
	last := a.Containers[id]
	switch {
	case r.Started.IsZero() || overtaken(r.At, last.At):
		return
	case last.Adopted:
		last = gauge{At: r.At, CPU: r.CPU}
	case !r.Started.Equal(last.Started):
		last = gauge{At: r.Started}
	}
	// A process task's time falls when one of its processes ends.
	a.CPU += max(r.CPU-last.CPU, 0)
	a.ByteMillis += float64(r.MemoryBytes) * float64(max(min(r.At.Sub(last.At).Milliseconds(), now.Up-l.Start.Up), 0))
	a.Containers[id] = gauge{At: r.At, Started: r.Started, CPU: r.CPU}
}

// takeLine counts a reading of a line's interface, whose counters began before the line did unless it was that line's already.
func (l *ledger) takeLine(isp, device string, read schemas.Bytes) {
	if l.Lines[isp] == nil {
		l.Lines[isp] = &flow{}
	}
	l.Lines[isp].Adopted = l.Lines[isp].Link != device
	l.Lines[isp].take(device, read)
}

// reboot closes the period as it was last stored, and begins one with the machine's start.
func (l *ledger) reboot(now instant) {
	l.close(l.Stored, false)
	l.Start = instant{Boot: now.Boot, Wall: now.Wall - now.Up}
	for _, f := range l.Lines {
		f.Read = schemas.Bytes{}
	}
}

// close makes Last of the open period's totals, and begins the next. With early it takes only those of
// the tasks that have ended, and the period goes on for the rest. If nothing was used, Last stays as it is.
func (l *ledger) close(now instant, early bool) {
	period := closed{At: now, UsagePeriod: schemas.UsagePeriod{
		ID: max(now.Wall, 1), LengthMillis: min(max(now.Wall-l.Start.seenFrom(now), 1), report.MaxUsageSpan.Milliseconds()),
	}}
	if l.Last != nil {
		period.ID = max(period.ID, l.Last.ID+1)
	}
	for _, task := range slices.Sorted(maps.Keys(l.Tasks)) {
		a := l.Tasks[task]
		// What does not fit is counted in the next.
		if early && !a.Ended || len(period.Tasks) == report.MaxUsageTasks {
			continue
		}
		if used, some := a.settle(task, period.LengthMillis); some {
			period.Tasks = append(period.Tasks, used)
		}
		if a.Missed >= forgetAfter {
			delete(l.Tasks, task)
		}
	}
	if !early {
		for _, isp := range slices.Sorted(maps.Keys(l.Lines)) {
			period.Lines = append(period.Lines, schemas.LineUsage{ISP: isp, Bytes: l.Lines[isp].Total})
			l.Lines[isp].Total = schemas.Bytes{}
		}
		l.Start = now
	}
	if len(period.Tasks)+len(period.Lines) > 0 {
		l.Last = &period
	}
}

// settle takes the totals out of an account, and reports whether it had any.
func (a *account) settle(task string, lengthMillis int64) (schemas.TaskUsage, bool) {
	used := schemas.TaskUsage{Task: task, CPUTimeMillis: a.CPU.Milliseconds(), MemoryBytes: int64(a.ByteMillis / float64(lengthMillis))}
	some := used.CPUTimeMillis > 0 || used.MemoryBytes > 0 || a.Traffic.Total != schemas.Bytes{}
	if a.Traffic.Link != "" {
		used.Traffic = new(a.Traffic.Total)
	}
	a.CPU, a.ByteMillis, a.Traffic.Total, a.Ended = a.CPU%time.Millisecond, 0, schemas.Bytes{}, false
	return used, some
}
