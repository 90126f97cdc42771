package state

import (
	"maps"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Node is a machine that has joined. A removed node counts as lost, and stays
// until its last task has ended.
type Node struct {
	ID      schemas.NodeID    `json:"id,omitzero"`
	Key     string            `json:"key,omitzero"`
	Removed bool              `json:"removed,omitzero"`
	State   schemas.NodeState `json:"state,omitzero"`
	Since   time.Time         `json:"since,omitzero"`
	// Joined is the record of its latest join, which used the token with the hash Token.
	Joined uint64 `json:"joined,omitzero"`
	Token  string `json:"token,omitzero"`
	// KeySince is when Key was registered. An Expired key signs in no more.
	KeySince time.Time `json:"keySince,omitzero"`
	Expired  bool      `json:"expired,omitzero"`
	// Evacuated is set, until it is ready again, once the operator has given up waiting for it.
	Evacuated bool `json:"evacuated,omitzero"`
	// Awaited is set on a lost node for a while after one that was cut off with it has come back.
	Awaited bool `json:"awaited,omitzero"`
	// Losses counts the times that it was lost since it last stayed in touch for FlapWindow. LastLapse is when it last did not.
	Losses    int       `json:"losses,omitzero"`
	LastLapse time.Time `json:"lastLapse,omitzero"`
	// Revision is the record that last changed the node's command.
	Revision uint64 `json:"revision,omitzero"`
	// Changed is the record that last changed anything about the node or its tasks.
	Changed uint64 `json:"changed,omitzero"`
	// Resource is nil until the node has described itself.
	Resource *schemas.Resource `json:"resource,omitzero"`
	// Labels has those from every source, and OwnLabels those that the operator gave this node.
	Labels       map[string]string    `json:"labels,omitzero"`
	OwnLabels    map[string]string    `json:"ownLabels,omitzero"`
	Taints       []schemas.Taint      `json:"taints,omitzero"`
	Availability schemas.Availability `json:"availability,omitzero"`
	// Kept has the ended tasks whose output it still holds, and Drop the volumes that it is to delete.
	Kept map[string]*Task   `json:"-"`
	Drop []schemas.VolumeID `json:"drop,omitzero"`
	// Blocks is replaced, never changed.
	Blocks []Block `json:"blocks,omitzero"`
	// MaxTasks is set only in a fleet that was read from a file.
	MaxTasks *int `json:"-"`
	// Faults counts the tasks that failed here and then worked elsewhere, since one last became ready here.
	Faults    int              `json:"faults,omitzero"`
	LastFault time.Time        `json:"lastFault,omitzero"`
	Tasks     map[string]*Task `json:"-"`
	Usage     Usage            `json:"-"`
	// Zombies has the task that each zombie claims to be, by runtime ID.
	Zombies map[string]string `json:"zombies,omitzero"`
}

// FlapWindow is how long a node must stay in touch for its losses to be forgotten.
const FlapWindow = time.Hour

// Flapping reports whether the node has been lost more than once of late.
func (n *Node) Flapping(now time.Time) bool { return n.Losses > 1 && now.Sub(n.Since) < FlapWindow }

// Draining reports whether the node's tasks are to leave it.
func (n *Node) Draining() bool {
	return n.Availability == schemas.Draining || n.Availability == schemas.Emptying
}

// LiveNode returns a node unless it is unknown or removed.
func (s *State) LiveNode(id schemas.NodeID) *Node {
	if node := s.Nodes[id]; node != nil && !node.Removed {
		return node
	}
	return nil
}

// View is the node as users see it, without its load.
func (n *Node) View(now time.Time) schemas.Node {
	return schemas.Node{
		Site: n.ID.Site, Name: n.ID.Host, State: n.State, Since: n.Since, Labels: n.Labels, Taints: n.Taints,
		Tasks: len(n.Tasks), Reserved: n.Usage.Resources, ReservedExtended: maps.Clone(n.Usage.Extended), Resource: n.Resource,
		Flapping: n.Flapping(now), Expired: n.Expired, Availability: n.Availability,
	}
}

// Line returns the index of the node's line to an ISP, or -1. The empty name means the first line.
func (n *Node) Line(isp string) int {
	if n.Resource != nil {
		for i, line := range n.Resource.Lines {
			if isp == "" || line.ISP == isp {
				return i
			}
		}
	}
	return -1
}

func (s *State) applyNode(a *Applied) bool {
	e := a.Event
	if e.Type == schemas.EventNodeJoined {
		return s.joinNode(a)
	}
	node := s.LiveNode(e.NodeID())
	if node == nil {
		_, revoked := s.Revoked[e.NodeID()]
		if revoked = revoked && e.Type == schemas.EventNodeRemoved; revoked {
			delete(s.Revoked, e.NodeID())
		}
		return revoked
	}
	s.touch(node)
	switch e.Type {
	case schemas.EventNodeRenewed:
		s.setKey(node, a)
	case schemas.EventNodeExpired:
		if node.Expired = e.Generation == node.Joined && e.NodeKey == node.Key; !node.Expired {
			return false
		}
	case schemas.EventNodeRemoved, schemas.EventNodeRevoked:
		if e.Type == schemas.EventNodeRevoked {
			s.Revoked[node.ID] = node.Key
		}
		delete(s.NodeKeys, node.Key)
		node.Removed, node.Key, node.OwnLabels, node.Taints, s.Members = true, "", nil, nil, s.Seq
		for _, volume := range node.Drop {
			s.forgetVolume(volume, node.ID)
		}
		node.Availability, node.Kept, node.Drop = "", nil, nil
		for _, metric := range s.Metrics {
			delete(metric.Readings, node.ID)
		}
		node.setState(schemas.NodeLost, a.Time)
		s.Networks[node.ID.Site] = s.Seq
		s.retireBlocks(node)
		s.forgetIfRemoved(node)
	case schemas.EventNodeDescribed:
		if node.Resource == nil {
			s.Members = s.Seq
		}
		s.noteNetwork(node, e.Resource)
		node.Resource = e.Resource
		s.relabel(node)
	case schemas.EventNodeLabelled:
		node.OwnLabels = e.Labels
		s.relabel(node)
	case schemas.EventNodeTainted:
		node.Taints = e.Taints
	case schemas.EventNodeCordoned, schemas.EventNodeUncordoned:
		node.Availability = schemas.Availability(e.Reason)
	case schemas.EventNodeReady:
		return node.setState(schemas.NodeReady, a.Time)
	case schemas.EventNodeSilent:
		return node.setState(schemas.NodeSilent, a.Time)
	case schemas.EventNodeLost:
		return node.setState(schemas.NodeLost, a.Time)
	case schemas.EventNodeAwaited, schemas.EventNodeOverdue:
		node.Awaited = e.Type == schemas.EventNodeAwaited && node.State == schemas.NodeLost
	case schemas.EventZombieFound:
		if node.Zombies == nil {
			node.Zombies = map[string]string{}
		}
		node.Zombies[e.RuntimeID], node.Revision = e.Task, s.Seq
	case schemas.EventZombieRemoved:
		delete(node.Zombies, e.RuntimeID)
		node.Revision = s.Seq
	default:
		return false
	}
	return true
}

func (s *State) joinNode(a *Applied) bool {
	id := a.Event.NodeID()
	node := s.Nodes[id]
	if node == nil {
		node = &Node{ID: id, State: schemas.NodeSilent, Since: a.Time, Tasks: map[string]*Task{}}
		s.Nodes[id] = node
	}
	if node.Removed {
		s.Networks[id.Site] = s.Seq
	}
	node.Removed, node.Joined, node.Revision, node.Token, s.Members = false, s.Seq, s.Seq, a.Event.TokenHash, s.Seq
	s.setKey(node, a)
	s.useToken(node.Token)
	s.relabel(node)
	return true
}

func (s *State) setKey(node *Node, a *Applied) {
	delete(s.NodeKeys, node.Key)
	node.Key, node.KeySince, node.Expired = a.Event.NodeKey, a.Time, false
	s.NodeKeys[node.Key] = node
}

func (s *State) touch(node *Node) { node.Changed, s.NodesChanged = s.Seq, s.Seq }

func (n *Node) setState(to schemas.NodeState, at time.Time) bool {
	if n.State == to {
		return false
	}
	if n.State == schemas.NodeReady {
		if at.Sub(n.Since) >= FlapWindow {
			n.Losses = 0
		}
		n.LastLapse = at
	} else if n.State == schemas.NodeLost && to == schemas.NodeSilent {
		n.Losses-- // a hold has taken the loss back
	}
	if n.State, n.Since, n.Awaited = to, at, false; to == schemas.NodeLost {
		n.Losses++
		return true
	}
	n.Evacuated = n.Evacuated && to != schemas.NodeReady
	for _, task := range n.Tasks {
		task.Overdue = false
	}
	return true
}

func (s *State) forgetIfRemoved(node *Node) {
	if node.Removed && len(node.Tasks) == 0 {
		delete(s.Nodes, node.ID)
	}
}
