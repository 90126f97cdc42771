package programs

import (
	"context"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
)

func TestWhatIsMalformedEndsTheConnectionWithAReason(t *testing.T) {
	s := New(t.Context(), Config{MaxIntentBytes: 1 << 20, Admit: func(context.Context, string, *context.CancelFunc) (state.Token, func(), error) {
		return state.Token{Tenant: "acme"}, func() {}, nil
	}})
	const connect = "CONNECT {}\r\n"
	for sent, want := range map[string]protocolError{
		"PUB a 0\r\n\r\n":                                   errUnauthorized,
		"CONNECT {\r\n":                                     errUnauthorized,
		strings.Repeat("x", maxLineBytes+1):                 errLongLine,
		connect + connect:                                   errUnknownOperation,
		connect + "PUB a -1\r\n":                            errUnknownOperation,
		connect + "PUB a 1\r\nabc\r\n":                      errUnknownOperation,
		connect + "PUB a 1048577\r\n":                       errLongPayload,
		connect + "HPUB a 9 2\r\n":                          errUnknownOperation,
		connect + "HPUB a 2 2\r\nab\r\n":                    errUnknownOperation,
		connect + "HPUB a 9 9\r\nNATS/1.0 \r\n":             errUnknownOperation,
		connect + "HPUB a 12 12\r\nNATS/1.0 1\r\n\r\nX\r\n": errUnknownOperation,
		connect + "SUB a..b 1\r\n":                          errUnknownOperation,
		connect + "UNSUB\r\n":                               errUnknownOperation,
	} {
		near, far := net.Pipe()
		go s.serve(far)
		go func() { _, _ = io.WriteString(near, sent) }()
		answer, err := io.ReadAll(near)
		require.NoError(t, err)
		require.Contains(t, string(answer), string(encodeError(string(want))), "%.40q", sent)
	}
}

func TestAConnectionThatDoesNotReadIsDroppedAndItsRoomGivenBack(t *testing.T) {
	near, far := net.Pipe()
	var queued atomic.Int64
	out := &outbox{conn: far, queued: &queued, more: wake.New()}
	ended := make(chan struct{})
	go func() {
		out.run()
		close(ended)
	}()
	chunk := make([]byte, 1<<20)
	for range 2 * maxQueuedBytes / len(chunk) {
		out.send(chunk)
		require.LessOrEqual(t, queued.Load(), int64(maxQueuedBytes+2*len(chunk)))
	}
	<-ended
	require.Zero(t, queued.Load())
	_, err := near.Read(chunk)
	require.ErrorIs(t, err, io.EOF)
}
