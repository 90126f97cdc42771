package runtimes

import (
	"context"
	"errors"
	"io"
	"net"
	"time"
)

// Inspector reaches into containers, and looks after the machine. The methods that take a container's ID
// fail with ErrNoContainer unless it is the owner's and, apart from Follow, with ErrNotRunning unless it runs.
type Inspector interface {
	// Exec runs a command with the container's variables, user and folder, and returns once that has ended and its
	// output is written. A command that cannot start gives an error or a code that is not 0. If ctx ends, so does the command.
	Exec(ctx context.Context, id string, e Exec) (exitCode int, err error)
	// Dial connects to a TCP port as the container sees it. One that shares the
	// node's network has only the ports that its task declares: see ErrNotItsPort.
	Dial(ctx context.Context, id string, port int) (net.Conn, error)
	// Usage says what a container uses. It may take a second. With ErrNotRunning it still gives the traffic of a link that is left.
	Usage(ctx context.Context, id string) (Usage, error)
	// Follow is Logs with follow, for a reader who comes back: it moves the cursor past each piece of output, and then calls
	// emit. Called again with that cursor, also after the container has restarted, it repeats nothing and skips nothing.
	Follow(ctx context.Context, id string, cursor *Cursor, emit func(output []byte) error) error
	// RemoveImage removes one of an image's names, and with the last the image. One that is already gone is no
	// error. It fails with ErrImageInUse if any container has the image, whoever owns that and whether or not it runs.
	RemoveImage(ctx context.Context, name string) error
}

// Exec is a command to run in a container. Any of its streams may be nil.
type Exec struct {
	Command []string
	// Stdin may still be being read when Exec returns.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// TTY gives the command a terminal, all of whose output goes to Stdout. It has Size at first, and then each of Resizes.
	TTY     bool
	Size    TerminalSize
	Resizes <-chan TerminalSize
}

// TerminalVariable is set for a command with a terminal.
const TerminalVariable = "TERM=xterm"

// TerminalSize is in characters. The zero value is unknown.
type TerminalSize struct {
	Columns, Rows uint16
}

// FollowResizes calls resize with each of e.Resizes until ctx ends.
func (e *Exec) FollowResizes(ctx context.Context, resize func(TerminalSize)) {
	for {
		select {
		case <-ctx.Done():
			return
		case size, open := <-e.Resizes:
			if !open {
				return
			}
			resize(size)
		}
	}
}

// Cursor is a place in a container's output.
type Cursor struct {
	// Mark means something only to the runtime that set it. Until one has, the place is Tail lines from the end or, if that is negative, the start.
	Mark string
	Tail int
}

// Usage is a reading of a container's meters. The counters may start again, as when it does.
type Usage struct {
	At          time.Time
	CPU         time.Duration
	MemoryBytes int64
	// Started is when this run of the container began, and so when CPU was last 0.
	Started time.Time
	// Link is empty unless InBytes and OutBytes were read, and changes when they start again.
	Link string
	// InBytes and OutBytes are 0 unless the container has a network of its own, so those of a task's containers add up.
	InBytes, OutBytes int64
}

// The refusals of an Inspector.
var (
	ErrNotRunning = errors.New("the container is not running")
	ErrNotItsPort = errors.New("the task shares its node's network, so only the TCP ports that its app declares can be reached")
	ErrImageInUse = errors.New("a container uses the image")
	ErrNoCommand  = errors.New("no command was given")
)
