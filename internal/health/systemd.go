package health

import (
	"context"
	"net"
	"os"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	// startPatience keeps a program that waits for others, as after a power cut, from holding up its machine's boot.
	startPatience = 15 * time.Second
	startPoll     = 50 * time.Millisecond
)

// Starting returns what tells systemd, if that runs the program, that it has started. So systemctl start
// returns when it can be used, and fails if it cannot. After startPatience, systemd is told so anyway.
func Starting() (started func()) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return func() {}
	}
	_ = os.Unsetenv("NOTIFY_SOCKET") // Postgres and tasks must not speak for the program
	started = sync.OnceFunc(func() {
		if conn, err := net.Dial("unixgram", socket); err == nil {
			_, _ = conn.Write([]byte("READY=1")) // systemd reports a start that it does not hear of
			_ = conn.Close()
		}
	})
	time.AfterFunc(startPatience, started)
	return started
}

// Await calls started once ready returns nil. It gives up when Starting does.
func Await(ctx context.Context, ready func(context.Context) error, started func()) {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	for wake.Sleep(ctx, startPoll) {
		if ready(ctx) == nil {
			started()
			return
		}
	}
}
