// Package report reads what agents send. An agent is not trusted, so every
// field is bounded here before anything else looks at it.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/skerry-edge/skerry/schemas"
)

// Limits on what a node may report.
const (
	MaxBytes      = 768 << 10
	MaxOfferBytes = 48 << 10
	MaxContainers = 2000
	MaxUpdates    = 500
	MaxImages     = 500
	MaxApps       = 200
	MaxAhead      = 200
	MaxDigests    = 200
	MaxDropped    = 500
	MaxLines      = 16
	MaxLabels     = 64
	MaxPortRanges = 64
	MaxTakenPorts = 256
	MaxIDBytes    = 128
	MaxTextBytes  = 512
)

// ErrOversized marks a report that was refused for its size; any other is malformed.
var ErrOversized = errors.New("oversized")

// Decode reads and checks a report that arrived on the subject for kind.
func Decode(kind schemas.ReportKind, data []byte) (schemas.Report, error) {
	var r schemas.Report
	if err := unmarshal(data, MaxBytes, &r, &r.Version); err != nil {
		return schemas.Report{}, err
	}
	only := schemas.Report{Version: r.Version, Stamp: r.Stamp}
	var err error
	switch {
	case kind == schemas.ReportResource && r.Resource != nil:
		only.Resource, err = r.Resource, CheckResource(r.Resource)
	case kind == schemas.ReportUpdate && r.Update != nil:
		only.Update, err = r.Update, checkUpdate(r.Update)
	case kind == schemas.ReportContainers && r.Containers != nil:
		only.Containers, err = r.Containers, checkContainers(r.Containers)
	case kind == schemas.ReportImages && r.Images != nil:
		only.Images, err = r.Images, checkImages(r.Images)
	case kind == schemas.ReportLink && r.Link != nil:
		only.Link, err = r.Link, checkLink(r.Link)
	case kind == schemas.ReportPeers && r.Peers != nil:
		only.Peers, err = r.Peers, checkPeers(r.Peers)
	default:
		err = fmt.Errorf("it holds no %.20q report", kind)
	}
	if err == nil && r.Stamp.Join > maxRevision {
		err = errors.New("its stamp is out of range")
	}
	if err == nil && only != r {
		err = errors.New("it holds more than one report")
	}
	if err != nil {
		return schemas.Report{}, err
	}
	return r, nil
}

// FromSubject reads a stored report, and the node that its subject names. ok is false if either is malformed.
func FromSubject(subject string, data []byte) (node schemas.NodeID, r schemas.Report, ok bool) {
	node, kind, named := schemas.ParseSubject(subject)
	r, err := Decode(schemas.ReportKind(kind), data)
	return node, r, named && err == nil
}

// DecodeOffer reads and checks an offer.
func DecodeOffer(data []byte) (schemas.Offer, error) {
	var o schemas.Offer
	if err := unmarshal(data, MaxOfferBytes, &o, &o.Version); err != nil {
		return schemas.Offer{}, err
	}
	var c checker
	c.within("rev", int64(min(o.Revision, maxRevision+1)), 0, maxRevision)
	c.text("list", o.ListHash, MaxIDBytes)
	c.within("cpu", int64(o.CPUPercent), 0, 100)
	c.within("mem", int64(o.MemoryPercent), 0, 100)
	c.within("disk", int64(o.DiskPercent), 0, 100)
	c.within("load", int64(o.LoadPercent), 0, MaxLoadPercent)
	c.within("rtt", o.RoundTripMicros, 0, maxInt32)
	c.count("net", len(o.Traffic), MaxLines)
	for _, traffic := range o.Traffic {
		c.within("net.in", traffic.InBits, 0, maxAmount)
		c.within("net.out", traffic.OutBits, 0, maxAmount)
	}
	c.count("apps", len(o.Apps), MaxApps)
	for name, use := range o.Apps {
		tenant, app, _ := strings.Cut(name, "/")
		c.fail("apps", errors.Join(schemas.CheckName(tenant), schemas.CheckName(app)))
		c.within("apps.n", int64(use.Tasks), 0, MaxContainers)
		c.within("apps.cpu", use.CPUMillis, 0, maxInt32)
		c.within("apps.net", use.Bits, 0, maxUseBits)
	}
	if c.err != nil {
		return schemas.Offer{}, c.err
	}
	return o, nil
}

func unmarshal[T schemas.Report | schemas.Offer | schemas.UsageReport](data []byte, limit int, into *T, version *int) error {
	if len(data) > limit {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrOversized, len(data), limit)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("it is not the JSON of a report: %.200s", err.Error())
	}
	if *version != schemas.ReportVersion {
		return fmt.Errorf("its format is version %d, and this centre reads version %d", *version, schemas.ReportVersion)
	}
	return nil
}

// Text cuts s down to what a report may hold: one line of valid UTF-8, of at most limit bytes.
func Text(s string, limit int) string {
	s = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(s, "?"), unicode.IsControl), " ")
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "")
}

var agentStates = []schemas.TaskState{
	schemas.TaskPulling, schemas.TaskStarting, schemas.TaskRunning, schemas.TaskRestarting, schemas.TaskCrashing,
	schemas.TaskBlocked, schemas.TaskMissing, schemas.TaskSuspended, schemas.TaskStopping, schemas.TaskStopped, schemas.TaskFailed,
	schemas.TaskCompleted,
}

func (c *checker) status(task string, s schemas.TaskStatus) {
	c.text("task", task, MaxIDBytes)
	c.text("runtimeId", s.RuntimeID, MaxIDBytes)
	c.text("reason", s.Reason, MaxIDBytes)
	c.text("message", s.Message, MaxTextBytes)
	c.within("restarts", int64(s.Restarts), 0, maxInt32)
	if s.ExitCode != nil {
		c.within("exitCode", int64(*s.ExitCode), -maxInt32, maxInt32)
	}
	c.require(slices.Contains(agentStates, s.State), "state", "is not one that an agent may report")
	c.require(!s.Ready || s.State == schemas.TaskRunning, "ready", "is set on a task that does not run")
}

func checkUpdate(u *schemas.Update) error {
	var c checker
	c.count("tasks", len(u.Tasks), MaxUpdates)
	for _, update := range u.Tasks {
		c.status(update.Task, update.TaskStatus)
		c.within("the year of time", int64(update.Time.UTC().Year()), 1, 9998)
	}
	return c.err
}

func checkContainers(list *schemas.Containers) error {
	var c checker
	c.within("revision", int64(min(list.Revision, maxRevision+1)), 0, maxRevision)
	c.text("hash", list.Hash, MaxIDBytes)
	c.count("containers", len(list.Containers), MaxContainers)
	for _, container := range list.Containers {
		c.status(container.Task, container.TaskStatus)
		c.require(!container.Stray || container.RuntimeID != "", "runtimeId", "is missing on a stray container")
	}
	c.count("dropped", len(list.Dropped), MaxDropped)
	for _, volume := range list.Dropped {
		c.text("dropped.tenant", volume.Tenant, MaxIDBytes)
		c.text("dropped.name", volume.Name, MaxTextBytes)
	}
	return c.err
}

func checkLink(link *schemas.Link) error {
	var c checker
	c.within("reconnects", int64(link.Reconnects), 0, maxInt32)
	c.within("agoMillis", link.AgoMillis, 0, 1000*maxInt32)
	c.text("cause", link.Cause, MaxTextBytes)
	return c.err
}

var imageStates = []schemas.ImageState{schemas.ImageWaiting, schemas.ImagePulling, schemas.ImagePresent, schemas.ImageFailed}

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// IsDigest reports whether a report may give s as an image's digest.
func IsDigest(s string) bool { return digestPattern.MatchString(s) }

func checkImages(list *schemas.Images) error {
	var c checker
	c.count("images", len(list.Images), MaxImages)
	for _, image := range list.Images {
		c.text("image", image.Image, MaxTextBytes)
		c.text("id", image.ID, MaxIDBytes)
		c.text("error", image.Error, MaxTextBytes)
		c.require(slices.Contains(imageStates, image.State), "state", "is not the state of an image")
		c.within("sizeBytes", image.SizeBytes, 0, maxAmount)
		c.within("doneBytes", image.DoneBytes, 0, maxAmount)
		c.within("totalBytes", image.TotalBytes, 0, maxAmount)
	}
	c.count("ahead", len(list.Ahead), MaxAhead)
	for _, pulled := range list.Ahead {
		c.text("ahead.template", pulled.Template, MaxIDBytes)
		c.text("ahead.error", pulled.Error, MaxTextBytes)
	}
	c.count("digests", len(list.Digests), MaxDigests)
	for _, digest := range list.Digests {
		c.text("digests.template", digest.Template, MaxIDBytes)
		c.text("digests.image", digest.Image, MaxTextBytes)
		c.require(IsDigest(digest.Digest), "digests.digest", "is not sha256: and 64 hexadecimal digits")
	}
	return c.err
}
