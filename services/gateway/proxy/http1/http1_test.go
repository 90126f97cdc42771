package http1

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/testhost/await"
)

// text is a connection that gives what its Reader has.
type text struct {
	net.Conn
	io.Reader
}

func (t text) Read(p []byte) (int, error) { return t.Reader.Read(p) }

func read(method, response string) (c *Conn, body string, err error) {
	c = NewConn(text{Reader: strings.NewReader(response)})
	c.Begin(method, "/", "web.test")
	if _, _, err = c.ReadHead(http.Header{}); err != nil {
		return c, "", err
	}
	all, err := io.ReadAll(c)
	return c, string(all), err
}

const ok = "HTTP/1.1 200 OK\r\n"

func TestABodyEndsWhereItsHeadSays(t *testing.T) {
	for _, test := range []struct {
		method, response, body string
		reusable               bool
	}{
		{"GET", ok + "content-length:  2 \r\n\r\nhi", "hi", true},
		{"GET", "HTTP/1.1 200\nContent-Length: 2\nContent-Length: 2\n\nhi", "hi", true},
		{"GET", ok + "Long: " + strings.Repeat("x", 9000) + "\r\nContent-Length: 2\r\n\r\nhi", "hi", true},
		{"GET", ok + "Transfer-Encoding: Chunked\r\n\r\n1\r\nh\r\n1;x=y\r\ni\r\n0\r\nSum: 1\r\n\r\n", "hi", true},
		{"HEAD", ok + "Content-Length: 2\r\n\r\n", "", true},
		{"HEAD", ok + "Transfer-Encoding: chunked\r\n\r\n", "", true},
		{"GET", "HTTP/1.1 204 No Content\r\n\r\n", "", true},
		{"GET", "HTTP/1.1 304 Not Modified\r\nContent-Length: 2\r\n\r\n", "", true},
		{"GET", ok + "\r\nto the end", "to the end", false},
		{"GET", ok + "Content-Length: 2\r\n\r\nhi there", "hi", false},
		{"GET", ok + "Connection: x, Close\r\nContent-Length: 2\r\n\r\nhi", "hi", false},
		{"GET", "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhi", "hi", false},
		{"GET", ok + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", "hi", false},
	} {
		c, body, err := read(test.method, test.response)
		require.NoError(t, err, "%.100q", test.response)
		require.Equal(t, []any{test.body, test.reusable}, []any{body, c.Rest()}, "%.100q", test.response)
	}
}

func TestADoubtfulResponseIsAnError(t *testing.T) {
	for _, response := range []string{
		"SSH-2.0\r\n\r\n", "\r\n", "HTTP/1.1 20 OK\r\n\r\n", "HTTP/1.1 +20 OK\r\n\r\n", ok + "Content-Length: +2\r\n\r\nhi", ok + "Content-Length: 2, 2\r\n\r\nhi",
		ok + "Content-Length: 2\r\nContent-Length: 1\r\n\r\nhi", ok + "Content-Length : 2\r\n\r\nhi", ok + "Transfer-Encoding: gzip, chunked\r\n\r\n",
		ok + " A: 1\r\n\r\n", ok + "Content-Length:\r\n 2\r\n\r\nhi", ok + "transfer-encoding\t: chunked\r\n\r\n", ok + "Transfer-Encoding:\r\n chunked\r\n\r\n",
		ok + "A: 1\r\n 2\r3\r\n\r\n", ok + "A: 1\rB: 2\r\n\r\n", ok + strings.Repeat("A: 1\r\n", 20_000) + "\r\n",
	} {
		_, _, err := read("GET", response)
		require.ErrorIs(t, err, ErrMalformed, "%.100q", response)
	}
}

func TestASpaceBeforeAColonAndAFoldAreMended(t *testing.T) {
	c, header := NewConn(text{Reader: strings.NewReader(ok + "X : a\r\nY: b\r\n\tc\r\n Content-Length: 1\r\nZ:\r\n d\r\n\r\n")}), http.Header{}
	_, length, err := c.ReadHead(header)
	require.NoError(t, err)
	require.Equal(t, http.Header{"X": {"a"}, "Y": {"b c Content-Length: 1"}, "Z": {"d"}}, header)
	require.EqualValues(t, -1, length)
}

func TestNoPartOfAResponseIsTakenForTheWhole(t *testing.T) {
	for _, whole := range []string{ok + "Content-Length: 2\r\n\r\nhi", ok + "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nSum: 1\r\n\r\n"} {
		for end := range len(whole) {
			_, _, err := read("GET", whole[:end])
			require.ErrorIs(t, err, io.ErrUnexpectedEOF, "%q", whole[:end])
		}
	}
}

func TestAConnectionThatTheServerHasClosedOrWrittenToIsNotUsable(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	for i := range 4 {
		client, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		server, err := listener.Accept()
		require.NoError(t, err)
		if i%2 == 1 {
			client = struct{ net.Conn }{client}
		}
		c := NewConn(client)
		require.True(t, c.Rest() && c.Usable())
		if i < 2 {
			_ = server.Close()
		} else {
			_, _ = io.WriteString(server, "HTTP/1.1 408")
		}
		await.True(t, "it is not usable", func() (bool, int) { return !c.Usable(), i })
		_, _ = client.Close(), server.Close()
	}
}
