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
	// Changed is the record that last changed anything about the node or its tasks.
	Changed uint64
	// Resource is nil until the node has described itself.
	Resource *schemas.Resource
	// Labels has those from every source, and OwnLabels those that the operator gave this node.
	Labels, OwnLabels map[string]string
	Taints            []schemas.Taint
	// Cordoned and MaxTasks are set only in a fleet that was read from a file.
	Cordoned bool
	MaxTasks *int
	// Faults counts the tasks that failed here and then worked elsewhere, since one last became ready here.
	Faults    int
	LastFault time.Time
	Tasks     map[string]*Task
	Usage     Usage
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
		Site: n.ID.Site, Name: n.ID.Host, State: n.State, Since: n.Since, Labels: n.Labels, Taints: n.Taints,
		Tasks: len(n.Tasks), Reserved: n.Usage.Resources, ReservedExtended: maps.Clone(n.Usage.Extended), Resource: n.Resource,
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
	s.touch(node)
	switch e.Type {
	case schemas.EventNodeRemoved:
		delete(s.NodeKeys, node.Key)
		node.Removed, node.Key, node.OwnLabels, node.Taints, s.Members = true, "", nil, nil, s.Seq
		for _, metric := range s.Metrics {
			delete(metric.Readings, node.ID)
		}
		node.setState(schemas.NodeLost, a.Time)
		s.forgetIfRemoved(node)
	case schemas.EventNodeDescribed:
		if node.Resource == nil {
			s.Members = s.Seq
		}
		node.Resource = e.Resource
		s.relabel(node)
	case schemas.EventNodeLabelled:
		node.OwnLabels = e.Labels
		s.relabel(node)
	case schemas.EventNodeTainted:
		node.Taints = e.Taints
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
		s.Nodes[id] = node
	}
	delete(s.NodeKeys, node.Key)
	node.Key, node.Removed, node.Joined, node.Revision = a.Event.NodeKey, false, s.Seq, s.Seq
	s.NodeKeys[node.Key], s.Members = node, s.Seq
	s.relabel(node)
	return true
}

func (s *State) touch(node *Node) { node.Changed, s.NodesChanged = s.Seq, s.Seq }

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
