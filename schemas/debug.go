package schemas

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"time"
)

// The events that audit reaching into a task.
const (
	EventTaskEntered   EventType = "task.entered"
	EventTaskForwarded EventType = "task.forwarded"
)

// MaxCommandBytes bounds the words of an ExecRequest together.
const MaxCommandBytes = 60 << 10

// ExecRequest asks to run a command in a task.
type ExecRequest struct {
	Task string `json:"task,omitempty" doc:"The one in the path counts"`
	// Container names a sidecar or an init container.
	Container string   `json:"container,omitempty"`
	Command   []string `json:"command"`
	// Stdin says that there will be input.
	Stdin bool `json:"stdin,omitempty"`
	// Terminal, if set, gives the command one.
	Terminal *TerminalSize `json:"terminal,omitempty"`
}

// TerminalSize is in characters. The zero value is unknown.
type TerminalSize struct {
	Columns uint16 `json:"columns"`
	Rows    uint16 `json:"rows"`
}

// ForwardRequest asks for one TCP connection to a task.
type ForwardRequest struct {
	Task string `json:"task,omitempty" doc:"The one in the path counts"`
	// Port is a number as the container sees it, or the name of one of the app's.
	Port string `json:"port"`
}

// FollowRequest asks for a task's output, over its restarts and until it ends.
type FollowRequest struct {
	Task      string `json:"task"`
	Container string `json:"container,omitempty"`
	// After is the mark of the last FrameOutput that was read. Without one, Tail is as in a LogsRequest.
	After string `json:"after,omitempty"`
	Tail  int    `json:"tail"`
}

// UsageRequest asks a node to measure its tasks or, with Machine, itself. An empty Tenant or App chooses all.
type UsageRequest struct {
	Tenant  string `json:"tenant,omitempty"`
	App     string `json:"app,omitempty"`
	Machine bool   `json:"machine,omitempty"`
}

// NodeUsage answers a UsageRequest. It lacks the tasks that could not be measured.
type NodeUsage struct {
	Tasks   map[string]Usage `json:"tasks,omitempty"`
	Machine *Usage           `json:"machine,omitempty"`
}

// Usage is what a task or a machine uses, over about a second.
type Usage struct {
	CPUMillis   int64 `json:"cpuMillis"`
	MemoryBytes int64 `json:"memoryBytes"`
	InBits      int64 `json:"inBits"`
	OutBits     int64 `json:"outBits"`
}

// Measured is the use of a node or, with Task set, of a task.
type Measured struct {
	Tenant string `json:"tenant,omitempty"`
	App    string `json:"app,omitempty"`
	Task   string `json:"task,omitempty"`
	Site   string `json:"site"`
	Node   string `json:"node"`
	// Capacity is a node's.
	Capacity Resources `json:"capacity,omitzero"`
	// Usage is absent for the reason in Unknown.
	Usage   *Usage `json:"usage,omitempty"`
	Unknown string `json:"unknown,omitempty"`
}

// StreamProtocol is what an exec or a forward upgrades its HTTP connection to: frames in both directions.
// The node's last is a FrameExit or a FrameError, after which it is for the client to close.
const StreamProtocol = "skerry-frames.v1"

// Frame is the kind of one. On the wire that byte is followed by the payload's length in two, high first, and the payload.
// A reader skips the kinds that it does not know.
type Frame byte

// The kinds of frame.
const (
	FrameData    Frame = 'd' // a command's input or output, or a connection's bytes
	FrameCommand Frame = 'c' // the centre's first to the node: the words of an exec, with zero bytes between them
	FrameStderr  Frame = 'e'
	FrameEnd     Frame = '.' // no more FrameData comes in this direction
	FrameResize  Frame = 'r' // a TerminalSize in JSON
	FrameOutput  Frame = 'o' // a mark, a newline, and a piece of a task's output
	FrameAlive   Frame = 'a' // from the node, each AliveEvery
	FrameExit    Frame = 'x' // an exit code in decimal
	FrameError   Frame = '!' // a message
)

// AliveEvery is how often a node shows that a stream's link is up.
const AliveEvery = 5 * time.Second

// MaxFrameBytes bounds a payload, and MaxDataBytes is how much of a longer stream goes into one.
const (
	MaxFrameBytes = 1<<16 - 1
	MaxDataBytes  = 32 << 10
)

// WriteFrame makes one call of w.
func WriteFrame(w io.Writer, kind Frame, payload []byte) error {
	if len(payload) > MaxFrameBytes {
		return fmt.Errorf("a frame has %d bytes, and the limit is %d", len(payload), MaxFrameBytes)
	}
	header := binary.BigEndian.AppendUint16(append(make([]byte, 0, 3+len(payload)), byte(kind)), uint16(len(payload)))
	_, err := w.Write(append(header, payload...))
	return err
}

// ReadFrame reads one.
func ReadFrame(r io.Reader) (Frame, []byte, error) {
	var header [3]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, nil, err
	}
	payload := make([]byte, binary.BigEndian.Uint16(header[1:]))
	_, err := io.ReadFull(r, payload)
	return Frame(header[0]), payload, err
}

// FrameWriter sends what is written to it as frames of one kind. Several may share a net.Conn.
type FrameWriter struct {
	To   io.Writer
	Kind Frame
}

func (w FrameWriter) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, MaxDataBytes) {
		if err := WriteFrame(w.To, w.Kind, piece); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}
