package proxy

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/skerry-edge/skerry/services/gateway/proxy/accesslog"
	"github.com/skerry-edge/skerry/services/gateway/proxy/upstream"
)

// flow is the datagrams between one client's address and one task.
type flow struct {
	port  *udpPort
	id    flowID
	queue chan []byte
	// try is nil until it has a task.
	try   atomic.Pointer[upstream.Try]
	entry accesslog.Entry
}

func (f *flow) displaced() bool {
	try := f.try.Load()
	return try != nil && try.Displaced()
}

func (f *flow) serve(ctx context.Context, to target) {
	p := f.port.proxy
	defer func() { p.record(to.route, &f.entry) }()
	try, task := p.connect(ctx, f.port.at, &to, &f.entry, (*upstream.Try).DialUDP)
	if try == nil {
		f.close()
		f.send(nil, nil)
		return
	}
	defer try.End(false)
	defer context.AfterFunc(ctx, func() { try.Abort(upstream.ErrStopped) })()
	f.try.Store(try)
	var sending sync.WaitGroup
	sending.Go(func() { f.send(try, task) })
	try.Abort(f.reply(try, task))
	err := try.Explain(nil)
	if errors.Is(err, syscall.ECONNREFUSED) {
		try.Refused()
	}
	f.close()
	sending.Wait()
	if !errors.Is(err, upstream.ErrIdle) {
		f.entry.Error = err.Error()
	}
}

// close leaves the client's next datagram to a new flow.
func (f *flow) close() {
	f.port.mu.Lock()
	defer f.port.mu.Unlock()
	if f.port.flows[f.id] == f {
		delete(f.port.flows, f.id)
	}
	close(f.queue)
}

// send empties the queue until that is closed: to the task, if there is one.
func (f *flow) send(try *upstream.Try, task net.Conn) {
	for datagram := range f.queue {
		f.port.queued.Add(-int64(len(datagram)))
		if task == nil {
			continue
		}
		try.Moved()
		n, err := task.Write(datagram)
		if f.entry.Received += int64(n); err != nil && !errors.Is(err, syscall.EMSGSIZE) && !errors.Is(err, syscall.ENOBUFS) {
			try.Abort(err)
		}
	}
}

func (f *flow) reply(try *upstream.Try, task net.Conn) error {
	control := sendFrom(f.id.local)
	return eachDatagram(task, func(datagram []byte) {
		try.Heard()
		n, _, _ := f.port.socket.WriteMsgUDPAddrPort(datagram, control, f.id.client)
		f.entry.Sent += int64(n)
	})
}

// eachDatagram reads until that fails. While a socket is quiet it holds no buffer, as a port may have thousands.
func eachDatagram(conn net.Conn, take func([]byte)) error {
	socket, direct := conn.(*net.UDPConn)
	if !direct {
		for buffer := new(responseBuffer); ; {
			n, err := conn.Read(buffer[:])
			if err != nil {
				return err
			}
			take(buffer[:n])
		}
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	for err == nil && failure == nil {
		err = raw.Read(func(fd uintptr) bool {
			buffer := buffers.Get().(*responseBuffer)
			defer buffers.Put(buffer)
			n, err := syscall.Read(int(fd), buffer[:])
			switch {
			case err == nil:
				take(buffer[:n])
			case errors.Is(err, syscall.EAGAIN):
				return false
			case !errors.Is(err, syscall.EINTR) && !errors.Is(err, syscall.EMSGSIZE):
				failure = err
			}
			return true
		})
	}
	return errors.Join(failure, err)
}
