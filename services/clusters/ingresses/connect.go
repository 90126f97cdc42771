package ingresses

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	connectTimeout = 10 * time.Second
	// streamBytes is the buffer for what a Pod sends by TCP.
	streamBytes = 16 << 10
)

// target is a Pod that may be dialled.
type target struct {
	address netip.Addr
	// ports has those that it declares. That of a Service is the zero port.
	ports map[port]uint16
	// anyPort is set for an app's with a network of its own, which may listen at a number that it does not declare.
	anyPort bool
}

// port is a name or a number.
type port struct {
	called string
	udp    bool
}

var errNotOffered = errors.New("that is no ready Pod of a marked Ingress or of an app")

// find looks a request up in the agent's own tables. Nothing that the centre sends is taken for an address.
func (e *edition) find(group, name string, asked port) (netip.AddrPort, error) {
	to, offered := e.targets[group][name]
	number, declared := to.ports[asked]
	if given, err := strconv.ParseUint(asked.called, 10, 16); !declared && err == nil && to.anyPort {
		number, declared = uint16(given), true
	}
	if !offered || !declared {
		return netip.AddrPort{}, errNotOffered
	}
	return netip.AddrPortFrom(to.address, number), nil
}

// connect joins a gateway's stream to a Pod.
func (a *agent) connect(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	gateway, err := relay.Hijack(w)
	if err != nil {
		return
	}
	defer func() { _ = gateway.Close() }()
	defer context.AfterFunc(ctx, func() { _ = gateway.Close() })()
	query := r.URL.Query()
	asked, network, size := port{called: query.Get("port"), udp: query.Get("network") == "udp"}, "tcp", streamBytes
	if asked.udp {
		network, size = "udp", schemas.MaxFrameBytes
	}
	address, err := a.latest.Load().find(query.Get("group"), query.Get("name"), asked)
	var pod net.Conn
	if err == nil {
		pod, err = (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address.String())
	}
	if err != nil {
		_ = relay.Send(gateway, relay.Verdict{Error: err.Error()})
		return
	}
	defer func() { _ = pod.Close() }()
	_ = relay.Send(gateway, relay.Verdict{UDP: asked.udp}) // if that failed, so does what follows
	go func() {
		if frame(gateway, pod, size) != nil {
			_ = gateway.Close()
			_ = gateway.SetReadDeadline(time.Unix(1, 0))
		}
	}()
	unframe(pod, gateway, asked.udp)
}

// frame passes on what a Pod sends, read by read, and then its end.
func frame(gateway io.Writer, pod io.Reader, size int) error {
	for buffer := make([]byte, size); ; {
		n, err := pod.Read(buffer)
		if err == nil || n > 0 {
			if err := schemas.WriteFrame(gateway, schemas.FrameData, buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return schemas.WriteFrame(gateway, schemas.FrameEnd, nil)
		} else if err != nil {
			return err
		}
	}
}

// unframe returns once the gateway has closed. If the Pod reads no more, its answer still counts.
func unframe(pod net.Conn, gateway io.Reader, datagrams bool) {
	for {
		kind, data, err := schemas.ReadFrame(gateway)
		if err != nil {
			return
		}
		if kind != schemas.FrameEnd {
			if _, err := pod.Write(data); err != nil && datagrams {
				return // its port is closed
			}
		} else if stream, ok := pod.(*net.TCPConn); ok {
			_ = stream.CloseWrite()
		}
	}
}
