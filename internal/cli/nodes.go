package cli

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

// nodeNamed reads HOST or SITE/HOST.
func nodeNamed(ctx context.Context, centre *client.Client, name string) (schemas.NodeID, error) {
	if id, err := schemas.ParseNodeID(name); err == nil {
		return id, nil
	}
	nodes, err := onlyNode(ctx, centre, "", name)
	if err != nil {
		return schemas.NodeID{}, err
	}
	return schemas.NodeID{Site: nodes[0].Site, Host: nodes[0].Name}, nil
}

// onNode completes a command whose first argument is a node.
func (c *cli) onNode(command *cobra.Command, act func(ctx context.Context, centre *client.Client, id schemas.NodeID, rest []string) error) *cobra.Command {
	return c.brief(command, func(ctx context.Context, centre *client.Client, args []string) error {
		id, err := nodeNamed(ctx, centre, args[0])
		if err != nil {
			return err
		}
		return act(ctx, centre, id, args[1:])
	})
}

// overwriting accepts kubectl's flag, out of habit.
func overwriting(command *cobra.Command) *cobra.Command {
	command.Flags().Bool("overwrite", true, "a value that is set again is always replaced")
	_ = command.Flags().MarkHidden("overwrite")
	return command
}

func (c *cli) node() *cobra.Command {
	label := c.onNode(&cobra.Command{
		Use: "label NODE KEY=VALUE|KEY-...", Short: "Set or remove a node's labels", Args: arguments(2, math.MaxInt),
	}, func(ctx context.Context, centre *client.Client, id schemas.NodeID, args []string) error {
		change, err := parseLabels(args)
		if err != nil {
			return err
		}
		node, err := centre.LabelNode(ctx, id, change)
		if err != nil {
			return err
		}
		return show(c, node, func(p *page) { p.linef("node %s has the labels %s", id, pairs(node.Labels)) })
	})
	taint := c.onNode(&cobra.Command{
		Use: "taint NODE KEY[=VALUE]:EFFECT|KEY[:EFFECT]-...", Short: "Set or remove a node's taints", Args: arguments(2, math.MaxInt),
		Long: "Set or remove a node's taints. For tasks that do not tolerate one, NoSchedule refuses the node,\n" +
			"PreferNoSchedule lowers its score, and NoExecute also stops those that run there.",
	}, func(ctx context.Context, centre *client.Client, id schemas.NodeID, args []string) error {
		change, err := parseTaints(args)
		if err != nil {
			return err
		}
		node, err := centre.TaintNode(ctx, id, change)
		if err != nil {
			return err
		}
		return show(c, node, func(p *page) {
			if len(node.Taints) == 0 {
				p.linef("node %s has no taints", id)
			} else {
				p.linef("node %s has the taints %s", id, listTaints(node.Taints))
			}
		})
	})
	revoke := c.onNode(&cobra.Command{
		Use: "revoke NODE", Short: "Shut a node out at once, with the token that it joined with, and replace its tasks", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, id schemas.NodeID, _ []string) error {
		revoked, err := centre.RevokeNode(ctx, id)
		if err != nil {
			return err
		}
		if revoked.Token != "" {
			c.sayf("Its join token %s is revoked too, as the machine may hold it. Other nodes that joined with it stay.", revoked.Token)
		}
		return show(c, revoked, func(p *page) { p.linef("node %s revoked", id) })
	})
	return group("node", "Label, taint, cordon, drain, revoke and remove nodes", append(c.upkeeping("node"), overwriting(label), overwriting(taint), revoke)...)
}

func parseLabels(args []string) (schemas.LabelChange, error) {
	change := schemas.LabelChange{Set: map[string]string{}}
	for _, arg := range args {
		key, value, set := strings.Cut(arg, "=")
		removed, remove := strings.CutSuffix(arg, "-")
		switch _, twice := change.Set[key]; {
		case set && twice:
			return change, fmt.Errorf("the label %.80q is given twice; keep one", key)
		case set:
			change.Set[key] = value
		case remove:
			change.Remove = append(change.Remove, removed)
		default:
			return change, fmt.Errorf("%.80q is not a change of a label; write KEY=VALUE to set one, or KEY- to remove it", arg)
		}
	}
	return change, nil
}

func parseTaints(args []string) (schemas.TaintChange, error) {
	var change schemas.TaintChange
	for _, arg := range args {
		text, remove := strings.CutSuffix(arg, "-")
		pair, effect, _ := strings.Cut(text, ":")
		key, value, _ := strings.Cut(pair, "=")
		switch taint := (schemas.Taint{Key: key, Value: value, Effect: schemas.Effect(effect)}); {
		case remove:
			change.Remove = append(change.Remove, taint)
		case effect == "":
			return change, fmt.Errorf("%.80q has no effect; write KEY[=VALUE]:NoSchedule, :PreferNoSchedule or :NoExecute", arg)
		default:
			change.Set = append(change.Set, taint)
		}
	}
	return change, nil
}

func listTaints(taints []schemas.Taint) string {
	names := make([]string, len(taints))
	for i, taint := range taints {
		names[i] = taint.String()
	}
	return strings.Join(names, ", ")
}
