//go:build !windows

// Command skerry-agent runs one node of a Skerry fleet.
package main

import (
	"os"

	"github.com/skerry-edge/skerry/internal/agentcli"
)

func main() { os.Exit(agentcli.Main()) }
