package relay_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/skerry-edge/skerry/internal/relay"
)

// open returns a stream that serve is the node's end of, and the URL that the node dialled.
func open(t *testing.T, serve func(net.Conn)) (*relay.Stream, string, error) {
	t.Helper()
	var hub relay.Hub
	mux := http.NewServeMux()
	mux.Handle("/{id}", &hub)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	var url string
	stream, err := hub.Open(t.Context(), func(id string) error {
		url = server.URL + "/" + id
		conn, err := relay.Dial(t.Context(), server.Client(), url)
		if err == nil {
			go serve(conn)
		}
		return err
	})
	return stream, url, err
}

func TestAStreamThatTheNodeClosesWhileReadingEndsCleanly(t *testing.T) {
	for range 300 {
		stream, _, err := open(t, func(conn net.Conn) {
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			_ = relay.Answer(conn, nil)
			_, _ = io.WriteString(conn, "all of it")
			_ = conn.Close()
		})
		if err != nil {
			t.Fatal(err)
		}
		if text, err := io.ReadAll(stream); err != nil || string(text) != "all of it" {
			t.Fatalf("got %q, %v", text, err)
		}
		_ = stream.Close()
	}
}

func TestARefusalReachesTheCentreAndAnIDWorksOnce(t *testing.T) {
	_, url, err := open(t, func(conn net.Conn) {
		_ = relay.Answer(conn, errors.New("no such\ntask"))
		_ = conn.Close()
	})
	if !errors.Is(err, relay.RefusedError("no such task")) {
		t.Errorf("got %v", err)
	}
	if _, err := relay.Dial(t.Context(), http.DefaultClient, url); err == nil {
		t.Error("the ID worked again")
	}
}
