package eventlog

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
)

// Witness makes the view one of a cluster's, before it is used. Each Sync then also asks how far another server
// has read, since a NATS leader that has been cut off or paused goes on answering for some seconds, and is behind.
func (v *View) Witness(server string) error {
	v.witness = server
	_, err := v.log.bus.Conn.Subscribe(bus.SubjectWitness, func(m *nats.Msg) {
		if string(m.Data) == server {
			return
		}
		var answer []byte
		v.Read(func(s *state.State) { answer = fmt.Append(nil, s.Seq, " ", s.Fleet.Log) })
		_ = m.Respond(answer) // the asker tries again
	})
	return err
}

// witnessed returns a record of this log that another server has read, or 0.
func (v *View) witnessed(ctx context.Context) (seq uint64, _ error) {
	if v.witness == "" {
		return 0, nil
	}
	ctx, cancel := v.log.bus.Attempt(ctx)
	defer cancel()
	answer, err := v.log.bus.Conn.RequestWithContext(ctx, bus.SubjectWitness, []byte(v.witness))
	if err != nil {
		return 0, fmt.Errorf("no other server answers; two of three must be up and in touch: %w", err)
	}
	var log string
	_, _ = fmt.Sscan(string(answer.Data), &seq, &log) // one that is starting names no log
	v.Read(func(s *state.State) {
		if s.Fleet.Log != log {
			seq = 0
		}
	})
	return seq, nil
}
