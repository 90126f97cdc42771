// Package doctor has the findings of skerry doctor, and the checks that need nothing of an agent's.
// A check only reads. Both programs link it, so it must stay light.
package doctor

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/skerry-edge/skerry/internal/core/units"
)

// Timeout bounds each question to another program.
const Timeout = 5 * time.Second

// Status is the outcome of a check.
type Status string

// Only Fail, which is for what keeps something from working now, changes the exit status.
const (
	OK      Status = "ok"
	Skipped Status = "skipped"
	Warn    Status = "warn"
	Fail    Status = "fail"
)

// The subjects of checks.
const (
	Node   = "node"
	Centre = "centre"
)

// Finding is one outcome. All but those that are OK have a remedy.
type Finding struct {
	Subject string `json:"subject"`
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// Report is all the findings. OK is set unless one is a Fail.
type Report struct {
	OK       bool      `json:"ok"`
	Findings []Finding `json:"findings"`
}

// NewReport sums findings up.
func NewReport(findings []Finding) Report {
	report := Report{Findings: findings}
	report.OK = report.count(Fail) == 0
	return report
}

func (r Report) count(status Status) (n int) {
	for _, finding := range r.Findings {
		if finding.Status == status {
			n++
		}
	}
	return n
}

// Err names the checks that failed.
func (r Report) Err() error {
	var failed []string
	for _, finding := range r.Findings {
		if finding.Status == Fail {
			failed = append(failed, finding.Subject+" "+finding.Check)
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("found %s: %s", units.Count(len(failed), "fault"), strings.Join(failed, ", "))
}

// Write prints a report for a person.
func Write(w io.Writer, r Report) error {
	var text strings.Builder
	subject := ""
	for _, f := range r.Findings {
		if f.Subject != subject {
			subject = f.Subject
			fmt.Fprintf(&text, "%s:\n", strings.ToUpper(subject[:1])+subject[1:])
		}
		status := string(f.Status)
		if f.Status == Warn || f.Status == Fail {
			status = strings.ToUpper(status)
		}
		if fmt.Fprintf(&text, "  %-8s %-11s %s\n", status, f.Check, oneLine(f.Message)); f.Remedy != "" {
			fmt.Fprintf(&text, "  %-20s -> %s\n", "", oneLine(f.Remedy))
		}
	}
	if r.OK {
		fmt.Fprintf(&text, "No faults, and %s.\n", units.Count(r.count(Warn), "warning"))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// oneLine also keeps other programs' words from steering the terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}

// Exam gathers the findings about one subject.
type Exam struct {
	Subject  string
	Findings []Finding
}

// Pass adds one that is OK.
func (e *Exam) Pass(check, message string) { e.Add(OK, check, message, "") }

// Add adds one.
func (e *Exam) Add(status Status, check, message, remedy string) {
	e.Findings = append(e.Findings, Finding{Subject: e.Subject, Check: check, Status: status, Message: message, Remedy: remedy})
}

// AddAdvice adds one from a message of Skerry's, which has its remedy after the last semicolon, if it has one.
func (e *Exam) AddAdvice(status Status, check, text, otherwise string) {
	if at := strings.LastIndex(text, "; "); at > 0 {
		text, otherwise = text[:at], text[at+2:]
	}
	e.Add(status, check, text, otherwise)
}
