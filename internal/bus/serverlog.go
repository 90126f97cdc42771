package bus

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// ServerLog passes a NATS server's warnings and errors on to slog.
type ServerLog struct {
	log *slog.Logger
	// routes thins out what NATS says several times a second while another server is away.
	routes *rate.Limiter
}

// NewServerLog returns a ServerLog that writes to log.
func NewServerLog(log *slog.Logger) ServerLog {
	return ServerLog{log.With("part", "nats"), rate.NewLimiter(rate.Every(time.Minute), 4)}
}

// Noticef logs for debugging, elections among other things.
func (l ServerLog) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }

// Debugf is silent.
func (ServerLog) Debugf(string, ...any) {}

// Tracef is silent.
func (ServerLog) Tracef(string, ...any) {}

// Warnf logs a warning.
func (l ServerLog) Warnf(format string, v ...any) {
	// Routes are verified, by the pin of the centre's authority, which NATS cannot see.
	if text := fmt.Sprintf(format, v...); !strings.Contains(text, "solicited routes will not be verified") {
		l.log.Warn(text)
	}
}

// Errorf logs an error.
func (l ServerLog) Errorf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	if ofRoute := strings.Contains(text, "connect to route") || strings.Contains(text, " - rid:"); !ofRoute || l.routes.Allow() {
		l.log.Error(text)
	}
}

// Fatalf logs an error. Start notices that the server is not running.
func (l ServerLog) Fatalf(format string, v ...any) { l.Errorf(format, v...) }
