package nodenet

import (
	"cmp"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	recordFile    = "attachments.json"
	recordVersion = 1
)

// record is what a node keeps on disk.
type record struct {
	Tasks []Task `json:"tasks"`
	// Boot is the ID of the boot that Sysctls is of.
	Boot string `json:"boot"`
	machineState
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without one, all boots are alike
	return strings.TrimSpace(string(id))
}

func loadRecord(dataDir string) (saved record, found bool, err error) {
	saved, found, err = atomicfile.Load[record](filepath.Join(dataDir, recordFile), recordVersion)
	if saved.Boot != bootID() {
		saved.Sysctls = nil
	}
	return saved, found, err
}

// machineState is what a node has taken of, or changed in, that which it shares with the machine.
type machineState struct {
	// Slots has the number that marks each ISP's connections.
	Slots map[string]int `json:"slots,omitempty"`
	// Sysctls has the values from before any node changed them.
	Sysctls map[string]string `json:"sysctls,omitempty"`
}

// attachment is a task that has been attached. Its ports are published only if it was linked when this process last looked.
type attachment struct {
	Task
	linked bool
}

type network struct {
	Config
	owner owner
	// wake tells Keep that there is something to try again.
	wake wake.Signal

	// work is held while the table or the record changes, and guards the fields from here to mu.
	work         sync.Mutex
	table        *table
	machineState machineState
	bridges      bridges
	// wanted is a plan that could not be enforced.
	wanted *netpolicy.Plan
	// policy is made of the plan in force, and written is the whole ruleset. Both are unset until the first Enforce.
	policy  firewall
	written *ruleset
	// intactAt is a generation of nftables at which the table was seen to hold what was written.
	intactAt uint32
	// unswept picks connections that are yet to be forgotten.
	unswept []func(flow) bool
	// warned has the ISPs whose lack of a gateway has been told of.
	warned map[string]bool

	// mu guards the rest. tasks and allowed change only under both locks.
	mu      sync.Mutex
	tasks   map[string]attachment
	allowed []netip.Addr
	// busy has the addresses of the tasks that are being attached or detached, and idle tells when one no longer is.
	busy  map[string]netip.Addr
	idle  *sync.Cond
	queue []*change
}

// Open adopts what an earlier process left. It changes nothing in the kernel.
func Open(config Config) (Network, error) {
	o, err := parseOwner(config.Owner)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(config.DataDir, 0o700); err != nil {
		return nil, err
	}
	saved, err := loadSoundRecord(config)
	if err != nil {
		return nil, err
	}
	n := newNetwork(o, config)
	n.machineState.Slots = saved.Slots
	maps.Copy(n.machineState.Sysctls, saved.Sysctls)
	for _, task := range saved.Tasks {
		n.tasks[task.ID] = attachment{Task: task, linked: n.linkOf(task) != nil}
	}
	return n, nil
}

func newNetwork(o owner, config Config) *network {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	n := &network{
		Config: config, owner: o, table: newTable(o), wake: wake.New(), warned: map[string]bool{},
		machineState: machineState{Sysctls: map[string]string{}}, tasks: map[string]attachment{}, busy: map[string]netip.Addr{},
	}
	n.idle = sync.NewCond(&n.mu)
	return n
}

func (n *network) save(tasks map[string]attachment) error {
	saved := record{Boot: bootID(), machineState: n.machineState}
	for _, id := range slices.Sorted(maps.Keys(tasks)) {
		saved.Tasks = append(saved.Tasks, tasks[id].Task)
	}
	return atomicfile.Save(filepath.Join(n.DataDir, recordFile), recordVersion, saved)
}

// linked lists the tasks that have links, in order.
func linked(tasks map[string]attachment) []Task {
	var result []Task
	for _, id := range slices.Sorted(maps.Keys(tasks)) {
		if tasks[id].linked {
			result = append(result, tasks[id].Task)
		}
	}
	return result
}

func (n *network) Attached() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Sorted(maps.Keys(n.tasks))
}

func (n *network) Enforce(plan netpolicy.Plan) error {
	if err := checkPlan(plan); err != nil {
		return err
	}
	n.work.Lock()
	defer n.work.Unlock()
	err := n.enforce(plan)
	if n.wanted = nil; err != nil {
		n.wanted = &plan
		n.wake.Send()
	}
	return err
}

func (n *network) enforce(plan netpolicy.Plan) error {
	adopting := n.written == nil
	if adopting {
		if err := errors.Join(n.findBridges(), n.prepareMachine()); err != nil {
			return err
		}
	}
	before, salt := n.policy.plan, rand.Text()
	if !adopting {
		salt = n.written.salt
	}
	if err := n.write(n.policyRules(plan, salt), n.tasks); err != nil {
		return err
	}
	n.mu.Lock()
	n.allowed = planned(plan)
	n.mu.Unlock()

	// The plan holds from here on, so what fails is left to Keep.
	if adopting {
		n.unswept = append(n.unswept, n.orphaned(plan))
	} else if gone := departed(before, plan); len(gone) > 0 {
		n.unswept = append(n.unswept, func(f flow) bool { return f.involves(func(a netip.Addr) bool { return gone[a] }) })
	}
	err := n.sweep()
	if adopting {
		err = errors.Join(err, n.keepRoutes(), exempt(n.owner, true))
	}
	if err != nil {
		n.wake.Send()
	}
	return nil
}

// write brings the table to a policy and its tasks' ports, and mends any damage that it finds on the way.
func (n *network) write(policy firewall, tasks map[string]attachment) error {
	has, err := n.table.read(false)
	if err != nil {
		return err
	}
	damaged := n.written != nil && !has.holds(n.written)
	if damaged {
		n.Log.Warn("another program has changed the firewall; restoring it", "table", n.table.name)
		policy = n.policyRules(policy.plan, rand.Text())
	}
	rules := policy.withTasks(linked(tasks))
	if n.intactAt = has.generation; !has.holds(rules) {
		// After any other transaction, even that of new sets, the generation differs from intactAt, and the table is read again.
		if err := n.table.write(has, rules); err != nil {
			n.intactAt = 0
			return err
		}
		n.intactAt++
	}
	if damaged || n.written == nil && !has.guarded() {
		n.unswept = append(n.unswept, n.unvetted(policy.plan))
	}
	n.policy, n.written = policy, rules
	return nil
}

// guarded reports whether an earlier process's table seems to have been at work until now.
func (c contents) guarded() bool {
	for _, name := range []string{"guard", "forward", "input", "arrive", "leave"} {
		if len(c.chains[name]) == 0 {
			return false
		}
	}
	return !c.altered
}

// verify restores the table if it may have changed.
func (n *network) verify() error {
	if generation, err := n.table.generation(); err == nil && generation == n.intactAt {
		return nil
	}
	return n.write(n.policy, n.tasks)
}
