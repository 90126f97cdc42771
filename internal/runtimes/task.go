package runtimes

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxPort = 65535
	// maxWordBytes bounds a container's variables, and its expanded words. Linux takes about 2 MiB of both.
	maxWordBytes = 2 << 20
)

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
	if t.Part != "" && !slices.ContainsFunc(t.Template.Containers(), func(c schemas.TaskContainer) bool { return c.Name == t.Part }) {
		return fmt.Errorf("task %s has no container %.80q", t.ID, t.Part)
	}
	for i, span := range t.Spans() {
		if t.Publishes(i) && (span.First < 1 || span.Last > maxPort) {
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

// Publishes reports whether one of the template's Ports, by its index, is reached through the node's addresses.
func (t Task) Publishes(port int) bool {
	return !t.Address.IsValid() || !t.Template.Ports[port].Private
}

// Inside has the (first) port on which a container listens for each of the template's Ports.
func (t Task) Inside() []int {
	inside := slices.Clone(t.HostPorts)
	for i, port := range t.Template.Ports {
		if !t.Template.HostNetwork {
			inside[i] = cmp.Or(port.ContainerPort, inside[i])
		}
	}
	return inside
}

// IsInit reports whether Part is an init container.
func (t Task) IsInit() bool {
	return slices.ContainsFunc(t.Template.Init, func(c schemas.TaskContainer) bool { return c.Name == t.Part })
}

// MayStart reports whether Part is to be started, given its phase and the main container's.
// A job's main container runs only once, and a sidecar only beside the main one.
func (t Task) MayStart(main, part Phase) bool {
	switch {
	case part == Running:
		return false
	case t.Part == "":
		return !t.Template.Job || main != Exited
	}
	return t.IsInit() || main == Running
}

var nodeVariablePattern = regexp.MustCompile(`\$+\(SKERRY_\w+\)`)

// Variables has a container's own, in which $(SKERRY_…) is expanded, then Env, and then PORT_<NAME> for each
// named port. listen has the (first) port on which the task should listen for each of the template's Ports, or is nil.
func (t Task) Variables(own map[string]string, listen []int) map[string]string {
	values := map[string]string{}
	for name, value := range own {
		values[name] = nodeVariablePattern.ReplaceAllStringFunc(value, func(match string) string {
			expanded, _ := Expand([]string{match}, t.Env) // the node's values are short
			return strings.Join(expanded, "")
		})
	}
	for _, entry := range t.Env {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	for i, number := range listen {
		if port := t.Template.Ports[i]; port.Name != "" {
			values[port.Variable()] = strconv.Itoa(number)
		}
	}
	return values
}

// Pairs gives variables as KEY=value, in order.
func Pairs(values map[string]string) []string {
	pairs := make([]string, 0, len(values))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, name+"="+values[name])
	}
	return pairs
}

// Environment is a container's Variables, and those of its secrets whose names are not among them.
func (t Task) Environment(c *schemas.TaskContainer, listen []int, secrets Secrets) ([]string, error) {
	values := t.Variables(c.Env, listen)
	room := maxWordBytes
	for _, name := range slices.Sorted(maps.Keys(c.SecretEnv)) {
		value, err := secrets.Value(c.SecretEnv[name])
		if err != nil {
			return nil, err
		}
		if room -= len(value); room < 0 {
			return nil, fmt.Errorf("its secret variables come to more than %d MiB; mount the large ones as files", maxWordBytes>>20)
		}
		// An engine's own complaint would quote it.
		if bytes.Contains(value, []byte{0}) || !utf8.Valid(value) {
			return nil, fmt.Errorf("the secret for the variable %s is not text; mount it as a file", name)
		}
		if _, taken := values[name]; !taken {
			values[name] = string(value)
		}
	}
	return Pairs(values), nil
}

// Hostname is the template's, expanded from the main container's Variables, and so never from a secret.
func (t Task) Hostname(listen []int) (string, error) {
	words, err := Expand([]string{t.Template.Hostname}, Pairs(t.Variables(t.Template.Env, listen)))
	return strings.Join(words, ""), err
}

// Discreet replaces the error of starting a container if it might quote a secret, as the name of its program.
func Discreet(c *schemas.TaskContainer, err error) error {
	words := slices.Concat(c.Command, c.Args)
	for name := range c.SecretEnv {
		if len(words) > 0 && strings.Contains(words[0], "$("+name+")") {
			return fmt.Errorf("its program, %.80q, cannot be started; the cause is not shown as it may hold a secret", words[0])
		}
	}
	return err
}

var variablePattern = regexp.MustCompile(`\$+\([^)]*\)`)

// Expand replaces $(NAME) in each word from env, as Kubernetes does in command
// and args: $$(NAME) gives $(NAME), and an unknown name stays as written, as does
// a shell's $$. A value is neither expanded again nor split into words.
func Expand(words, env []string) ([]string, error) {
	values := make(map[string]string, len(env))
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	expanded, room := slices.Clone(words), maxWordBytes
	for i, word := range words {
		expanded[i] = variablePattern.ReplaceAllStringFunc(word, func(match string) string {
			dollars := strings.IndexByte(match, '(')
			value, known := values[match[dollars+1:len(match)-1]]
			switch {
			case dollars%2 == 0:
				return match[dollars/2:]
			case known && room >= 0:
				room -= len(value)
				return match[:dollars/2] + value
			}
			return match
		})
	}
	if room < 0 {
		return nil, fmt.Errorf("with its variables filled in, a command comes to more than %d MiB; pass the large values as files", maxWordBytes>>20)
	}
	return expanded, nil
}
