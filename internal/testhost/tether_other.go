//go:build !linux

package testhost

import "os/exec"

// tether is never reached here, as only Linux has the namespaces.
func tether(*exec.Cmd) {}
