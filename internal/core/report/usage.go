package report

import (
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Limits on a node's usage.
const (
	// MaxUsageBytes leaves room in a NATS message for the centre to name each task's tenant and app.
	MaxUsageBytes   = 512 << 10
	MaxUsagePeriods = 100
	// MaxUsageTasks is over all of a report's periods.
	MaxUsageTasks = 2000
	// MaxUsageSpan bounds both how long a period is and how long ago it ended.
	MaxUsageSpan = 30 * 24 * time.Hour
	// MaxSpoolBytes is what a node that was cut off may have to send.
	MaxSpoolBytes = 32 << 20
)

const (
	// No machine moves more than 400 Gbit/s or has over 1,024 cores. A period may also count what was used just before it.
	maxBytesPerMilli = 50_000_000
	maxCores         = 1024
	maxMemoryBytes   = 1 << 46
	usageSlack       = time.Minute
	// A clock that is off by less than clockSlack cannot be told from a slow link, and is taken at its word.
	clockSlack = 10 * time.Second
)

// DecodeUsage reads and checks a report of usage, as a node sends it or as the centre has stored it.
func DecodeUsage(data []byte, limit int) (schemas.UsageReport, error) {
	var r schemas.UsageReport
	if err := unmarshal(data, limit, &r, &r.Version); err != nil {
		return schemas.UsageReport{}, err
	}
	var c checker
	c.within("sent", r.Sent, -maxRevision, maxRevision)
	c.require(len(r.Periods) > 0, "periods", "is empty")
	c.count("periods", len(r.Periods), MaxUsagePeriods)
	tasks := 0
	for _, period := range r.Periods {
		tasks += len(period.Tasks)
		c.count("tasks", tasks, MaxUsageTasks)
		c.period(period)
	}
	if c.err != nil {
		return schemas.UsageReport{}, c.err
	}
	return r, nil
}

func (c *checker) period(p schemas.UsagePeriod) {
	c.within("id", p.ID, 1, maxRevision)
	c.within("end", p.End, -maxRevision, maxRevision)
	c.within("ms", p.LengthMillis, 1, MaxUsageSpan.Milliseconds())
	c.count("lines", len(p.Lines), MaxLines)
	if c.err != nil {
		return
	}
	millis := p.LengthMillis + usageSlack.Milliseconds()
	traffic := func(b schemas.Bytes) {
		c.within("in", b.In, 0, millis*maxBytesPerMilli)
		c.within("out", b.Out, 0, millis*maxBytesPerMilli)
	}
	named := map[string]bool{}
	name := func(field, name string) {
		c.fail(field, schemas.CheckName(name))
		c.require(!named[name], field, "is the same in two entries of a period")
		named[name] = true
	}
	for _, task := range p.Tasks {
		name("task", task.Task)
		c.within("cpu", task.CPUTimeMillis, 0, millis*maxCores)
		c.within("mem", task.MemoryBytes, 0, maxMemoryBytes)
		if task.Traffic != nil {
			traffic(*task.Traffic)
		}
	}
	clear(named)
	for _, line := range p.Lines {
		name("isp", line.ISP)
		traffic(line.Bytes)
	}
}

// DateUsage moves the periods of a checked report from the node's clock to the centre's, and into the time that they can have had.
func DateUsage(r *schemas.UsageReport, now time.Time) {
	shift := now.UnixMilli() - r.Sent
	if max(shift, -shift) < clockSlack.Milliseconds() {
		shift = 0
	}
	for i := range r.Periods {
		end := &r.Periods[i].End
		*end = max(min(*end, r.Sent)+shift, now.Add(-MaxUsageSpan).UnixMilli())
	}
	r.Sent = 0
}
