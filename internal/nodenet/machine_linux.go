package nodenet

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
)

const (
	forwarding = "ipv4/ip_forward"
	// sysctlForm is the comment by which a node tells the machine's others what the last of them must restore.
	sysctlForm = "sysctl %s was %s"
)

func sysctlNote(name, value string) string { return fmt.Sprintf(sysctlForm, name, value) }

// sysctl reads a setting under net, and is empty if there is none.
func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/net/" + name)
	return strings.TrimSpace(string(value))
}

func setSysctl(name, value string) error {
	file, err := os.OpenFile("/proc/sys/net/"+name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

// unmetSysctls has the machine's settings that must change.
func (n *network) unmetSysctls() map[string]string {
	unmet := map[string]string{}
	if sysctl(forwarding) != "1" {
		unmet[forwarding] = "1"
	}
	// A strict check of sources would drop all that comes by another line than the default route's.
	const strict, loose = "1", "2"
	for _, line := range n.Lines {
		name := "ipv4/conf/" + line.Device + "/rp_filter"
		if own := sysctl(name); line.Device != "" && own != "" && max(own, sysctl("ipv4/conf/all/rp_filter")) == strict {
			unmet[name] = loose
		}
	}
	return unmet
}

// prepareMachine sees to what the node shares with the machine's others: sysctls, and the marks of lines.
func (n *network) prepareMachine() error {
	unlock, err := lockMachine()
	if err != nil {
		return err
	}
	defer unlock()
	has, err := n.table.read(true)
	if err != nil {
		return err
	}
	before := machineState{Slots: n.machineState.Slots, Sysctls: maps.Clone(n.machineState.Sysctls)}
	remember := func(name, value string) {
		if _, known := n.machineState.Sysctls[name]; !known {
			n.machineState.Sysctls[name] = value
		}
	}
	for _, note := range has.notes {
		var name, value string
		if _, err := fmt.Sscanf(note, sysctlForm, &name, &value); err == nil {
			remember(name, value)
		}
	}
	unmet := n.unmetSysctls()
	for name := range unmet {
		remember(name, sysctl(name))
	}
	if err := n.claimSlots(); err != nil {
		return err
	}
	if !maps.Equal(before.Slots, n.machineState.Slots) || !maps.Equal(before.Sysctls, n.machineState.Sysctls) {
		n.intactAt = 0
		if err := n.save(n.tasks); err != nil {
			n.Log.Warn("a reset may not restore this machine's sysctls", "error", err)
		}
	}
	for name, value := range unmet {
		if err := setSysctl(name, value); err != nil {
			return err
		}
	}
	return nil
}
