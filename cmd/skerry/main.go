// Command skerry runs a Skerry centre, and operates one.
package main

import (
	"os"

	"github.com/skerry-edge/skerry/internal/cli"
)

func main() { os.Exit(cli.Main()) }
