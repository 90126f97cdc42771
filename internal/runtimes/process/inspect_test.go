package process

import (
	"net"
	"path/filepath"
	"testing"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/contract"
	"github.com/skerry-edge/skerry/internal/testhost/need"
)

func TestInspector(t *testing.T) {
	need.Programs(t, "busybox")
	dir := t.TempDir()
	hold := func(t *testing.T, _ runtimes.Runtime) (int, func()) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		return listener.Addr().(*net.TCPAddr).Port, func() { _ = listener.Close() }
	}
	contract.Inspect(t, contract.Machine{
		Open: func(t *testing.T, owner runtimes.Owner) runtimes.Runtime {
			return open(t, filepath.Join(dir, owner.Fleet, owner.Node.String()))
		},
		Kill: kill, HoldPort: hold,
	}, func() int {
		port, release := hold(t, nil)
		release()
		return port
	})
}
