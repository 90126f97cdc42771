// Package runtimes is the boundary between the agent and whatever runs its
// tasks. A Runtime is opened for one Owner and sees nothing of anyone else's.
// Every call may be repeated: one that failed may yet have had its effect.
package runtimes

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// A task's output is kept in at most LogFiles files of LogFileBytes each.
const (
	LogFiles     = 3
	LogFileBytes = 10 << 20
)

// Runtime runs containers, or something that passes for them. Its methods may
// be called concurrently, but never two of Start, Stop and Remove for one task.
type Runtime interface {
	Inspector
	// Info describes the runtime and the machine that it runs tasks on.
	Info(ctx context.Context) (Info, error)
	// List returns the main containers of the owner's tasks, running or not. After an
	// error the list is unknown, not empty.
	List(ctx context.Context) ([]Container, error)
	// Start makes those of the task's containers that are missing, and starts the one that its Part names if MayStart
	// allows. Starting the main one stops the sidecars, unless the task has an Address. It returns the main one's ID.
	// It never pulls: see ErrNoImage. After any error but an UnsureError it has started nothing.
	Start(ctx context.Context, task Task) (id string, err error)
	// Stop asks one container to stop, kills it after grace, and leaves it in place.
	// It returns the exit code if that is known. One that does not run is no error.
	Stop(ctx context.Context, id string, grace time.Duration) (exitCode *int, err error)
	// Remove stops a container and then its parts, all within grace, and removes them with the volumes that do not last. It
	// returns once the container's ports are free, with the exit code if that is
	// known. A container that is already gone is no error.
	Remove(ctx context.Context, id string, grace time.Duration) (exitCode *int, err error)
	// Part returns the ID, for Logs and the Inspector, of a sidecar or init container
	// of the task whose main container is id, or ErrNoContainer if it has not been made.
	Part(ctx context.Context, id, name string) (string, error)
	// Watch calls changed whenever a container may have exited or vanished, until
	// ctx ends. These are hints to List again; some may be missed.
	Watch(ctx context.Context, changed func())
	// Logs copies a container's output to w: the last tail lines, or all that is
	// kept if tail is negative. With follow it goes on until the container stops.
	Logs(ctx context.Context, id string, tail int, follow bool, w io.Writer) error
	// Pull fetches an image, and calls progress as bytes arrive. login may be nil.
	Pull(ctx context.Context, image string, login *Login, progress func(doneBytes, totalBytes int64)) error
	// Images lists the named images that the machine holds.
	Images(ctx context.Context) ([]Image, error)
	// Volumes has the runtime's own names for the owner's lasting volumes, in order.
	Volumes(ctx context.Context) ([]string, error)
	// RemoveVolume deletes a lasting volume, unless a container has it. One that is already gone is no error.
	RemoveVolume(ctx context.Context, volume schemas.VolumeID) error
	// Close releases the Runtime's connections. Its containers run on.
	Close() error
}

// Registry is a Runtime that can pin a tag to a digest.
type Registry interface {
	// Resolve asks an image's registry for the digest of its tag: that of the index, if there is one. See ErrRefused.
	Resolve(ctx context.Context, image string, login *Login) (digest string, err error)
	// Tag gives an image that the machine holds a further name.
	Tag(ctx context.Context, image, name string) error
}

// Networked is a Runtime whose containers have addresses of their own.
type Networked interface {
	// DialAddress is Dial as a client of the task would: it does not reach the container's own loopback.
	DialAddress(ctx context.Context, id string, port int) (net.Conn, error)
}

// Pretender is a Runtime whose containers have nothing to probe, so it says how each probe goes.
type Pretender interface {
	// Passes takes the kind as readiness, liveness or start-up.
	Passes(id, kind string) bool
}

// Owner is the fleet and node whose containers a Runtime manages.
type Owner struct {
	Fleet string
	Node  schemas.NodeID
}

// Digest is the same at every start. The names of a node's volumes, links and firewall table are made from it, so it must never change.
func (o Owner) Digest() [sha256.Size]byte {
	return sha256.Sum256([]byte(o.Fleet + " " + o.Node.String()))
}

// Opener opens a runtime for an owner.
type Opener func(Owner) (Runtime, error)

// Info describes a runtime. A zero field of Capacity, or an empty Arch, leaves
// it to the agent to measure the machine that it runs on.
type Info struct {
	Name     string
	Arch     string // as GOARCH
	Capacity schemas.Resources
	// DataPath is a folder on the disk that tasks write to, if the runtime knows one.
	DataPath string
	// NeedsCommand, MaxTaskPorts and Lacks are as in schemas.Resource.
	NeedsCommand bool
	MaxTaskPorts int
	Lacks        []schemas.Feature
}

// Task is all that a runtime needs to start one.
type Task struct {
	ID       string
	Template schemas.Template
	// HostPorts has the (first) host port for each of the template's Ports.
	HostPorts []int
	Slot      int
	// Address is set only for a Routable runtime.
	Address netip.Addr
	// Part names the sidecar or init container to start, or is empty for the main one.
	Part string
	// Made is set if the main container is taken to exist. If it has gone, a runtime
	// with parts answers ErrNoContainer, as those that are left are of no use to another.
	Made bool
	// Env holds the node's variables, as KEY=value. See Environment.
	Env []string
	// Supply is called only if a container must be made. It may be nil.
	Supply func(context.Context) (Supplies, error)
}

// Phase is what a container is doing.
type Phase string

// The phases of a container.
const (
	Created  Phase = "created" // never started
	Running  Phase = "running"
	Exited   Phase = "exited"
	Removing Phase = "removing" // on its way out or without its main container, and cannot be started
)

// Container is one of the owner's containers.
type Container struct {
	ID string
	// Task is the task that the container claims to be.
	Task string
	// Foreign is set if the container bears the owner's labels but is not the one
	// that Start would find or make for Task.
	Foreign bool
	Phase   Phase
	// ExitCode and OutOfMemory are set in phase Exited. A signal gives 128 plus its number.
	ExitCode    int
	OutOfMemory bool
	// Parts need not have the init containers once Phase is past Created.
	Parts []Part
	// Held is set if the task has a holder, running or not. Unlinked is set if it was made for one, and none runs.
	Held, Unlinked bool
}

// Part is a sidecar or an init container.
type Part struct {
	Name, ID    string
	Phase       Phase
	ExitCode    int
	OutOfMemory bool
}

// Active reports whether the container or any of its parts runs.
func (c Container) Active() bool {
	return c.Phase == Running || slices.ContainsFunc(c.Parts, func(p Part) bool { return p.Phase == Running })
}

// Image is an image that the machine holds, under one of its names.
type Image struct {
	// Name is in the short form that the docker command shows, with a tag or digest.
	Name      string
	ID        string
	SizeBytes int64
}

// ErrNoImage is Start's answer when the task's image must be pulled first.
var ErrNoImage = errors.New("the image is not on this node")

// ErrRefused is Resolve's answer when the registry was reached, and does not have the image or does not give it.
var ErrRefused = errors.New("the registry refused")

// ErrNoContainer is the answer for an ID that is not one of the owner's containers.
var ErrNoContainer = errors.New("this node has no such container")

// UnsureError is Start's answer when the container may have been started all the same.
type UnsureError struct{ Err error }

func (e UnsureError) Error() string { return e.Err.Error() }

func (e UnsureError) Unwrap() error { return e.Err }

// PortTakenError is Start's answer when something else holds one of the task's host ports.
type PortTakenError struct {
	Port schemas.TakenPort
}

func (e *PortTakenError) Error() string {
	return fmt.Sprintf("host port %d/%s is taken", e.Port.Port, e.Port.Protocol)
}
