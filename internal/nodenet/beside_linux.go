package nodenet

import (
	"errors"
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

const (
	dockerUser = "DOCKER-USER"
	// bridgePrefix begins the names that Docker makes up for its networks.
	bridgePrefix = "br-"
)

// bridges tells containers' networks from the machine's own, where their names mislead.
type bridges struct {
	// open has links that are only named like Docker's, and closed has bridges of containers that are not.
	open, closed []string
}

// findBridges takes a bridge for one of containers unless it leads off the machine: by a port other than a veth, to a router, or as a line.
func (n *network) findBridges() error {
	links, err := netlink.LinkList()
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return fmt.Errorf("list links: %w", err)
	}
	leadsOff := map[int]bool{}
	for _, link := range links {
		if link.Type() != "veth" {
			leadsOff[link.Attrs().MasterIndex] = true
		}
	}
	_, err = routesWhere(func(r netlink.Route) bool {
		for _, hop := range append(r.MultiPath, &netlink.NexthopInfo{LinkIndex: r.LinkIndex, Gw: r.Gw}) {
			leadsOff[hop.LinkIndex] = leadsOff[hop.LinkIndex] || hop.Gw != nil
		}
		return false
	})
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return err
	}
	var found bridges
	for _, link := range links {
		name := link.Attrs().Name
		if containersLink.MatchString(name) {
			continue
		}
		closed := link.Type() == "bridge" && !leadsOff[link.Attrs().Index] && !slices.ContainsFunc(n.Lines, func(line Line) bool { return line.Device == name })
		if prefixed := strings.HasPrefix(name, bridgePrefix); prefixed && !closed {
			found.open = append(found.open, name)
		} else if !prefixed && closed {
			found.closed = append(found.closed, name)
		}
	}
	if !reflect.DeepEqual(found, n.bridges) {
		n.bridges, n.intactAt = found, 0
	}
	return nil
}

// iptables finds the program, which is often not on a service's PATH.
func iptables() (path string, found bool) {
	for _, name := range []string{"iptables", "/usr/sbin/iptables", "/sbin/iptables"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

// exempt adds or removes the rules that leave an owner's links to its own table, where Docker or
// a host firewall such as ufw would drop their packets. An accept in one table cannot overrule a drop in another.
func exempt(o owner, wanted bool) error {
	program, found := iptables()
	if !found {
		return nil
	}
	docker := false
	for _, chain := range []string{dockerUser, "FORWARD", "INPUT"} {
		out, err := exec.Command(program, "-w", "5", "-S", chain).Output()
		const contended = 4
		if exit, exited := errors.AsType[*exec.ExitError](err); exited && exit.ExitCode() != contended {
			continue // there is no such chain
		} else if err != nil {
			return fmt.Errorf("list iptables' chain %s: %w", chain, err)
		}
		listing, directions := strings.Split(strings.TrimSpace(string(out)), "\n"), []string{"-i", "-o"}
		docker = docker || chain == dockerUser
		if wanted && (chain == "FORWARD" && docker || slices.Equal(listing, []string{"-P " + chain + " ACCEPT"})) {
			continue
		}
		if chain == "INPUT" {
			directions = directions[:1]
		}
		for _, direction := range directions {
			rule, action := []string{chain, direction, o.links() + "+", "-j", "ACCEPT"}, "-D"
			if slices.Contains(listing, "-A "+strings.Join(rule, " ")) == wanted {
				continue
			} else if wanted {
				action = "-I"
			}
			if out, err := exec.Command(program, append([]string{"-w", "5", action}, rule...)...).CombinedOutput(); err != nil {
				return fmt.Errorf("change iptables' chain %s: %w: %s", chain, err, strings.TrimSpace(string(out)))
			}
		}
	}
	return nil
}
