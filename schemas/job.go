package schemas

import "time"

// JobSpec makes an app's tasks run to completion, with the app's replicas at a time.
// Its fields have the names and meanings of those of Kubernetes' Job and CronJob.
type JobSpec struct {
	// Completions is only for an app with replicas, which is its default.
	Completions           int  `json:"completions,omitempty"`
	BackoffLimit          *int `json:"backoffLimit,omitempty"`
	ActiveDeadlineSeconds int  `json:"activeDeadlineSeconds,omitempty"`

	// Schedule is as in cron. Without one, each revision runs once.
	Schedule string `json:"schedule,omitempty"`
	TimeZone string `json:"timeZone,omitempty"`
	// ConcurrencyPolicy is empty or Forbid, or else ConcurrencyReplace.
	ConcurrencyPolicy       string `json:"concurrencyPolicy,omitempty"`
	StartingDeadlineSeconds int    `json:"startingDeadlineSeconds,omitempty"`
	Suspend                 bool   `json:"suspend,omitempty"`
}

// ConcurrencyReplace has a run that is due stop the one before.
const ConcurrencyReplace = "Replace"

// DefaultBackoffLimit is a JobSpec's, if it has none.
const DefaultBackoffLimit = 6

// RunState is how a job's run stands.
type RunState string

// The states of a run.
const (
	RunWaiting   RunState = "waiting" // there has been none
	RunActive    RunState = "active"
	RunSucceeded RunState = "succeeded"
	RunFailed    RunState = "failed"
)

// Run is a job's latest.
type Run struct {
	Number    int       `json:"number"`
	State     RunState  `json:"state"`
	Message   string    `json:"message,omitempty"`
	Started   time.Time `json:"started,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`
	Succeeded int       `json:"succeeded"`
	Failed    int       `json:"failed"`
	// Next is when the schedule is next due.
	Next time.Time `json:"next,omitzero"`
}
