package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/internal/doctor"
	"github.com/skerry-edge/skerry/internal/settings"
)

func (c *cli) doctor() *cobra.Command {
	var options doctor.CentreOptions
	command := &cobra.Command{
		Use: "doctor [node|centre]", Short: "Check this node or the centre, and say what to fix", Args: arguments(0, 1),
		Long: "Check this node or the centre, and say what to fix. Without an argument, it checks those that are set up here\n" +
			"or, if neither is, whether this machine would do for a node. It changes nothing, and fails only if it finds a fault.",
	}
	flags := command.Flags()
	flags.StringVar(&options.DataDir, "data-dir", "", "the data folder of an agent or a server (default: the usual ones, and the packages')")
	flags.StringVar(&options.NATSMonitor, "nats-monitor", "", "the URL of an external NATS' monitoring port, to check that it syncs")
	node := newLocalNode(flags)
	return c.local(command, func(ctx context.Context, args []string) error {
		_, located := settings.Locate()
		ofCentre := !errors.Is(located, settings.ErrNone)
		ofNode := node.isSetUp()
		if options.DataDir != "" {
			ofCentre = doctor.IsCentre(options.DataDir)
			ofNode = !ofCentre
		}
		if len(args) > 0 {
			subject, known := map[string]string{"node": doctor.Node, "agent": doctor.Node, "centre": doctor.Centre, "center": doctor.Centre, "server": doctor.Centre}[args[0]]
			if !known {
				return fmt.Errorf("cannot check %.40q; write skerry doctor node, or skerry doctor centre", args[0])
			}
			ofNode, ofCentre = subject == doctor.Node, subject == doctor.Centre
		}
		var findings []doctor.Finding
		// The centre comes first, as the node's exam may take on its service's proxy.
		if ofCentre {
			findings = doctor.ExamineCentre(ctx, options)
		}
		if ofNode || !ofCentre {
			found, err := node.examine(ctx, options.DataDir)
			if err != nil {
				return err
			}
			if !ofNode {
				found = nothingSetUp(found, located)
			}
			findings = append(findings, found...)
		}
		report := doctor.NewReport(findings)
		if c.format == "" || c.format == formatText {
			return cmp.Or(doctor.Write(c.out, report), report.Err())
		}
		return cmp.Or(show(c, report, nil), report.Err())
	})
}

// nothingSetUp makes warnings of what a machine lacks for a node, as it may never be one.
func nothingSetUp(findings []doctor.Finding, noCentre error) []doctor.Finding {
	for i := range findings {
		if findings[i].Status == doctor.Fail {
			findings[i].Status = doctor.Warn
		}
	}
	e := doctor.Exam{Subject: doctor.Centre, Findings: findings}
	e.AddAdvice(doctor.Skipped, "settings", noCentre.Error(), "")
	return e.Findings
}
