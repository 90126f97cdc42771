//go:build !windows

package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/pflag"

	"github.com/skerry-edge/skerry/internal/agentcli"
	"github.com/skerry-edge/skerry/internal/doctor"
	"github.com/skerry-edge/skerry/internal/flagenv"
	"github.com/skerry-edge/skerry/internal/settings"
)

// localNode is the node that this machine may be.
type localNode struct {
	agentcli.Node
	// flags are the command's, and own those of them that are the agent's too.
	flags, own *pflag.FlagSet
}

func newLocalNode(flags *pflag.FlagSet) *localNode {
	n := &localNode{flags: flags, own: pflag.NewFlagSet("node", pflag.ContinueOnError)}
	n.AddFlags(n.own)
	flags.AddFlagSet(n.own)
	return n
}

func (n *localNode) isSetUp() bool {
	given := false
	n.own.VisitAll(func(flag *pflag.Flag) { given = given || flag.Changed })
	// Only root can look at the packaged one, and another user may be asking about the centre.
	return given || settings.Exists(settings.DataDir("agent")) || agentcli.UsesPackage(n.flags) && os.Geteuid() == 0
}

func (n *localNode) examine(ctx context.Context, dataDir string) ([]doctor.Finding, error) {
	if agentcli.UsesPackage(n.flags) {
		if err := settings.PackagedAgent.Adopt(); err != nil {
			return []doctor.Finding{{Subject: doctor.Node, Check: "settings", Status: doctor.Fail, Message: err.Error(), Remedy: "run this as root"}}, nil
		}
	}
	if err := cmp.Or(flagenv.Apply(n.own), n.Check()); err != nil {
		return nil, err
	}
	n.DataDir = cmp.Or(dataDir, os.Getenv("SKERRY_DATA_DIR"), settings.DataDir("agent"))
	return n.Examine(ctx), nil
}
