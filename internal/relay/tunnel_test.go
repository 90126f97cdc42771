package relay_test

import (
	"bytes"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/yamux"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/relay"
)

func streams(t *testing.T) (opened, accepted *yamux.Stream) {
	near, far := net.Pipe()
	opening, accepting := relay.Mux(near, true, time.Minute), relay.Mux(far, false, time.Minute)
	t.Cleanup(func() { _, _ = opening.Close(), accepting.Close() })
	opened, err := opening.OpenStream()
	require.NoError(t, err)
	accepted, err = accepting.AcceptStream()
	require.NoError(t, err)
	return opened, accepted
}

func TestAConnTellsAHalfCloseFromABrokenOne(t *testing.T) {
	opened, accepted := streams(t)
	near, far := relay.NewConn(opened, false), relay.NewConn(accepted, false)
	_, err := near.Write([]byte("question"))
	require.NoError(t, err)
	require.NoError(t, near.CloseWrite())
	got, err := io.ReadAll(far)
	require.NoError(t, err)
	require.Equal(t, "question", string(got))

	_, err = far.Write([]byte("half an ans"))
	require.NoError(t, err)
	require.NoError(t, far.Close())
	got, err = io.ReadAll(near)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Equal(t, "half an ans", string(got))
}

func TestDatagramsStayWholeAcrossATimeout(t *testing.T) {
	opened, accepted := streams(t)
	far, data := relay.NewConn(accepted, true), make([]byte, 100)
	for _, piece := range []string{"d\x00", "\x05he"} {
		_, err := opened.Write([]byte(piece))
		require.NoError(t, err)
		require.NoError(t, far.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
		_, err = far.Read(data)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	}
	_, err := opened.Write([]byte("llo" + "d\x00\x00" + "d\x00\x01!"))
	require.NoError(t, err)
	require.NoError(t, far.SetReadDeadline(time.Time{}))
	for _, want := range []string{"hello", "", "!"} {
		n, err := far.Read(data)
		require.NoError(t, err)
		require.Equal(t, want, string(data[:n]))
	}
}

func TestAMuxEndsWhenItsLinkFallsSilentAndNotWhileItIsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		mute, deaf := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, deaf) }()
		idle, other, cut := relay.Mux(near, true, time.Second), relay.Mux(far, false, time.Second), relay.Mux(mute, true, time.Second)
		began := time.Now()
		<-cut.CloseChan()
		require.Equal(t, 5*time.Second, time.Since(began))
		<-time.After(time.Hour)
		require.False(t, idle.IsClosed() || other.IsClosed())
		_, _ = idle.Close(), other.Close()
	})
}

func TestAMessageIsBoundedAlsoWhenItIsPacked(t *testing.T) {
	long := strings.Repeat("a", 1<<20)
	message := relay.Encode(long)
	require.Less(t, len(message), 10<<10)
	got, err := relay.Receive[string](bytes.NewReader(message), 2<<20)
	require.NoError(t, err)
	require.Equal(t, long, got)
	for _, most := range []int{100, 100 << 10} {
		_, err = relay.Receive[string](bytes.NewReader(message), most)
		require.Error(t, err)
	}
}
