package process

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	host "github.com/shirou/gopsutil/v4/process"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// settingFile, in a task's folder, holds its setting.
const settingFile = "setting.json"

// setting is what a task was started with.
type setting struct {
	Version int      `json:"v"`
	Env     []string `json:"env"`
	Dir     string   `json:"dir"`
	Ports   []mapped `json:"ports"`
	// Sealed has the secret variables, which the file's Env lacks.
	Sealed []byte `json:"sealed,omitempty"`
}

// mapped is a span of TCP ports, and the number that the app has for the first.
type mapped struct {
	schemas.PortSpan
	ContainerPort int `json:"containerPort,omitempty"`
}

// remember writes down the variables, working folder and ports of a task that is about to start.
func (f folder) remember(task runtimes.Task, env []string, dir string) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	s, secretEnv := setting{Version: formatVersion, Dir: dir, Env: []string{}}, task.Template.Main().SecretEnv
	var secrets []string
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		if _, secret := secretEnv[name]; secret {
			secrets = append(secrets, entry)
		} else {
			s.Env = append(s.Env, entry)
		}
	}
	var err error
	if s.Sealed, err = f.seal(secrets); err != nil {
		return err
	}
	for i, span := range task.Spans() {
		if span.Protocol == schemas.TCP {
			s.Ports = append(s.Ports, mapped{span, task.Template.Ports[i].ContainerPort})
		}
	}
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return os.WriteFile(f.path(settingFile), data, 0o600)
}

func (r *Runtime) running(ctx context.Context, id string) (folder, run, error) {
	f, err := r.find(ctx, id)
	if f == "" {
		return "", run{}, cmp.Or(err, runtimes.ErrNoContainer)
	}
	current, err := f.read()
	if err == nil && current.Phase != runtimes.Running {
		err = runtimes.ErrNotRunning
	}
	return f, current, err
}

func (r *Runtime) setting(ctx context.Context, id string) (s setting, err error) {
	f, _, err := r.running(ctx, id)
	if err != nil {
		return s, err
	}
	data, err := os.ReadFile(f.path(settingFile))
	if errors.Is(err, fs.ErrNotExist) {
		return s, errors.New("an older agent started the task; restart its app first")
	}
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if s.Version > formatVersion {
		return s, fmt.Errorf("%s has format %d; run a newer agent", f.path(settingFile), s.Version)
	}
	if err != nil {
		return s, err
	}
	secrets, err := f.unseal(s.Sealed)
	s.Env = append(s.Env, secrets...)
	return s, err
}

// Dial implements runtimes.Inspector. A containerPort stands for its host port.
func (r *Runtime) Dial(ctx context.Context, id string, port int) (net.Conn, error) {
	s, err := r.setting(ctx, id)
	if err != nil {
		return nil, err
	}
	var address string
	for _, m := range s.Ports {
		at := func(port int) string { return net.JoinHostPort(cmp.Or(m.IP, "localhost"), strconv.Itoa(port)) }
		if offset := port - m.ContainerPort; m.ContainerPort > 0 && offset >= 0 && m.First+offset <= m.Last {
			address = at(m.First + offset)
			break
		}
		if port >= m.First && port <= m.Last {
			address = at(port)
		}
	}
	if address == "" {
		return nil, fmt.Errorf("connect to port %d: %w", port, runtimes.ErrNotItsPort)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Usage implements runtimes.Inspector. It adds up the task's living processes, and knows nothing of their traffic.
func (r *Runtime) Usage(ctx context.Context, id string) (runtimes.Usage, error) {
	f, current, err := r.running(ctx, id)
	if err != nil {
		return runtimes.Usage{}, err
	}
	written, err := os.Stat(f.path(pidFile))
	if err != nil {
		return runtimes.Usage{}, runtimes.ErrNotRunning
	}
	pids, err := host.PidsWithContext(ctx)
	if err != nil {
		return runtimes.Usage{}, fmt.Errorf("list processes: %w", err)
	}
	usage := runtimes.Usage{At: time.Now(), Started: written.ModTime()}
	for _, pid := range pids {
		if group, _ := syscall.Getpgid(int(pid)); group != current.group || int(pid) == group {
			continue
		}
		// A process that cannot be read has just ended.
		p := host.Process{Pid: pid}
		if times, err := p.TimesWithContext(ctx); err == nil {
			usage.CPU += time.Duration((times.User + times.System) * float64(time.Second))
		}
		if memory, err := p.MemoryInfoWithContext(ctx); err == nil {
			usage.MemoryBytes += int64(memory.RSS)
		}
	}
	return usage, nil
}

// RemoveImage has none to remove.
func (r *Runtime) RemoveImage(context.Context, string) error { return nil }
