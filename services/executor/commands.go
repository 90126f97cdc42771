package executor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/skerry-edge/skerry/schemas"
)

const aheadTrouble = "it holds a command that the centre's log does not have, as after a restore; to have it follow this log, run skerry restore --resume"

var errNewerCommand = errors.New("the centre's commands have a later format than this agent reads; it keeps its tasks as they are until it is upgraded")

// fetchCommands fetches at once and at each nudge. If there is no command to be
// had, the node's offers show what it holds, and the centre nudges it again.
func (s *session) fetchCommands(ctx context.Context) error {
	for {
		held := s.held()
		request, _ := json.Marshal(held.Held()) // a string and a number always encode
		data, err := s.request(ctx, s.node.Subject(schemas.SubjectFetch), request)
		if err != nil {
			return fmt.Errorf("fetch the command: %w", err)
		}
		if len(data) > 0 {
			if err := s.accept(data, held, true); err != nil {
				s.complaint.Do(func() { s.log.Error("ignoring a command", "error", err) })
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.fetch:
		}
	}
}

func (a *Agent) held() (command *schemas.Command) {
	a.locked(func() { command = a.machine.Command() })
	return command
}

// accept puts a command in force, if it is new. A nudge and a fetch can overtake each other, so only a
// fetched one is taken for the centre's latest, and only against the one in force before it was asked for.
func (s *session) accept(data []byte, before *schemas.Command, fetched bool) error {
	var command schemas.Command
	err := json.Unmarshal(data, &command)
	if command.Version > schemas.CommandVersion {
		s.change(func() { s.unreadable = errNewerCommand })
		return errNewerCommand
	}
	if err == nil {
		err = checkCommand(command, s.node)
	}
	if err != nil {
		return err
	}
	s.change(func() {
		held := s.machine.Command()
		// A centre never lowers a revision, unless its log was put back or replaced.
		ahead := before.Held().AheadOf(&command)
		// Nor does one that has been found to lose records make up for them by growing.
		if ahead = ahead || s.ahead && held.Log == command.Log && held.Revision != command.Revision; ahead {
			err = errors.New(aheadTrouble)
		}
		if fetched || !ahead {
			s.ahead, s.unreadable = ahead, nil
		}
		if ahead || !s.machine.SetCommand(command) {
			return
		}
		if s.commanded.Send(); held == nil || held.Timings != command.Timings {
			s.retime.Send()
			s.reping.Send()
			s.look.Send()
		}
	})
	return err
}

func checkCommand(command schemas.Command, node schemas.NodeID) error {
	if command.Version != schemas.CommandVersion {
		return fmt.Errorf("it has format %d, and this agent reads %d; upgrade the agent", command.Version, schemas.CommandVersion)
	}
	if command.Node != node {
		return fmt.Errorf("it is for the node %s", command.Node)
	}
	if t := command.Timings; min(t.OfferEvery(), t.ListEvery(), t.SilentAfter(), t.LostAfter()) <= 0 {
		return errors.New("it has no timings")
	}
	for _, task := range command.Tasks {
		if template, ok := command.Templates[task.Template]; !ok || len(template.Ports) != len(task.HostPorts) {
			return fmt.Errorf("it does not fully describe the task %s", task.Task)
		}
	}
	return nil
}
