package converge

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

// Until it first passes, a readiness or start-up probe is made after a tenth of
// the container's age, within these bounds, and for no longer than eagerFor.
const (
	eagerFirst = 250 * time.Millisecond
	eagerLast  = time.Second
	eagerFor   = 5 * time.Minute
)

// quietFor is how long a probe that has yet to pass may fail before that is told, as most do at first.
const quietFor = 2 * time.Second

// ProbeKind is what a probe decides.
type ProbeKind string

// The kinds of probe.
const (
	Startup   ProbeKind = "start-up"
	Readiness ProbeKind = "readiness"
	Liveness  ProbeKind = "liveness"
)

// Action is what a probe or a hook does: Exec, or HTTP, or else a connection to Port, or else a sleep.
type Action struct {
	Exec         []string            `json:"exec,omitempty"`
	HTTP         *schemas.HTTPAction `json:"http,omitempty"`
	Port         int                 `json:"port,omitempty"`
	SleepSeconds int                 `json:"sleepSeconds,omitempty"`
}

// Check asks for one probe of a container.
type Check struct {
	Task, Container string
	Kind            ProbeKind
	Action          Action
	Timeout         time.Duration
	// Env is for the variables that Action.Exec names.
	Env map[string]string

	unit   *unit
	prober *prober
}

// CheckResult is how a Check went. With Failure empty, it passed.
type CheckResult struct {
	Failure string
	// Inconclusive is set if the runtime could not make it, which is not held against the container.
	Inconclusive bool
}

type probe struct {
	schemas.Probe
	kind   ProbeKind
	action Action
	env    map[string]string
}

type prober struct {
	probe
	busy  bool
	dueAt time.Time
	// passing is the verdict, and streak counts the results in a row that go against it.
	passing, everPassed bool
	streak              int
	failure             string
	// A start-up probe's failures are counted once in a period: next at countAt.
	counted int
	countAt time.Time
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

// equip gives a unit its probes and its hook.
func (t *task) equip(u *unit, c schemas.TaskContainer) {
	u.startedUp = slices.Contains(t.StartedUp, u.name)
	kinds := []ProbeKind{Startup, Readiness, Liveness}
	for i, p := range []*schemas.Probe{c.Startup, c.Readiness, c.Liveness} {
		if p != nil {
			u.probes = append(u.probes, probe{Probe: *p, kind: kinds[i], action: t.action(p.Exec, p.HTTPGet, p.TCPSocket), env: c.Env})
		}
	}
	if hook := c.Lifecycle.PreStop; hook != nil {
		action := t.action(hook.Exec, hook.HTTPGet, nil)
		if hook.Sleep != nil {
			action.SleepSeconds = hook.Sleep.Seconds
		}
		if t.PreStop == nil {
			t.PreStop = map[string]Action{}
		}
		t.PreStop[u.name] = action
	}
}

func (t *task) action(exec *schemas.ExecAction, http *schemas.HTTPAction, tcp *schemas.TCPAction) Action {
	var port schemas.IntOrString
	switch {
	case exec != nil:
		return Action{Exec: exec.Command}
	case http != nil:
		port = http.Port
	case tcp != nil:
		port = tcp.Port
	}
	number, _ := port.Int()
	for i, p := range t.template.Ports {
		if port != "" && p.Name == string(port) {
			number = cmp.Or(p.ContainerPort, t.assignment.HostPorts[i])
		}
	}
	return Action{HTTP: http, Port: number}
}

func (p probe) period() time.Duration {
	return seconds(cmp.Or(p.PeriodSeconds, schemas.DefaultProbePeriodSeconds))
}

func (p probe) begin(passed bool, now time.Time) *prober {
	delay := seconds(p.InitialDelaySeconds)
	if p.kind == Liveness {
		return &prober{probe: p, passing: true, dueAt: now.Add(cmp.Or(delay, p.period()))}
	}
	if passed {
		return &prober{probe: p, passing: true, everPassed: true, dueAt: now}
	}
	return &prober{probe: p, dueAt: now.Add(delay), countAt: now.Add(delay + p.period())}
}

// checks returns the probes of a running task that are due. A start-up probe holds back the others until it passes.
func (t *task) checks(due func(time.Time) bool) (checks []Check) {
	for _, u := range t.units() {
		if !u.running || u.container == "" || u.unhealthy != "" {
			continue
		}
		for _, p := range u.probers {
			if !p.busy && (p.kind != Startup || !p.passing) && due(p.dueAt) {
				p.busy = true
				checks = append(checks, Check{
					Task: t.id, Container: u.container, Kind: p.kind, Action: p.action, Env: p.env,
					Timeout: seconds(cmp.Or(p.TimeoutSeconds, schemas.DefaultProbeTimeoutSeconds)), unit: u, prober: p,
				})
			}
			if p.kind == Startup && !p.passing {
				break
			}
		}
	}
	return checks
}

// Checked takes the result of a Check.
func (m *Machine) Checked(check Check, result CheckResult, now time.Time) {
	t, u, p := m.tasks[check.Task], check.unit, check.prober
	if t == nil || !u.running || !slices.Contains(u.probers, p) {
		return
	}
	if p.take(result, now.Sub(u.startedAt), now) {
		u.unhealthy = p.failure
	}
	u.startedUp = u.startedUp || p.kind == Startup && p.passing
	m.judge(t, now)
}

// take notes a result, and reports whether the container must be stopped for it.
func (p *prober) take(result CheckResult, age time.Duration, now time.Time) (fatal bool) {
	p.busy, p.dueAt = false, now.Add(p.period())
	threshold := cmp.Or(p.FailureThreshold, schemas.DefaultProbeFailureThreshold)
	failure := fmt.Sprintf("its %s probe failed: %s", p.kind, result.Failure)
	switch {
	case result.Failure == "":
		if p.streak++; p.passing || p.streak >= p.SuccessThreshold {
			p.passing, p.everPassed, p.streak, p.failure = true, true, 0, ""
		}
	case !p.passing:
		if p.streak = 0; age >= quietFor+seconds(p.InitialDelaySeconds) || p.everPassed {
			p.failure = failure
		}
		if !p.everPassed && age < eagerFor+seconds(p.InitialDelaySeconds) {
			p.dueAt = now.Add(min(max(age/10, eagerFirst), eagerLast))
		}
		if p.kind == Startup && !now.Before(p.countAt) {
			if p.countAt = p.countAt.Add(p.period()); p.countAt.Before(now) {
				p.countAt = now.Add(p.period())
			}
			if !result.Inconclusive {
				p.counted++
			}
			if fatal = p.counted >= threshold; fatal {
				p.failure = failure
			}
		}
	case !result.Inconclusive:
		if p.streak++; p.streak >= threshold {
			p.passing, p.streak, p.failure = false, 0, failure
			return p.kind == Liveness
		}
	}
	return fatal
}

// readiness reports whether a unit can serve. If not, why is empty unless something has failed.
func (u *unit) readiness() (ready bool, why string) {
	if !u.running || !u.settled {
		why = u.down
	}
	ready, why = u.running && u.settled && u.unhealthy == "", cmp.Or(u.unhealthy, why)
	for _, p := range u.probers {
		if u.running && !p.passing {
			ready, why = false, cmp.Or(why, p.failure)
		}
	}
	if why != "" && u.name != "" {
		why = "sidecar " + u.name + ": " + why
	}
	return ready, why
}

func (t *task) readiness() (ready bool, why string) {
	ready = true
	for _, u := range t.units() {
		unitReady, unitWhy := u.readiness()
		ready, why = ready && unitReady, cmp.Or(why, unitWhy)
	}
	return ready, why
}

// judge reports a running task if that would tell something new. One in a crash loop must first stay up.
func (m *Machine) judge(t *task, now time.Time) {
	if !t.running || t.leaving() || t.crashing() && !t.settled {
		return
	}
	before := t.status
	ready, why := t.readiness()
	switch why = report.Text(why, report.MaxTextBytes); {
	case t.unhealthy != "":
		t.explain(schemas.ReasonUnhealthy, why, nil)
	case why != "":
		t.explain(schemas.ReasonUnready, why, nil)
	case before.Reason == schemas.ReasonUnready:
		t.explain("", "", nil)
	}
	t.status.RuntimeID = t.container
	if t.status != before || before.State != schemas.TaskRunning || before.Ready != ready {
		m.report(t, schemas.TaskRunning, now)
	}
}
