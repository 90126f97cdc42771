package runtimes

import (
	"context"
	"errors"
)

// Routable is a Runtime that can give a task an Address. Such a task's network namespace belongs
// to a holder, which is linked before any of its containers starts, and outlives their restarts.
type Routable interface {
	// UseNetwork comes before any other call. Without it, holders can be listed and removed, but not made.
	UseNetwork(network Network)
	// CheckHolders returns nil if this process can link holders, and their tasks can mount files of dir. See ErrApart.
	CheckHolders(ctx context.Context, dir string) error
	// Release detaches a task whose containers are stopped but stay, and removes its holder. Remove does that too.
	Release(ctx context.Context, task string) error
	// RemoveHolderImage reports whether it did. The image stays while another node of the machine uses it.
	RemoveHolderImage(ctx context.Context) (bool, error)
}

// Network is what a Routable needs of its node's network. Every call may be repeated.
type Network interface {
	// Files writes those that each of a task's containers mounts, and returns their paths on the node by their paths in there.
	Files(task Task, hostname string) (map[string]string, error)
	// Attach links a network namespace, given by its path, and publishes the task's ports. See PortTakenError.
	Attach(ctx context.Context, task Task, namespace string) error
	// Detach undoes both.
	Detach(task string) error
	// Traffic is in bytes. It reports false if the task has no link.
	Traffic(task string) (in, out int64, ok bool)
}

// ErrApart is CheckHolders' answer when asking again would not help.
var ErrApart = errors.New("the agent cannot link Docker's containers")
