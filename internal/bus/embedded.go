package bus

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// startTimeout allows for checking a large store after a crash.
const startTimeout = 5 * time.Minute

// Embedded is a NATS server inside this process. It listens on no port.
type Embedded struct {
	*server.Server
}

// Embed starts a JetStream server that stores under dir and syncs every write
// before it acknowledges it.
func Embed(dir string, log *slog.Logger) (*Embedded, error) {
	return Start(&server.Options{ServerName: "skerry", JetStream: true, StoreDir: dir, SyncAlways: true}, NewServerLog(log))
}

// Start starts an in-process server with the given options.
func Start(options *server.Options, log server.Logger) (*Embedded, error) {
	options.DontListen, options.NoSigs = true, true
	s, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("configure the embedded NATS server: %w", err)
	}
	s.SetLogger(log, false, false)
	s.Start()
	e := &Embedded{s}
	if options.JetStream && !s.JetStreamEnabled() || !s.ReadyForConnections(startTimeout) {
		e.Close()
		return nil, errors.New("the embedded NATS server did not start; the messages above say why")
	}
	return e, nil
}

// Connect opens a connection to the server.
func (e *Embedded) Connect(log *slog.Logger, options ...nats.Option) (*Bus, error) {
	return Connect("", log, append(options, nats.InProcessServer(e.Server))...)
}

// Close stops the server and waits until its files are closed.
func (e *Embedded) Close() {
	e.Shutdown()
	e.WaitForShutdown()
}

// ServerLog passes a NATS server's warnings and errors on to slog.
type ServerLog struct{ log *slog.Logger }

// NewServerLog returns a ServerLog that writes to log.
func NewServerLog(log *slog.Logger) ServerLog { return ServerLog{log.With("part", "nats")} }

// Noticef is silent, like Debugf and Tracef.
func (ServerLog) Noticef(string, ...any) {}

// Debugf is silent.
func (ServerLog) Debugf(string, ...any) {}

// Tracef is silent.
func (ServerLog) Tracef(string, ...any) {}

// Warnf logs a warning.
func (l ServerLog) Warnf(format string, v ...any) { l.log.Warn(fmt.Sprintf(format, v...)) }

// Errorf logs an error.
func (l ServerLog) Errorf(format string, v ...any) { l.log.Error(fmt.Sprintf(format, v...)) }

// Fatalf logs an error. Start notices that the server is not running.
func (l ServerLog) Fatalf(format string, v ...any) { l.Errorf(format, v...) }
