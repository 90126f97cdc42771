package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/policies"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) policy() *cobra.Command {
	schema := c.local(&cobra.Command{Use: "schema", Short: "Print the JSON Schema of a policy's input", Args: arguments(0, 0)}, func(context.Context, []string) error {
		_, err := c.out.Write(policies.InputSchema)
		return err
	})
	return group("policy", "Check, test, apply and roll back the policy",
		c.policyCheck(), c.policyTest(), c.policyDiff(), c.policyApply(), c.policyShow(), c.policyHistory(), c.policyRollback(), schema)
}

// readPolicy returns the files of a folder that make the policy, without its tests, once they compile.
func (c *cli) readPolicy(ctx context.Context, dir string) ([]schemas.PolicyFile, *policy.Policy, error) {
	files, err := manifest.ReadPolicy(dir)
	if err != nil {
		return nil, nil, err
	}
	files = slices.DeleteFunc(files, func(f schemas.PolicyFile) bool { return policy.IsTest(f.Name) })
	compiled, err := policy.Compile(ctx, files)
	if err != nil {
		return nil, nil, err
	}
	for _, warning := range compiled.Warnings {
		c.sayf("warning: %s", printable(warning))
	}
	return files, compiled, nil
}

func describeFiles(files []schemas.PolicyFile) string {
	return "the built-in rules and " + units.Count(len(files), "file")
}

func (c *cli) policyCheck() *cobra.Command {
	return c.local(&cobra.Command{
		Use: "check DIR", Short: "Compile a folder's Rego against the input's schema, with no server", Args: arguments(1, 1),
	}, func(ctx context.Context, args []string) error {
		files, compiled, err := c.readPolicy(ctx, args[0])
		if err != nil {
			return err
		}
		return show(c, schemas.Policy{Version: compiled.Version(), Files: files}, func(p *page) {
			p.linef("policy %s compiles: %s", compiled.Version(), describeFiles(files))
		})
	})
}

func (c *cli) policyTest() *cobra.Command {
	return c.local(&cobra.Command{
		Use: "test DIR", Short: "Run the test_ rules in a folder's Rego, with no server", Args: arguments(1, 1),
	}, func(ctx context.Context, args []string) error {
		if _, _, err := c.readPolicy(ctx, args[0]); err != nil {
			return err
		}
		files, err := manifest.ReadPolicy(args[0])
		if err != nil {
			return err
		}
		results, err := policy.Test(ctx, files)
		if err != nil {
			return err
		}
		if len(results) == 0 {
			return fmt.Errorf("%s has no tests; write rules named test_... in a file named ..._test.rego", args[0])
		}
		passed, failed := 0, 0
		for _, result := range results {
			if result.Passed {
				passed++
			} else if !result.Skipped {
				failed++
			}
		}
		err = show(c, results, func(p *page) {
			for _, result := range results {
				writeTestResult(p, result)
			}
			p.linef("%d of %s passed", passed, units.Count(len(results), "test"))
		})
		if failed > 0 {
			err = errors.Join(err, errors.New(units.Count(failed, "test")+" failed"))
		}
		return err
	})
}

func writeTestResult(p *page, result policy.TestResult) {
	switch where := fmt.Sprintf("%s:%d: %s", result.File, result.Line, result.Name); {
	case result.Skipped:
		p.linef("SKIP %s", where)
	case !result.Passed:
		p.linef("FAIL %s: %s", where, result.Problem)
		for line := range strings.Lines(result.Output) {
			p.linef("    %s", strings.TrimSpace(line))
		}
	}
}

func (c *cli) policyApply() *cobra.Command {
	return c.brief(&cobra.Command{
		Use: "apply DIR", Short: "Replace the operator's Rego and data with those in a folder", Args: arguments(1, 1),
		Long: "Replace the operator's Rego and data with those in a folder; an empty folder removes them all.\n" +
			"The built-in files stay, unless one has the same name. Running tasks do not move.",
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		applied, err := c.applyPolicy(ctx, centre, args[0])
		if err != nil {
			return err
		}
		return c.showInForce(applied)
	})
}

func (c *cli) applyPolicy(ctx context.Context, centre *client.Client, dir string) (schemas.Policy, error) {
	files, _, err := c.readPolicy(ctx, dir)
	if err != nil {
		return schemas.Policy{}, fmt.Errorf("%w\nthe policy was refused, and the last good one stays in force", err)
	}
	return centre.SetPolicy(ctx, files)
}

func inForce(p schemas.Policy) string {
	return fmt.Sprintf("policy %s is in force: %s", p.Version, describeFiles(p.Files))
}

func (c *cli) showInForce(applied schemas.Policy) error {
	return show(c, applied, func(p *page) { p.row(inForce(applied)) })
}

func (c *cli) policyDiff() *cobra.Command {
	return c.brief(&cobra.Command{
		Use: "diff DIR", Short: "Say which running tasks and apps a folder's policy would refuse; change nothing", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		files, _, err := c.readPolicy(ctx, args[0])
		if err != nil {
			return err
		}
		diff, err := centre.DiffPolicy(ctx, files)
		if err != nil {
			return err
		}
		return show(c, diff, func(p *page) {
			p.linef("policy %s, in place of %s, would refuse %d of %s, and %s at apply",
				diff.To, diff.From, len(diff.Tasks), units.Count(diff.Checked, "running task"), units.Count(len(diff.Apps), "app"))
			writeObjections(p, "Tasks that would run on, but not be placed there again", diff.Tasks)
			writeObjections(p, "Apps that could not be applied again, or scaled up", diff.Apps)
		})
	})
}

func writeObjections(p *page, title string, objections []schemas.Objection) {
	if len(objections) > 0 {
		p.heading(title)
	}
	for _, o := range objections {
		cells := []string{"", o.Tenant + "/" + o.App}
		if o.Task != "" {
			cells = append(cells, o.Task, o.Site+"/"+o.Node)
		}
		if o.Already {
			o.Reason += " (the policy in force refuses it too)"
		}
		p.row(append(cells, o.Reason)...)
	}
}

func optional(args []string) string { return strings.Join(args, "") }

func (c *cli) policyShow() *cobra.Command {
	return c.brief(&cobra.Command{
		Use: "show [REVISION|VERSION]", Short: "Print the policy that is in force, or an earlier one", Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		shown, err := centre.PolicyAt(ctx, optional(args))
		if err != nil {
			return err
		}
		return show(c, shown, func(p *page) {
			p.linef("# policy %s", shown.Version)
			for _, file := range shown.Files {
				printSource(p, file.Name, file.Source)
			}
			for _, file := range policy.BuiltIn() {
				if !slices.ContainsFunc(shown.Files, func(own schemas.PolicyFile) bool { return own.Name == file.Name }) {
					printSource(p, file.Name+" (built in)", file.Source)
				}
			}
		})
	})
}

func printSource(p *page, title, source string) {
	p.row()
	p.row("# " + title)
	for line := range strings.Lines(source) {
		p.row(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
	}
}

func (c *cli) policyHistory() *cobra.Command {
	return c.brief(&cobra.Command{
		Use: "history", Short: "List the latest revisions of the policy; the last is in force", Args: arguments(0, 0),
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		history, err := centre.PolicyHistory(ctx)
		if err != nil {
			return err
		}
		return showTable(c, history, "", []string{"REVISION", "VERSION", "AGE", "BY", "WHAT"}, func(r schemas.PolicyRevision) []string {
			since := "-"
			if !r.Time.IsZero() {
				since = age(r.Time)
			}
			return []string{strconv.Itoa(r.Revision), r.Version, since, orDash(r.Actor), strings.TrimPrefix(r.Message, "version "+r.Version+", ")}
		})
	})
}

func (c *cli) policyRollback() *cobra.Command {
	return c.brief(&cobra.Command{
		Use: "rollback [REVISION|VERSION]", Short: "Apply the policy before this one again, or another from the history", Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		applied, err := centre.RollbackPolicy(ctx, optional(args))
		if err != nil {
			return err
		}
		return c.showInForce(applied)
	})
}
