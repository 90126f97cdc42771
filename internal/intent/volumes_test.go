package intent

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func TestAVolumeIsSparedOnlyWhileTheSameOneStands(t *testing.T) {
	id, node, made := schemas.VolumeID{Tenant: "acme", Name: "data"}, schemas.NodeID{Site: "a", Host: "1"}, time.Unix(1e9, 0)
	s, deleted := state.New(), []schemas.Volume{{VolumeID: id, Site: node.Site, Node: node.Host, Created: made.UTC(), Deleting: true}}
	require.NoError(t, Spared(s, deleted), "it is gone")
	s.Volumes[id] = map[schemas.NodeID]state.Volume{node: {Created: made, Deleting: true}}
	require.NoError(t, Spared(s, deleted), "it is going")
	s.Volumes[id][node] = state.Volume{Created: made.Add(time.Hour)}
	require.NoError(t, Spared(s, deleted), "another has its name")
	s.Volumes[id][node] = state.Volume{Created: made}
	require.ErrorContains(t, Spared(s, deleted), "the volume data on a/1 was mounted meanwhile")
}
