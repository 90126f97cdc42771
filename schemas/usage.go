package schemas

import "time"

// UsageReport is what a node and its tasks have used. The node sends it until it is acknowledged.
type UsageReport struct {
	Version int `json:"v"`
	// Sent is the node's clock, in Unix milliseconds. The centre goes by it to put the periods right.
	Sent int64 `json:"sent,omitempty"`
	// Fleet is the centre's to set.
	Fleet   string        `json:"fleet,omitempty"`
	Periods []UsagePeriod `json:"periods"`
}

// UsagePeriod has the totals of one stretch of time.
type UsagePeriod struct {
	// ID tells it from the node's others. Of several with one ID, the first counts.
	ID int64 `json:"id"`
	// End is in Unix milliseconds.
	End          int64       `json:"end"`
	LengthMillis int64       `json:"ms"`
	Tasks        []TaskUsage `json:"tasks,omitempty"`
	Lines        []LineUsage `json:"lines,omitempty"`
}

// Times returns when the period began and ended.
func (p UsagePeriod) Times() (start, end time.Time) {
	return time.UnixMilli(p.End - p.LengthMillis).UTC(), time.UnixMilli(p.End).UTC()
}

// TaskUsage is what all of a task's containers used in a period.
type TaskUsage struct {
	Task string `json:"task"`
	// Tenant and App are the centre's to set. It leaves them empty for a task that ended long before.
	Tenant string `json:"tenant,omitempty"`
	App    string `json:"app,omitempty"`
	// Traffic is nil if the task has no network of its own.
	Traffic       *Bytes `json:"net,omitempty"`
	CPUTimeMillis int64  `json:"cpu,omitempty"`
	// MemoryBytes is the mean over the whole period, in part of which the task may not have run.
	MemoryBytes int64 `json:"mem,omitempty"`
}

// LineUsage is all that crossed a line's interface in a period.
type LineUsage struct {
	ISP string `json:"isp"`
	Bytes
}

// Bytes were received and sent.
type Bytes struct {
	In  int64 `json:"in,omitempty"`
	Out int64 `json:"out,omitempty"`
}
