package policy_test

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/tester"

	"github.com/skerry-edge/skerry/internal/core/policy"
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

func TestTheBuiltInRulesPassTheirOwnTests(t *testing.T) {
	results, err := tester.Run(t.Context(), "../../../policies/load.rego", "../../../policies/bandwidth.rego", "../../../policies/defaults_test.rego")
	if err != nil || len(results) == 0 {
		t.Fatalf("%d tests, %v", len(results), err)
	}
	for _, result := range results {
		if !result.Pass() {
			t.Error(result, result.Error)
		}
	}
}

func TestVerdicts(t *testing.T) {
	example, err := os.ReadFile("../../../examples/policy/residency.rego")
	if err != nil {
		t.Fatal(err)
	}
	app := policy.App{Labels: map[string]string{"residency": "eu"}}
	for name, c := range map[string]struct {
		files []schemas.PolicyFile
		site  string
		want  policy.Verdict
	}{
		"built in":            {nil, "us", policy.Verdict{Scores: map[string]int{"load": 70, "bandwidth": 70}, Total: 35}},
		"the example denies":  {files(string(example)), "us", policy.Verdict{Denials: []string{"eu data stays in the eu"}}},
		"the example weighs":  {files(string(example)), "eu-1", policy.Verdict{Scores: map[string]int{"load": 70, "bandwidth": 70, "cheap": 100}, Total: 65}},
		"a score overrides":   {files(header + `scores["load"] := 100 - input.node.load.cpuPercent`), "us", policy.Verdict{Scores: map[string]int{"load": 80, "bandwidth": 70}, Total: 39}},
		"scores are bounded":  {files(header + `scores := {"load": -5, "x": 1000.5}`), "us", policy.Verdict{Scores: map[string]int{"load": 0, "bandwidth": 70, "x": 100}, Total: 107}},
		"a file overrides":    {[]schemas.PolicyFile{{Name: "load.rego", Source: header}}, "us", policy.Verdict{Scores: map[string]int{"bandwidth": 70}, Total: 7}},
		"a denial stays text": {files(header + `deny contains "a\u0000b\nc"` + "\ndeny contains 7"), "us", policy.Verdict{Denials: []string{"7", "a b c"}}},
	} {
		if got, err := compile(t, c.files).Evaluate(t.Context(), &app, node(c.site, 20)); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, c.want)
		}
	}
}

func TestAMistakeIsRefusedWithItsLine(t *testing.T) {
	for source, want := range map[string]string{
		header + "deny contains \"x\" if {":                       "own.rego:2: unexpected eof",
		header + "\ndeny contains \"x\" if input.node.sight == 1": "own.rego:3: undefined ref: input.node.sight",
		header + `deny contains "x" if http.send({})`:             "own.rego:2: undefined function http.send",
		header + `deny contains "x" if time.now_ns() > 0`:         "own.rego:2: undefined function time.now_ns",
		header + `deny if input.node.site == "a"`:                 "own.rego:2: deny must be a set of messages",
		header + `deny["x"] if input.node.site == "a"`:            "own.rego:2: deny must be a set of messages",
		header + `scores["x"] := "high"`:                          "own.rego:2: scores must map",
		"package skerry.placment":                                 "own.rego:1: nothing evaluates package skerry.placment",
		"":                                                        "own.rego:1: empty module",
		header + strings.Repeat("#", policy.MaxSourceBytes):       "keep it within 100 files and 128 KiB",
	} {
		if _, err := policy.Compile(t.Context(), files(source)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q\n got: %v\nwant: %s", source, err, want)
		}
	}
}

func TestARuleThatFailsAllowsNothing(t *testing.T) {
	_, err := compile(t, files(header+`deny contains "x" if 1 / input.node.tasks > 0`)).Evaluate(t.Context(), &policy.App{}, node("a", 0))
	if err == nil || !strings.Contains(err.Error(), "own.rego:2") {
		t.Errorf("got %v", err)
	}
	endless := header + "deny contains \"x\" if {\nn := numbers.range(1, 5000)\nsome a in n\nsome b in n\nsome c in n\na + b + c < 0\n}"
	if _, err := compile(t, files(endless)).Evaluate(t.Context(), &policy.App{}, node("a", 0)); !errors.Is(err, policy.ErrTimeout) {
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
			verdict, err := p.Evaluate(t.Context(), &policy.App{}, node(site, 0))
			denied = append(denied, fmt.Sprint(len(verdict.Denials), err))
		}
		if got := strings.Join(denied, ","); got != "0 <nil>,1 <nil>,0 <nil>" {
			t.Errorf("%s: got %s", body, got)
		}
	}
}
