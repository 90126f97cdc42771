package state

import (
	"maps"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Node is a machine that has joined. A removed node counts as lost, and stays
// until its last task has ended.
type Node struct {
	ID      schemas.NodeID
	Key     string
	Removed bool
	State   schemas.NodeState
	Since   time.Time
	// Joined is the record that registered Key.
	Joined uint64
	// Revision is the record that last changed the node's command.
	Revision uint64
	// Resource is nil until the node has described itself.
	Resource *schemas.Resource
	// Labels are the agent's own and those that every node has.
	Labels map[string]string
	Tasks  map[string]*Task
	Usage  Usage
	// Zombies has the task that each zombie claims to be, by runtime ID.
	Zombies map[string]string
}

// LiveNode returns a node unless it is unknown or removed.
func (s *State) LiveNode(id schemas.NodeID) *Node {
	if node := s.Nodes[id]; node != nil && !node.Removed {
		return node
	}
	return nil
}

// View is the node as users see it, without its load.
func (n *Node) View() schemas.Node {
	return schemas.Node{
		Site: n.ID.Site, Name: n.ID.Host, State: n.State, Since: n.Since, Labels: n.Labels,
		Tasks: len(n.Tasks), Reserved: n.Usage.Resources, Resource: n.Resource,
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
		return false
	}
	switch e.Type {
	case schemas.EventNodeRemoved:
		delete(s.NodeKeys, node.Key)
		node.Removed, node.Key = true, ""
		node.setState(schemas.NodeLost, a.Time)
		s.forgetIfRemoved(node)
	case schemas.EventNodeDescribed:
		node.describe(e.Resource)
	case schemas.EventNodeReady:
		return node.setState(schemas.NodeReady, a.Time)
	case schemas.EventNodeSilent:
		return node.setState(schemas.NodeSilent, a.Time)
	case schemas.EventNodeLost:
		return node.setState(schemas.NodeLost, a.Time)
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
		node.describe(nil)
		s.Nodes[id] = node
	}
	delete(s.NodeKeys, node.Key)
	node.Key, node.Removed, node.Joined, node.Revision = a.Event.NodeKey, false, s.Seq, s.Seq
	s.NodeKeys[node.Key] = node
	return true
}

func (n *Node) describe(resource *schemas.Resource) {
	n.Resource, n.Labels = resource, map[string]string{}
	if resource != nil {
		maps.Copy(n.Labels, resource.Labels)
		n.Labels[schemas.LabelArch] = resource.Arch
	}
	n.Labels[schemas.LabelHostname] = n.ID.Host
	n.Labels[schemas.LabelSite] = n.ID.Site
}

func (n *Node) setState(to schemas.NodeState, at time.Time) bool {
	if n.State == to {
		return false
	}
	n.State, n.Since = to, at
	return true
}

func (s *State) forgetIfRemoved(node *Node) {
	if node.Removed && len(node.Tasks) == 0 {
		delete(s.Nodes, node.ID)
	}
}
