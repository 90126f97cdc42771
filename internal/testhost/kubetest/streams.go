package kubetest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	utilexec "k8s.io/utils/exec"
)

const streamTimeout = 10 * time.Minute

// Log writes the log of a Pod for one reader, whose leaving ends ctx. Each write is sent at once, and waits for a slow reader.
type Log func(ctx context.Context, out io.Writer, follow bool)

// SetLog replaces a Pod's log, which otherwise is the one line "log of NAMESPACE/POD".
func (c *Cluster) SetLog(namespace, pod string, log Log) { c.logs.Store(namespace+"/"+pod, log) }

// serveStreams serves the kubelet's port. As it runs commands, it lets in only the API server.
func (c *Cluster) serveStreams(ctx context.Context, t testing.TB) (port int) {
	t.Helper()
	listener, err := c.listen("127.0.0.1:0")
	must(t, err)
	routes := http.NewServeMux()
	routes.HandleFunc("/containerLogs/{namespace}/{pod}/{container}", c.serveLog)
	routes.HandleFunc("/exec/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		options, err := remotecommand.NewOptions(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		remotecommand.ServeExec(w, r, containers{c}, r.PathValue("pod"), "", r.PathValue("container"), r.URL.Query()["command"], options,
			streamTimeout, streamTimeout, remotecommand.SupportedStreamingProtocols)
	})
	routes.HandleFunc("/portForward/{namespace}/{pod}", func(w http.ResponseWriter, r *http.Request) {
		portforward.ServePortForward(w, r, containers{c}, r.PathValue("pod"), "", &portforward.V4Options{},
			streamTimeout, streamTimeout, portforward.SupportedProtocols)
	})
	server := &http.Server{Handler: routes, ErrorLog: log.New(io.Discard, "", 0), BaseContext: func(net.Listener) context.Context { return ctx }}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		_ = server.Serve(tls.NewListener(listener, &tls.Config{
			Certificates: []tls.Certificate{c.keys.leaf}, ClientCAs: c.keys.roots, ClientAuth: tls.RequireAndVerifyClientCert,
		}))
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func (c *Cluster) serveLog(w http.ResponseWriter, r *http.Request) {
	name, follow, out := r.PathValue("namespace")+"/"+r.PathValue("pod"), r.FormValue("follow") == "true", flushing{w}
	if _, err := out.Write(nil); err != nil {
		return
	}
	if write, ok := c.logs.Load(name); ok {
		write.(Log)(r.Context(), out, follow)
		return
	}
	_, _ = fmt.Fprintln(out, "log of", name)
	if follow {
		<-r.Context().Done()
	}
}

type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(data []byte) (int, error) {
	n, err := f.w.Write(data)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}

// containers stands in for the runtime behind the kubelet's streams.
type containers struct{ *Cluster }

// ExecInContainer runs the command on this machine, with no terminal.
func (c containers) ExecInContainer(_ context.Context, _, _, _ string, command []string, in io.Reader, out, messages io.WriteCloser,
	_ bool, _ <-chan remotecommand.TerminalSize, _ time.Duration,
) error {
	if len(command) == 0 {
		return errors.New("no command")
	}
	cmd := c.command(command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = c.dir, out, messages, &syscall.SysProcAttr{Setpgid: true, Pgid: c.group}
	if in != nil {
		input, err := cmd.StdinPipe() // with cmd.Stdin, Run would wait for the input to end
		if err != nil {
			return err
		}
		go func() {
			_, _ = io.Copy(input, in)
			_ = input.Close()
		}()
	}
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			return utilexec.CodeExitError{Err: err, Code: 128 + int(status.Signal())}
		}
		return utilexec.CodeExitError{Err: err, Code: exit.ExitCode()}
	}
	return err
}

// PortForward joins a stream to a port of PodIP, and passes on the end of its input.
func (c containers) PortForward(ctx context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	conn, err := c.Dial(ctx, "tcp", net.JoinHostPort(c.PodIP, strconv.Itoa(int(port))))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	go func() {
		_, _ = io.Copy(conn, stream)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	_, err = io.Copy(stream, conn)
	return err
}
