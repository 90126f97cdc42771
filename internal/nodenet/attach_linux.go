package nodenet

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
)

// change is a task's coming or going. Those that wait together share a transaction, a write to disk and a sweep.
type change struct {
	Task
	leaving bool
	// fresh says that its link has just been made.
	fresh bool
	done  bool
	err   error
}

// reserve waits until nobody else works on the task. It returns what is attached under that ID.
func (n *network) reserve(id string) (old attachment, attached bool) {
	for _, busy := n.busy[id]; busy; _, busy = n.busy[id] {
		n.idle.Wait()
	}
	old, attached = n.tasks[id]
	n.busy[id] = old.Address
	return old, attached
}

func (n *network) release(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.busy, id)
	n.idle.Broadcast()
}

func (n *network) covers(address netip.Addr) error {
	if _, found := slices.BinarySearchFunc(n.allowed, address, netip.Addr.Compare); !found {
		return fmt.Errorf("the firewall has no rules for %s yet", address)
	}
	return nil
}

// admit takes the task's address for it.
func (n *network) admit(task Task) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if old, attached := n.reserve(task.ID); attached && old.Address != task.Address {
		return fmt.Errorf("task %s is attached with the address %s", task.ID, old.Address)
	}
	holders := maps.Clone(n.busy)
	for id, other := range n.tasks {
		holders[id] = other.Address
	}
	for id, address := range holders {
		if id != task.ID && address == task.Address {
			return fmt.Errorf("task %s still has the address %s", id, address)
		}
	}
	n.busy[task.ID] = task.Address
	return n.covers(task.Address)
}

func (n *network) Attach(task Task, namespace string) error {
	task.Ports, task.ISPs = append([]Port(nil), task.Ports...), append([]string(nil), task.ISPs...)
	for i, port := range task.Ports {
		if port.IP == netip.IPv4Unspecified().String() {
			task.Ports[i].IP = ""
		}
	}
	if err := task.check(); err != nil {
		return err
	}
	for _, isp := range task.ISPs {
		if n.line(isp).ISP == "" {
			return fmt.Errorf("this node has no line to the ISP %q", isp)
		}
	}
	defer n.release(task.ID)
	if err := n.admit(task); err != nil {
		return err
	}
	fresh, err := n.link(task, namespace)
	if err == nil {
		err = n.submit(&change{Task: task, fresh: fresh})
	}
	if err != nil && fresh {
		if undone := n.unlink(task.Address); undone != nil {
			return errors.Join(err, undone)
		}
	}
	return err
}

func (n *network) Detach(id string) error {
	n.mu.Lock()
	old, attached := n.reserve(id)
	n.mu.Unlock()
	defer n.release(id)
	if !attached {
		return nil
	}
	// The record goes last, so that a crash leaves something to detach again.
	if err := n.unlink(old.Address); err != nil {
		return err
	}
	return n.submit(&change{Task: old.Task, leaving: true})
}

// submit returns once the change has been made, by this caller or by one that came just before.
func (n *network) submit(c *change) error {
	n.mu.Lock()
	n.queue = append(n.queue, c)
	n.mu.Unlock()
	n.work.Lock()
	defer n.work.Unlock()
	if !c.done {
		n.mu.Lock()
		batch := n.queue
		n.queue = nil
		n.mu.Unlock()
		err := n.commit(batch)
		for _, each := range batch {
			if each.done = true; each.err == nil {
				each.err = err
			}
		}
	}
	return c.err
}

// commit makes the changes that it does not give an error of their own: all of them, or with an error none.
func (n *network) commit(batch []*change) error {
	next := maps.Clone(n.tasks)
	var claiming []*change
	var stale []func(flow) bool
	rewrite := false
	for _, c := range batch {
		old := next[c.ID]
		if c.leaving {
			delete(next, c.ID)
			stale = append(stale, func(f flow) bool { return f.involves(func(a netip.Addr) bool { return a == c.Address }) })
			rewrite = rewrite || len(c.Ports)+len(c.ISPs) > 0
		} else if c.err = n.covers(c.Address); c.err == nil && (c.fresh || !old.linked || !reflect.DeepEqual(old.Task, c.Task)) {
			rewrite = rewrite || len(c.Ports)+len(c.ISPs)+len(old.Ports)+len(old.ISPs) > 0
			if len(c.Ports) > 0 {
				claiming = append(claiming, c)
			} else {
				next[c.ID] = attachment{Task: c.Task, linked: true}
			}
		}
	}
	if err := n.claimAndWrite(next, claiming, rewrite); err != nil {
		return err
	}
	// A task may go though the disk is full: what the record then has too much is detached again.
	if err := n.save(next); err != nil && slices.ContainsFunc(batch, func(c *change) bool { return !c.leaving && c.err == nil }) {
		n.intactAt = 0
		n.wake.Send()
		return err
	}
	n.mu.Lock()
	n.tasks = next
	n.mu.Unlock()

	claiming = slices.DeleteFunc(claiming, func(c *change) bool { return c.err != nil })
	if len(claiming) > 0 {
		stale = append(stale, n.misdirected(linked(next)))
	}
	if n.unswept = append(n.unswept, stale...); n.sweep() != nil {
		n.wake.Send()
	}
	return nil
}

// claimAndWrite adds to next those of claiming whose ports are free, and has the table agree with it.
func (n *network) claimAndWrite(next map[string]attachment, claiming []*change, rewrite bool) error {
	if n.written == nil {
		return nil // tasks can only have left, and the first Enforce drops their rules
	}
	if len(claiming) > 0 {
		unlock, err := lockMachine()
		if err != nil {
			return err
		}
		defer unlock()
		taken, err := n.takenPorts()
		if err != nil {
			return err
		}
		for _, c := range claiming {
			if c.err = n.checkPorts(c.Task, taken, next); c.err == nil {
				next[c.ID] = attachment{Task: c.Task, linked: true}
			}
		}
	}
	if rewrite {
		return n.write(n.policy, next)
	}
	return n.verify()
}
