package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// minder is the shell that waits for a task. It gets the task's folder as $0 and
// its words as arguments, which it never interprets; the lock as descriptor 3; and
// as 4 a pipe on which to say that the task has started. When the task ends, so
// does all that it left behind in its group.
var minder = `trap : HUP INT QUIT ABRT USR1 USR2 PIPE ALRM TERM
/bin/sh -c 'echo ` + strconv.Itoa(formatVersion) + ` $$ $PPID >"$0/` + pidFile + `" && echo >&4 && exec "$@" 2>&1 4>&-' "$0" "$@"
echo $? >"$0/` + exitFile + `"
kill -s KILL 0`

// inherited are the agent's variables that tasks get too. The others may hold its token.
var inherited = []string{"PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR"}

var shellVariablePattern = regexp.MustCompile(`^[A-Za-z_]\w*=`)

// forking keeps a child from being born with the socket that tries another task's port.
var forking sync.Mutex

// Start implements runtimes.Runtime.
func (r *Runtime) Start(ctx context.Context, task runtimes.Task) (string, error) {
	if err := task.Check(); err != nil {
		return "", err
	}
	if needs := task.Template.Needs(); len(needs) > 0 {
		return "", fmt.Errorf("the process runtime cannot give a task %s; use Docker", needs[0])
	}
	// This may wait, so it is done before the lock is taken.
	supplies, unsupplied := task.Supplies(ctx)
	r.changing.Lock()
	defer r.changing.Unlock()
	f := r.folder(task.ID)
	last, err := f.read()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if !task.MayStart(last.Phase, last.Phase) {
		return last.ID, nil
	}
	if unsupplied != nil {
		return "", unsupplied
	}
	main := task.Template.Main()
	cmd, err := command(f, task, &main, supplies.Secrets)
	if err == nil {
		err = f.remember(task, cmd.Env, cmd.Dir)
	}
	if signal := main.Lifecycle.StopSignal; err == nil && signal != "" {
		err = os.WriteFile(f.path(signalFile), []byte(signal), 0o600)
	}
	if err != nil {
		return "", err
	}

	forking.Lock()
	defer forking.Unlock()
	for _, span := range task.Spans() {
		if taken, found := runtimes.FirstTaken(ctx, span); found {
			return "", &runtimes.PortTakenError{Port: taken}
		}
	}
	if err := r.launch(f, cmd); err != nil {
		return "", fmt.Errorf("start the process: %w", err)
	}
	started, err := f.read()
	if err != nil {
		return "", runtimes.UnsureError{Err: err}
	}
	return started.ID, nil
}

func command(f folder, task runtimes.Task, main *schemas.TaskContainer, secrets runtimes.Secrets) (*exec.Cmd, error) {
	if len(main.Command) == 0 {
		return nil, errors.New("the process runtime cannot run an image; give the app a command")
	}
	for _, name := range slices.Sorted(maps.Keys(main.SecretEnv)) {
		if !shellVariablePattern.MatchString(name + "=") {
			return nil, fmt.Errorf("the process runtime cannot keep the secret variable %.80q from the node's other users; name it with letters, digits and _, and no digit first", name)
		}
	}
	env, err := task.Environment(main, task.HostPorts, secrets)
	if err != nil {
		return nil, err
	}
	words, err := runtimes.Expand(slices.Concat(main.Command, main.Args), env)
	if err != nil {
		return nil, err
	}
	if main.WorkingDir != "" {
		if info, err := os.Stat(main.WorkingDir); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("the process runtime takes workingDir for a folder of the node, which has no %s", main.WorkingDir)
		}
		if strings.Contains(words[0], "/") && !filepath.IsAbs(words[0]) {
			words[0] = filepath.Join(main.WorkingDir, words[0])
		}
	}
	program, err := exec.LookPath(words[0])
	if err == nil {
		words[0], err = filepath.Abs(program)
	}
	if err != nil {
		return nil, runtimes.Discreet(main, fmt.Errorf("the process runtime runs programs of the node itself: %w", err))
	}
	// A shell may drop the variables whose names it could not use. These go on the command line, which anyone can read.
	if odd := slices.DeleteFunc(slices.Clone(env), shellVariablePattern.MatchString); len(odd) > 0 {
		words = slices.Concat([]string{"/usr/bin/env", "--"}, odd, words)
	}
	cmd := exec.Command("/bin/sh", append([]string{"-c", minder, string(f)}, words...)...)
	for _, name := range inherited {
		if value, set := os.LookupEnv(name); set {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.Env, cmd.Dir, cmd.SysProcAttr = append(cmd.Env, env...), cmp.Or(main.WorkingDir, f.path(workFolder)), &syscall.SysProcAttr{Setsid: true}
	return cmd, nil
}

func (r *Runtime) launch(f folder, cmd *exec.Cmd) error {
	lock, err := f.prepare()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	output, err := os.OpenFile(f.path(outputFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	started, tell, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = started.Close() }()

	cmd.Stdout, cmd.ExtraFiles = output, []*os.File{lock, tell}
	if err := errors.Join(cmd.Start(), tell.Close()); err != nil {
		return err
	}
	r.children.Add(1)
	go func() {
		_ = cmd.Wait() // the shell always ends by its own signal
		r.children.Add(-1)
		r.exited.Send()
	}()
	if _, err := started.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("its shell ended at once; check that %s can be written to", f)
	}
	return nil
}
