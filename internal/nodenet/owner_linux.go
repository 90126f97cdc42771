package nodenet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// The bits of a connection's mark. They avoid those of Kubernetes (0xc000) and Tailscale (0xff0000).
const (
	// markSent and markReceived say that the sender's and the receiver's firewall have let it through.
	markSent     uint32 = 1 << 31
	markReceived uint32 = 1 << 30
	// markPublished says that it was made to a published port.
	markPublished uint32 = 1 << 29
	// markLine holds the slot of the line that it uses.
	markLine  uint32 = maxSlot << slotShift
	maxSlot          = 31
	slotShift        = 24
)

const (
	tablePrefix = "skerry_"
	// routeProtocol marks the routes and routing rules of this package.
	routeProtocol = 94

	lockPatience = 20 * time.Second
	lockRetry    = 2 * time.Millisecond
)

// owner is Config.Owner. It names all that is one node's.
type owner string

var ownerForm = regexp.MustCompile(`^[0-9a-f]{8}$`)

func parseOwner(text string) (owner, error) {
	if !ownerForm.MatchString(text) {
		return "", fmt.Errorf("the network's owner %q is not eight hexadecimal digits", text)
	}
	return owner(text), nil
}

func (o owner) table() string { return tablePrefix + string(o) }

// links begins the names of its tasks' links, and shapers those of the devices that cap what they send.
func (o owner) links() string   { return linkMark + string(o) }
func (o owner) shapers() string { return "sb" + string(o) }

func (o owner) link(address netip.Addr) string   { return o.links() + suffix(address) }
func (o owner) shaper(address netip.Addr) string { return o.shapers() + suffix(address) }

// suffix fills a name's last five bytes. No two private addresses have the same one.
func suffix(address netip.Addr) string {
	digits := fmt.Sprintf("%06s", big.NewInt(int64(binary.BigEndian.Uint32(address.AsSlice()))).Text(62))
	return digits[1:]
}

// routingTable is the number of the table for the line in a slot.
func (o owner) routingTable(slot int) int {
	number, _ := strconv.ParseUint(string(o), 16, 32) // parseOwner has seen the digits
	return 1<<30 | int(number%(1<<25))<<5 | slot
}

func (o owner) routesBy(table int) bool { return table&^maxSlot == o.routingTable(0) }

// thisNamespace is found in one step. By a thread's number it could be that of a task, which another goroutine has entered since.
func thisNamespace() (netns.NsHandle, error) { return netns.GetFromPath("/proc/thread-self/ns/net") }

// lockMachine keeps the machine's other nodes from claiming ports and marks. The lock is
// on the network namespace itself, which is just what they share, and ends with the process.
func lockMachine() (unlock func(), err error) {
	namespace, err := thisNamespace()
	if err != nil {
		return nil, fmt.Errorf("open the machine's network namespace: %w", err)
	}
	for deadline := time.Now().Add(lockPatience); ; time.Sleep(lockRetry) {
		err := unix.Flock(int(namespace), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return func() { _, _ = unix.Flock(int(namespace), unix.LOCK_UN), namespace.Close() }, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || time.Now().After(deadline) {
			_ = namespace.Close()
			return nil, fmt.Errorf("wait for the machine's other agents to finish with its network: %w", err)
		}
	}
}

// within runs do on a thread that enter has moved to another network namespace.
func within(enter, do func() error) error {
	runtime.LockOSThread()
	home, err := thisNamespace()
	if err == nil {
		defer func() { _ = home.Close() }()
		err = enter()
	}
	if err != nil {
		runtime.UnlockOSThread()
		return fmt.Errorf("enter a network namespace: %w", err)
	}
	err = do()
	if err := netns.Set(home); err != nil {
		panic(fmt.Errorf("return to the machine's network namespace: %w", err))
	}
	runtime.UnlockOSThread()
	return err
}
