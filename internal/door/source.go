package door

import (
	"bytes"
	"encoding/json"
	"io"
	"net/netip"

	"github.com/skerry-edge/skerry/schemas"
)

// maxGreetingBytes has room for the NATS server's first line.
const maxGreetingBytes = 2 << 10

// greet passes on that line, which has the ID by which the server knows the connection, and notes where that comes from.
func (d *Door) greet(outer io.Writer, inner io.Reader, remote string) (client uint64, err error) {
	line := make([]byte, maxGreetingBytes)
	n, err := inner.Read(line) // a pipe gives what one write had
	if err != nil {
		return 0, err
	}
	var info struct {
		Client uint64 `json:"client_id"`
	}
	if from, err := netip.ParseAddrPort(remote); err == nil && json.Unmarshal(bytes.TrimPrefix(line[:n], []byte("INFO")), &info) == nil {
		d.sources.Store(info.Client, from.Addr().Unmap())
	}
	if _, err = outer.Write(line[:n]); err != nil {
		d.sources.Delete(info.Client)
	}
	return info.Client, err
}

func (d *Door) sourceOf(client uint64) netip.Addr {
	stored, _ := d.sources.LoadAndDelete(client)
	source, _ := stored.(netip.Addr)
	return source
}

// locate sets SeenAt, which gateways rely on and so is never the agent's word. It reports whether that was a change.
func (g *guest) locate(resource *schemas.Resource) bool {
	claimed := resource.SeenAt
	resource.SeenAt = ""
	for _, line := range resource.Lines {
		if address, err := netip.ParseAddr(line.Address); err == nil && address == g.source {
			resource.SeenAt = line.Address
		}
	}
	return resource.SeenAt != claimed
}
