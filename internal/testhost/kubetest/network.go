package kubetest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
)

// The API server's port is below those that systems hand out, so that no one takes it while the server is down.
const firstPort, ports = 12000, 8000

// Listen listens on a free port of PodIP until the test ends. Give the port to a Service's targetPort, or to port-forward.
func (c *Cluster) Listen(t testing.TB) (listener net.Listener, port int) {
	t.Helper()
	listener, err := c.listen(c.PodIP + ":0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

// Dial connects to an IP address and port from the cluster's network namespace.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return inside(c, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) })
}

func (c *Cluster) listen(address string) (net.Listener, error) {
	return inside(c, func() (net.Listener, error) { return net.Listen("tcp4", address) })
}

func (c *Cluster) freeAddress(t testing.TB) (address string) {
	t.Helper()
	await.NoError(t, "a port is free", func() error {
		address = fmt.Sprint("127.0.0.1:", firstPort+rand.IntN(ports))
		listener, err := c.listen(address)
		if err != nil {
			return err
		}
		return listener.Close()
	})
	return address
}

// ownAddress is empty on a machine that has only loopback.
func (c *Cluster) ownAddress() string {
	if c.options.Host != nil {
		return c.options.Host.Address
	}
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil && network.IP.IsGlobalUnicast() {
			return network.IP.String()
		}
	}
	return ""
}

// inside has a socket made in the cluster's network namespace.
func inside[Socket any](c *Cluster, open func() (Socket, error)) (Socket, error) {
	if c.options.Host == nil {
		return open()
	}
	return testhost.Within("/run/netns/"+c.options.Host.Name, open)
}
