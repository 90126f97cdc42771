package proxy_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
)

func grpcTask(t *testing.T, name string) (*task, *grpc.Server, *health.Server) {
	listener, server, service := listen(t, "127.0.0.1:0"), grpc.NewServer(), health.NewServer()
	healthpb.RegisterHealthServer(server, service)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return &task{Endpoint: routingtest.At(name, "home", listener.Addr().String())}, server, service
}

func (g *gateway) grpcClient(host string) healthpb.HealthClient {
	conn, err := grpc.NewClient(g.plain, grpc.WithAuthority(host), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(g.t, err)
	g.t.Cleanup(func() { _ = conn.Close() })
	return healthpb.NewHealthClient(conn)
}

func TestGRPCCallsStreamsAndStatusesPass(t *testing.T) {
	t.Parallel()
	k, server, service := grpcTask(t, "a")
	client := web(t, "", k).grpcClient("web.test")
	checked, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{})
	require.NoError(t, err)
	require.Equal(t, healthpb.HealthCheckResponse_SERVING, checked.GetStatus())
	_, err = client.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "missing"})
	require.EqualError(t, err, "rpc error: code = NotFound desc = unknown service")

	watch, err := client.Watch(t.Context(), &healthpb.HealthCheckRequest{})
	require.NoError(t, err)
	for _, want := range []healthpb.HealthCheckResponse_ServingStatus{healthpb.HealthCheckResponse_SERVING, healthpb.HealthCheckResponse_NOT_SERVING} {
		service.SetServingStatus("", want)
		seen, err := watch.Recv()
		require.NoError(t, err)
		require.Equal(t, want, seen.GetStatus())
	}
	server.Stop()
	_, err = watch.Recv()
	require.Equal(t, codes.Unavailable, grpcstatus.Code(err), err)
}

func TestAGRPCClientGetsTheGatewaysErrorsAsStatuses(t *testing.T) {
	t.Parallel()
	g := web(t, "")
	_, err := g.grpcClient("web.test").Check(t.Context(), &healthpb.HealthCheckRequest{})
	require.EqualError(t, err, "rpc error: code = Unavailable desc = the app has no ready task")
	_, err = g.grpcClient("other.test").Check(t.Context(), &healthpb.HealthCheckRequest{})
	require.EqualError(t, err, "rpc error: code = Unimplemented desc = no route matches this host and path")
}

func TestNoGRPCCallFailsWhenATaskStopsGracefully(t *testing.T) {
	t.Parallel()
	a, server, _ := grpcTask(t, "a")
	b, _, _ := grpcTask(t, "b")
	client := web(t, "", a, b).grpcClient("web.test")
	l := startLoad(16, func() answer {
		_, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{})
		return answer{status: 200, err: err}
	})
	l.more(t, 200)
	server.GracefulStop()
	l.more(t, 200)
	l.succeed(t)
}

func TestARequestAndItsResponseCanTakeTurns(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		g := serve("", newTask(t, "home/a", func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			_ = control.EnableFullDuplex()
			for in := bufio.NewScanner(r.Body); in.Scan(); _ = control.Flush() {
				_, _ = io.WriteString(w, in.Text()+"\n")
			}
		}))
		out, in := io.Pipe()
		response, err := g.client.Post("http://web.test/", "text/plain", io.MultiReader(unsized("one\n"), out))
		require.NoError(t, err)
		defer func() { _ = response.Body.Close() }()
		echo := bufio.NewScanner(response.Body)
		for _, word := range []string{"one", "two"} {
			require.True(t, echo.Scan())
			require.Equal(t, word, echo.Text())
			_, _ = io.WriteString(in, "two\n")
		}
		require.NoError(t, in.Close())
		require.True(t, echo.Scan())
		require.False(t, echo.Scan())
		require.NoError(t, echo.Err())
	})
}

func TestAWebSocketOutlivesItsTasksPlaceInTheConfig(t *testing.T) {
	t.Parallel()
	g := web(t, "", newTask(t, "home/a", func(w http.ResponseWriter, r *http.Request) {
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(r.Context(), socket, websocket.MessageText)
			_, _ = io.Copy(conn, conn)
		}
	}))
	socket, _, err := websocket.Dial(t.Context(), "ws://web.test/", &websocket.DialOptions{HTTPClient: g.client}) //nolint:bodyclose // Dial closes it
	require.NoError(t, err)
	g.tasks("web")
	require.NoError(t, socket.Write(t.Context(), websocket.MessageText, []byte("hello")))
	_, echo, err := socket.Read(t.Context())
	require.NoError(t, err)
	require.Equal(t, "hello", string(echo))
	require.Equal(t, []string{"a"}, g.report().Busy)

	require.NoError(t, socket.Close(websocket.StatusNormalClosure, ""))
	await.True(t, "the task is free", func() (bool, []string) { busy := g.report().Busy; return len(busy) == 0, busy })
	require.Equal(t, 101, g.logged(1)[0].Status)
}

func TestAnUpgradeKeepsEarlyBytesAndHalfCloses(t *testing.T) {
	t.Parallel()
	g := web(t, "", socketTask(t, "home/a", func(conn *net.TCPConn) {
		in := bufio.NewReader(conn)
		if _, err := http.ReadRequest(in); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\nfirst ")
			all, _ := io.ReadAll(in)
			_, _ = conn.Write(all)
		}
	}))
	conn := dial(t, "tcp", g.plain)
	_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: web.test\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\nearly ")
	in := bufio.NewReader(conn)
	response, err := http.ReadResponse(in, nil) //nolint:bodyclose // a 101 has none
	require.NoError(t, err)
	require.Equal(t, 101, response.StatusCode)
	_, _ = io.WriteString(conn, "late")
	require.NoError(t, conn.(*net.TCPConn).CloseWrite())
	all, err := io.ReadAll(in)
	require.NoError(t, err)
	require.Equal(t, "first early late", string(all))

	require.Equal(t, 502, g.get("/").status, "a switch that nobody asked for")
}
