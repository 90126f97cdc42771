package policy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/policies"
	"github.com/skerry-edge/skerry/schemas"
)

const header = "package skerry.placement\n"

func files(source string) []schemas.PolicyFile {
	return []schemas.PolicyFile{{Name: "own.rego", Source: source}}
}

func compile(t *testing.T, files []schemas.PolicyFile) *policy.Policy {
	t.Helper()
	p, err := policy.Compile(t.Context(), files)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func node(site string, cpu int) *policy.Node {
	return &policy.Node{Site: site, Labels: map[string]string{"tariff": "flat"}, Load: &policy.Load{CPUPercent: cpu, MemoryPercent: 40}, Lines: []policy.Line{{ISP: "a", UsedPercent: 30}}}
}

func app(labels map[string]string) *policy.App {
	return &policy.App{Template: &schemas.Template{Labels: labels}}
}

func TestTheBuiltInRulesAndTheExamplesPassTheirOwnTests(t *testing.T) {
	folders, _ := filepath.Glob("../../../examples/policies/*")
	if len(folders) < 6 {
		t.Fatalf("the examples are %v", folders)
	}
	for _, folder := range append(folders, "../../../policies") {
		found, err := manifest.ReadPolicy(folder)
		if err != nil {
			t.Fatal(err)
		}
		if warnings := compile(t, found).Warnings; len(warnings) > 0 {
			t.Errorf("%s: %v", folder, warnings)
		}
		results, err := policy.Test(t.Context(), found)
		if err != nil || len(results) < 2 {
			t.Fatalf("%s: %d tests, %v", folder, len(results), err)
		}
		for _, result := range results {
			if !result.Passed {
				t.Errorf("%s: %+v", folder, result)
			}
		}
	}
}

func TestVerdicts(t *testing.T) {
	const example = header + `
deny contains "eu data stays in the eu" if { input.app.labels.residency == "eu"; not startswith(input.node.site, "eu-") }
scores["cheap"] := 100 if input.node.labels.tariff == "flat"
weights["cheap"] := 30`
	for name, c := range map[string]struct {
		files []schemas.PolicyFile
		site  string
		want  policy.Verdict
	}{
		"built in":               {nil, "us", policy.Verdict{Scores: map[string]int{"load": 70, "bandwidth": 70}, Total: 35}},
		"the example denies":     {files(example), "us", policy.Verdict{Denial: "eu data stays in the eu"}},
		"the example weighs":     {files(example), "eu-1", policy.Verdict{Scores: map[string]int{"load": 70, "bandwidth": 70, "cheap": 100}, Total: 65}},
		"a score overrides":      {files(header + `scores["load"] := 100 - input.node.load.cpuPercent`), "us", policy.Verdict{Scores: map[string]int{"load": 80, "bandwidth": 70}, Total: 39}},
		"scores are bounded":     {files(header + `scores := {"load": -5, "x": 1000.5}`), "us", policy.Verdict{Scores: map[string]int{"load": 0, "bandwidth": 70, "x": 100}, Total: 107}},
		"a file overrides":       {[]schemas.PolicyFile{{Name: "load.rego", Source: header}}, "us", policy.Verdict{Scores: map[string]int{"bandwidth": 70}, Total: 7}},
		"a denial stays text":    {files(header + `deny contains "a\u0000b\nc"` + "\ndeny contains 7"), "us", policy.Verdict{Denial: "7; a b c"}},
		"an empty denial denies": {files(header + `deny contains ""`), "us", policy.Verdict{Denial: "no reason is given"}},
		"a threshold is edited":  {files(header + `thresholds["cpuPercent"] := 10`), "us", policy.Verdict{Overload: "cpu is over 10%", Scores: map[string]int{"load": 70, "bandwidth": 70}, Total: 35}},
		"a name is computed":     {files(header + `scores[input.node.site] := 9`), "us", policy.Verdict{Scores: map[string]int{"load": 70, "bandwidth": 70, "us": 9}, Total: 44}},
		"a score has a default":  {files(header + "default scores[\"x\"] := 1\nscores[\"x\"] := 9 if false"), "us", policy.Verdict{Scores: map[string]int{"load": 70, "bandwidth": 70, "x": 1}, Total: 36}},
	} {
		if got := compile(t, c.files).Evaluate(t.Context(), app(map[string]string{"residency": "eu"}), node(c.site, 20)); !reflect.DeepEqual(*got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAMistakeIsRefusedWithItsLine(t *testing.T) {
	for source, want := range map[string]string{
		header + "deny contains \"x\" if {":                                          "own.rego:2: unexpected eof",
		header + "\ndeny contains \"x\" if input.node.sight == 1":                    "own.rego:3: undefined ref: input.node.sight",
		header + `deny contains "x" if http.send({})`:                                "own.rego:2: undefined function http.send",
		header + `deny contains "x" if time.now_ns() > 0`:                            "own.rego:2: undefined function time.now_ns",
		header + `deny if input.node.site == "a"`:                                    "own.rego:2: deny must be a set of messages",
		header + `deny["x"] if input.node.site == "a"`:                               "own.rego:2: deny must be a set of messages",
		header + `scores["x"] := "high"`:                                             "own.rego:2: scores must map",
		header + `scores["podAffinity"] := 1`:                                        "own.rego:2: scores has the name podAffinity",
		header + `deny contains "x" if input.manifest.spec.replicas > 1`:             "own.rego:2: skerry.placement has no input.manifest",
		"package skerry.admission\n" + `deny contains "x" if input.node.site == "a"`: "own.rego:2: skerry.admission has no input.node",
		"package skerry.placment":                                                    "own.rego:1: nothing evaluates package skerry.placment",
		"":                                                                           "own.rego:1: empty module",
		header + strings.Repeat("#", policy.MaxSourceBytes):                          "keep it within 100 files and 128 KiB",
	} {
		if _, err := policy.Compile(t.Context(), files(source)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q\n got: %v\nwant: %s", source, err, want)
		}
	}
}

func TestARuleThatFailsAllowsNothing(t *testing.T) {
	err := compile(t, files(header+`deny contains "x" if 1 / input.node.tasks > 0`)).Evaluate(t.Context(), app(nil), node("a", 0)).Err
	if err == nil || !strings.Contains(err.Error(), "own.rego:2") {
		t.Errorf("got %v", err)
	}
	endless := header + "deny contains \"x\" if {\nn := numbers.range(1, 5000)\nsome a in n\nsome b in n\nsome c in n\na + b + c < 0\n}"
	// The third is not even tried: the round's time has gone.
	p := compile(t, files(strings.Replace(endless, "< 0", "< 0 - count(input.node.site)", 1)))
	for i, want := range []error{policy.ErrTimeout, policy.ErrTimeout, policy.ErrBusy} {
		if err := p.Evaluate(t.Context(), app(nil), node(fmt.Sprint("site", i), 0)).Err; !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	conflict := header + "scores[\"x\"] := 1 if input.node.tasks == 0\nscores[\"x\"] := 2 if input.node.site == \"a\""
	if err := compile(t, files(conflict)).Evaluate(t.Context(), app(nil), node("a", 0)).Err; err == nil || !strings.Contains(err.Error(), "own.rego:") {
		t.Errorf("got %v", err)
	}
}

func TestRememberedResultsFollowEveryWayOfReadingTheInput(t *testing.T) {
	helper := schemas.PolicyFile{Name: "lib.rego", Source: "package lib\nsite := input.node.site\nis(x) if x == input.node.site"}
	for _, body := range []string{
		`deny contains "x" if input.node.site == "b"`,
		"import input.node as n\n" + `deny contains "x" if n.site == "b"`,
		`deny contains "x" if { whole := input; whole.node.site == "b" }`,
		`deny contains "x" if object.get(input, ["node", "site"], "") == "b"`,
		`deny contains "x" if { some key in ["node"]; input[key].site == "b" }`,
		`deny contains "x" if data.lib.site == "b"`,
		`deny contains "x" if { lib := data.lib; lib.site == "b" }`,
		`deny contains "x" if data.lib.is("b")`,
		`deny contains "x" if every s in ["b"] { s == input.node.site }`,
		`deny contains "x" if count([1 | input.node.site == "b"]) > 0`,
		`deny contains "x" if $"{input.node.site}" == "b"`,
		`deny contains "x" if {"b": true}[input.node.site]`,
		`deny contains "x" if input.node.labels[{"b": "tariff"}[data.lib.site]]`,
		`deny contains "x" if { data.lib.is("c") with input.node.site as replace(input.node.site, "b", "c") }`,
		`deny contains "x" if bad` + "\nbad := false if false else := data.lib.site == \"b\"",
	} {
		p := compile(t, append(files(header+body), helper))
		var denied []string
		for _, site := range []string{"a", "b", "a"} {
			verdict := p.Evaluate(t.Context(), app(nil), node(site, 0))
			denied = append(denied, fmt.Sprint(len(verdict.Denial), verdict.Err))
		}
		if got := strings.Join(denied, ","); got != "0 <nil>,1 <nil>,0 <nil>" {
			t.Errorf("%s: got %s", body, got)
		}
	}
}

// Each field of the input is read whole and, where it has members, by each of them.
func TestRememberedResultsFollowEveryFieldOfTheInput(t *testing.T) {
	changes := map[string]func(*policy.App, *policy.Node){
		"app.tenant":                    func(a *policy.App, _ *policy.Node) { a.Tenant = "x" },
		"app.name":                      func(a *policy.App, _ *policy.Node) { a.App = "x" },
		"app.image":                     func(a *policy.App, _ *policy.Node) { a.Image = "x" },
		"app.registry":                  func(a *policy.App, _ *policy.Node) { a.Image = "example.com/x" },
		"app.images":                    func(a *policy.App, _ *policy.Node) { a.Init = []schemas.TaskContainer{{Image: "x"}} },
		"app.limits.cpuMillis":          func(a *policy.App, _ *policy.Node) { a.Resources.CPUMillis = 1 },
		"app.host.network":              func(a *policy.App, _ *policy.Node) { a.HostNetwork = true },
		"app.labels.x":                  func(a *policy.App, _ *policy.Node) { a.Labels = map[string]string{"x": ""} },
		"app.priority":                  func(a *policy.App, _ *policy.Node) { a.Priority = 1 },
		"app.resources.cpuMillis":       func(a *policy.App, _ *policy.Node) { a.Resources.CPUMillis = 1 },
		"app.extended":                  func(a *policy.App, _ *policy.Node) { a.Extended = map[string]int64{"a/b": 1} },
		"app.bandwidthBits":             func(a *policy.App, _ *policy.Node) { a.BandwidthBits = 1 },
		"app.isps":                      func(a *policy.App, _ *policy.Node) { a.ISPs = []string{"a"} },
		"node.site":                     func(_ *policy.App, n *policy.Node) { n.Site = "x" },
		"node.name":                     func(_ *policy.App, n *policy.Node) { n.Name = "x" },
		"node.runtime":                  func(_ *policy.App, n *policy.Node) { n.Runtime = "x" },
		"node.labels.x":                 func(_ *policy.App, n *policy.Node) { n.Labels["x"] = "" },
		"node.taints":                   func(_ *policy.App, n *policy.Node) { n.Taints = []schemas.Taint{{Key: "x"}} },
		"node.capacity.cpuMillis":       func(_ *policy.App, n *policy.Node) { n.Capacity.CPUMillis = 1 },
		"node.capacity.memoryBytes":     func(_ *policy.App, n *policy.Node) { n.Capacity.MemoryBytes = 1 },
		"node.free.diskBytes":           func(_ *policy.App, n *policy.Node) { n.Free.DiskBytes = 1 },
		"node.extended":                 func(_ *policy.App, n *policy.Node) { n.Extended = map[string]int64{"a/b": 1} },
		"node.tasks":                    func(_ *policy.App, n *policy.Node) { n.Tasks = 1 },
		"node.load":                     func(_ *policy.App, n *policy.Node) { n.Load = nil },
		"node.load.cpuPercent":          func(_ *policy.App, n *policy.Node) { n.Load.CPUPercent = 1 },
		"node.load.memoryPercent":       func(_ *policy.App, n *policy.Node) { n.Load.MemoryPercent = 1 },
		"node.load.diskPercent":         func(_ *policy.App, n *policy.Node) { n.Load.DiskPercent = 1 },
		"node.load.loadPercent":         func(_ *policy.App, n *policy.Node) { n.Load.LoadPercent = 1 },
		"node.lines[0].usedPercent":     func(_ *policy.App, n *policy.Node) { n.Load = nil },
		"node.lines[0].isp":             func(_ *policy.App, n *policy.Node) { n.Lines[0].ISP = "x" },
		"node.lines[0].reservedPercent": func(_ *policy.App, n *policy.Node) { n.Lines[0].ReservedPercent = 1 },
	}
	covered := map[string]bool{}
	for path, change := range changes {
		steps := strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' })
		covered[steps[0]+"."+steps[1]] = true
		for _, read := range []string{path, steps[0] + "." + steps[1]} {
			p := compile(t, files(header+`deny contains sprintf("%v", [[v | v := input.`+read+`]])`))
			a, n := app(nil), node("a", 0)
			change(a, n)
			if before, after := p.Evaluate(t.Context(), app(nil), node("a", 0)), p.Evaluate(t.Context(), a, n); before.Denial == after.Denial {
				t.Errorf("a change of %s does not show in %s: %+v", path, read, after)
			}
		}
	}
	var schema struct {
		Properties map[string]struct{ Properties map[string]json.RawMessage }
	}
	if err := json.Unmarshal(policies.InputSchema, &schema); err != nil {
		t.Fatal(err)
	}
	for part, described := range schema.Properties {
		for name := range described.Properties {
			if !covered[part+"."+name] {
				t.Errorf("the schema has %s.%s, which is not tried here", part, name)
			}
		}
	}
}

func TestDataIsReadAsOPAReadsIt(t *testing.T) {
	rule := schemas.PolicyFile{Name: "own.rego", Source: header + `deny contains sprintf("%v %v", [data.sites, data.isps.prices])`}
	p := compile(t, []schemas.PolicyFile{
		rule,
		{Name: "a.json", Source: `{"sites": {"a": 1.5}}`},
		{Name: "b.yaml", Source: "base: &base {eu: true}\nsites:\n  b: {<<: *base, 7: no}\n---\n"},
		{Name: "isps/prices/data.yml", Source: "[1, null]"},
	})
	const want = `{"a": 1.5, "b": {"7": "no", "eu": true}} [1, null]`
	if got := p.Evaluate(t.Context(), app(nil), node("a", 0)); got.Denial != want || len(p.Warnings) > 0 {
		t.Errorf("got %+v, and the warnings %v", got, p.Warnings)
	}
	if warnings := compile(t, []schemas.PolicyFile{rule}).Warnings; len(warnings) != 2 || !strings.Contains(warnings[0], "own.rego:2: no file provides data.") {
		t.Errorf("without the data, the warnings are %v", warnings)
	}
	for source, want := range map[string]string{
		"sites: {a: 2}":                    "b.yaml:1: data.sites.a is also set by another file",
		"x: 1\nx: 2":                       `b.yaml:2: "x" is given twice`,
		"x: 010":                           "b.yaml:1: 010 may be octal",
		"x: .inf":                          "b.yaml:1: .inf is not a number",
		"[1]":                              "b.yaml:1: data must be a mapping",
		"x:\n\ty: 1":                       "b.yaml:2: not valid YAML",
		"x: &x [*x]":                       "too large or too deep",
		"skerry: {placement: {deny: [x]}}": "conflicting rule for data path skerry/placement/deny",
	} {
		_, err := policy.Compile(t.Context(), []schemas.PolicyFile{rule, {Name: "a.json", Source: `{"sites": {"a": 1}}`}, {Name: "b.yaml", Source: source}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q\n got: %v\nwant: %s", source, err, want)
		}
	}
}

func TestAStoredPolicyThatNoLongerCompilesAllowsNothing(t *testing.T) {
	p := policy.Stored(t.Context(), schemas.Policy{Files: files("not rego")})
	m := schemas.Manifest{Kind: schemas.KindApp, Spec: json.RawMessage(`{"image": "x"}`)}
	if got := p.Evaluate(t.Context(), app(nil), node("a", 0)); got.Err == nil || !strings.Contains(p.Admit(t.Context(), m), "does not compile") {
		t.Errorf("got %+v", got)
	}
}
