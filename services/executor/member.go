package executor

import (
	"path/filepath"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/schemas"
)

// Member is what a data folder says of its node, without the keys.
type Member struct {
	Node schemas.NodeID
	// Fleet is empty until the node has joined.
	Fleet, Runtime, Pin string
	URLs                []string
}

// ReadMember returns the zero Member for a folder that no agent has used.
func ReadMember(dataDir string) (Member, error) {
	self, _, err := atomicfile.Load[membership](filepath.Join(dataDir, membershipFile), membershipVersion)
	return Member{Node: self.Node, Fleet: self.Fleet, Runtime: self.Runtime, Pin: self.Pin, URLs: self.URLs}, err
}
