// Package nodenet is the part of a tenant network that lives in one node's kernel: a link for each task,
// the firewall, published ports and bandwidth. All of it outlasts the process, and Open adopts it.
package nodenet

import (
	"context"
	"log/slog"
	"net/netip"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

// linkMark begins the name of every task's link.
const linkMark = "sk"

// Config describes a node's network. Several nodes may share a machine.
type Config struct {
	// Owner is eight hexadecimal digits that no other node of the machine has. They mark all that is this node's.
	Owner   string
	DataDir string
	Lines   []Line
	// ResolverPort is where the node answers names, at netpolicy.Gateway. Tasks use 53.
	ResolverPort int
	Log          *slog.Logger
}

// Line is a connection to an ISP.
type Line struct {
	ISP, Device string
	// Local is the device's address, and Public the one that clients use. Gateway is found out if it is unset.
	Local, Public, Gateway netip.Addr
}

// Task is one task's link.
type Task struct {
	ID      string     `json:"id"`
	Address netip.Addr `json:"address"`
	Ports   []Port     `json:"ports,omitempty"`
	// With ISPs, its ports are published on those lines alone, and its own connections leave by the first.
	ISPs []string `json:"isps,omitempty"`
	// BandwidthBits caps each direction, unless it is 0.
	BandwidthBits int64 `json:"bandwidthBits,omitempty"`
}

// Port publishes host ports. Inside is the first of those that they lead to.
type Port struct {
	schemas.PortSpan
	Inside int `json:"inside"`
}

// Traffic is what a task has received and sent, in bytes, since it was attached.
type Traffic struct{ In, Out int64 }

// PortTakenError is Attach's answer when a program or another node of the machine holds one of the task's host ports.
type PortTakenError struct{ Port schemas.TakenPort }

func (e *PortTakenError) Error() string { return "host port " + e.Port.Span().String() + " is taken" }

// Network is safe for concurrent use. It has nothing to close, and leaves the kernel as it is.
type Network interface {
	// Enforce changes the firewall in one step. After an error the last plan still holds, and Keep tries again.
	Enforce(plan netpolicy.Plan) error
	// Attach links a network namespace, given by its path, and publishes the task's ports. It may be
	// repeated. It fails, and leaves no link, unless a plan with the task's address is in force.
	Attach(task Task, namespace string) error
	// Detach undoes that, and forgets the task's connections. One that is not attached is no error.
	Detach(id string) error
	// Attached lists the IDs of the tasks that have been attached and not detached, also by an earlier process.
	Attached() []string
	// Traffic reports false if the task has no link.
	Traffic(id string) (Traffic, bool)
	// Keep repairs what others change, until ctx ends. It calls trouble when that begins to fail, and with nil when it ceases to.
	Keep(ctx context.Context, trouble func(error))
}
