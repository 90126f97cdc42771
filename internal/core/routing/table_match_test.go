package routing_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/schemas"
)

// numbered has a Route for a.test with so many rules of each form, in which %d is the rule's number.
func numbered(t testing.TB, count int, forms ...string) (*routing.Config, *routing.Host) {
	var rules []string
	for _, form := range forms {
		for i := range count {
			rules = append(rules, fmt.Sprintf("{"+form+", backends: [{app: web}]}", i))
		}
	}
	c := routingtest.WithRoute(t, routing.Empty(), "acme/web", "{hosts: [a.test], backends: [{app: web}], rules: ["+strings.Join(rules, ", ")+"]}")
	return c, routing.NewTable(c.Routes).Host("a.test")
}

const costly = "path: {regex: '(?:.*a){40}.*[yz]{2}(?:%d)?'}"

func TestARequestThatCostsTooMuchToMatchGoesToNoRule(t *testing.T) {
	c, host := numbered(t, 32, costly)
	require.Equal(t, routing.FieldBackends, host.Match("GET", "/a", nil).Rule.Field)
	for _, length := range []int{1000, 60_000} {
		path := "/" + strings.Repeat("a", length)
		require.Same(t, routing.TooCostly, host.Match("GET", path, nil))
		answer, err := routing.NewSteering(c).Explain(nil, schemas.TrafficQuestion{URL: "a.test" + path}, "")
		require.NoError(t, err)
		require.Contains(t, answer.Summary, "answers 431")
	}
	_, host = numbered(t, 100, "headers: [{name: x-a, exact: v%d}]")
	require.Same(t, routing.TooCostly, host.Match("GET", "/", http.Header{"X-A": slices.Repeat([]string{"v"}, 8000)}), "joining counts too")
}

func TestOrdinaryRegexesNeverCostTooMuch(t *testing.T) {
	_, host := numbered(t, 50, "path: {regex: '/api/v[0-9]+/things%d/[^/]+'}", "headers: [{name: cookie, regex: '(.*; )?group=g%d(;.*)?'}]")
	cookie := http.Header{"Cookie": {strings.Repeat("name=value; ", 680) + "group=g49"}}
	require.Equal(t, "rules[99]", host.Match("GET", "/api/v1/"+strings.Repeat("long/", 400), cookie).Rule.Field)
}

func TestARegexRuleMatchesWhatItsRegexDoes(t *testing.T) {
	parts := rapid.SampledFrom([]string{"a", "ab", "(ab)", "(?i:ab)", "b?", "(a|bb)", "|", ".*", "(ba)*", `\x{FFFD}`})
	rapid.Check(t, func(t *rapid.T) {
		regex := strings.Join(rapid.SliceOfN(parts, 1, 4).Draw(t, "regex"), "")
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "ab", "AB", "\xff"}), 0, 3).Draw(t, "text"), "")
		route := &routing.Route{Protocol: schemas.RouteHTTP, Hosts: []string{"a.test"}, Rules: []routing.Rule{{Path: schemas.TextMatch{Regex: regex}}}}
		entry := routing.NewTable(map[string]*routing.Route{"acme/web": route}).Host("a.test").Match("GET", text, nil)
		require.Equal(t, regexp.MustCompile("^(?:"+regex+")$").MatchString(text), entry != nil)
	})
}

func TestARulesPathIsSpeltAsARequestsIs(t *testing.T) {
	c, _ := numbered(t, 1, "path: {prefix: /%%7e%%c3%%a9%d}", "path: {exact: /%%41%d}")
	rules := c.Routes["acme/web"].Rules
	require.Equal(t, []string{"/~%C3%A90", "/A0"}, []string{rules[0].Path.Prefix, rules[1].Path.Exact})
}

// BenchmarkTheCostliestMatch uses all of a request's Effort. Its baseline is a short path under the same rules.
func BenchmarkTheCostliestMatch(b *testing.B) {
	_, host := numbered(b, 32, costly)
	for _, length := range []int{10, 1000} {
		path := "/" + strings.Repeat("a", length)
		b.Run(fmt.Sprint(length), func(b *testing.B) {
			for b.Loop() {
				host.Match("GET", path, nil)
			}
		})
	}
}
