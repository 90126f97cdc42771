package runtimes

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

const maxPort = 65535

var taskIDPattern = regexp.MustCompile(`^[a-zA-Z0-9][-a-zA-Z0-9_.]*$`)

// Check says why no runtime could start the task. The ID of a task that passes
// is safe in the name of a folder or a container.
func (t Task) Check() error {
	if !taskIDPattern.MatchString(t.ID) {
		return fmt.Errorf("%.80q is not a valid task ID", t.ID)
	}
	if len(t.HostPorts) != len(t.Template.Ports) {
		return fmt.Errorf("task %s has %d host ports for its %d ports", t.ID, len(t.HostPorts), len(t.Template.Ports))
	}
	for _, span := range t.Spans() {
		if span.First < 1 || span.Last > maxPort {
			return fmt.Errorf("task %s has the host port %s, which is not between 1 and %d", t.ID, span, maxPort)
		}
	}
	return nil
}

// Spans gives the host ports that each of the template's Ports takes.
func (t Task) Spans() []schemas.PortSpan {
	spans := make([]schemas.PortSpan, len(t.Template.Ports))
	for i, port := range t.Template.Ports {
		port.Protocol = cmp.Or(port.Protocol, schemas.TCP)
		spans[i] = port.Span(t.HostPorts[i])
	}
	return spans
}

// Environment is Env plus PORT_<NAME> for each named port. listen has the
// (first) port on which the task should listen for each of the template's Ports.
func (t Task) Environment(listen []int) []string {
	env := slices.Clone(t.Env)
	for i, port := range t.Template.Ports {
		if port.Name == "" {
			continue
		}
		key := port.Variable() + "="
		env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, key) })
		env = append(env, key+strconv.Itoa(listen[i]))
	}
	return env
}

var variablePattern = regexp.MustCompile(`\$+\([^)]*\)`)

// Expand replaces $(NAME) in each word from env, as Kubernetes does in command
// and args: $$(NAME) gives $(NAME), and an unknown name stays as written, as does
// a shell's $$. A value is neither expanded again nor split into words.
func Expand(words, env []string) []string {
	values := make(map[string]string, len(env))
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	expanded := slices.Clone(words)
	for i, word := range words {
		expanded[i] = variablePattern.ReplaceAllStringFunc(word, func(match string) string {
			dollars := strings.IndexByte(match, '(')
			value, known := values[match[dollars+1:len(match)-1]]
			switch {
			case dollars%2 == 0:
				return match[dollars/2:]
			case known:
				return match[:dollars/2] + value
			}
			return match
		})
	}
	return expanded
}
