package nodenet

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Present reports whether an owner has its table in this network namespace.
func Present(ownerDigits string) bool {
	t := newTable(owner(ownerDigits))
	defer t.close()
	has, err := t.read(false)
	return err == nil && has.found
}

// Reset removes all that an owner has set up. Settings that it shares with the machine's other nodes are restored by the last of them.
func Reset(ownerDigits, dataDir string) error {
	o, err := parseOwner(ownerDigits)
	if err != nil {
		return err
	}
	// All but the sysctls is found by its name, so a record that cannot be read stops nothing.
	saved, recorded, _ := loadRecord(dataDir)
	t := newTable(o)
	defer t.close()
	if _, err := t.generation(); err != nil && !recorded {
		return nil // it has set up nothing where it may not even look
	}
	unlock, err := lockMachine()
	if err != nil {
		return err
	}
	defer unlock()
	has, err := t.read(false)
	if errors.Is(err, unix.EPERM) {
		return fmt.Errorf("%w; run this as root", err)
	} else if err != nil {
		return err
	}

	// The links go first, so that no task is ever without its firewall.
	links, err := netlink.LinkList()
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return fmt.Errorf("list links: %w", err)
	}
	docker := false
	for _, link := range links {
		name := link.Attrs().Name
		if docker = docker || name == "docker0"; strings.HasPrefix(name, o.links()) || strings.HasPrefix(name, o.shapers()) {
			if err := removeLink(name); err != nil {
				return err
			}
		}
	}
	_, tables, err := lineRules()
	for slot, table := range tables {
		if o.routesBy(table) {
			err = errors.Join(err, o.dropSlot(slot))
		}
	}
	if err = errors.Join(err, exempt(o, false)); has.found {
		err = errors.Join(err, t.remove())
	}
	if len(saved.Tasks) > 0 {
		err = errors.Join(err, forget(func(f flow) bool {
			return f.involves(func(a netip.Addr) bool {
				return slices.ContainsFunc(saved.Tasks, func(t Task) bool { return t.Address == a })
			})
		}))
	}
	for name, value := range saved.Sysctls {
		// Docker needs forwarding too, and turns it on only when it starts.
		if !has.neighbours && (name != forwarding || !docker) {
			if failed := setSysctl(name, value); !errors.Is(failed, fs.ErrNotExist) {
				err = errors.Join(err, failed)
			}
		}
	}
	if err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(dataDir, recordFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
