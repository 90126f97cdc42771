package routing_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
)

func configOfRoutes(t *testing.T, specs map[string]string) *routing.Config {
	c := routing.Empty()
	for id, spec := range specs {
		c = routingtest.WithRoute(t, c, id, spec)
	}
	return c
}

func TestANameBelongsToItsClosestHost(t *testing.T) {
	table := routing.NewTable(configOfRoutes(t, map[string]string{
		"acme/web":  "{hosts: [a.test, '*.a.test', '*.b.a.test', x.b.a.test], backends: [{app: web}]}",
		"acme/db":   "{hosts: [db.test], protocol: TCP, port: 5432, backends: [{app: db}]}",
		"other/all": "{hosts: ['*'], backends: [{app: web}]}",
	}).Routes)
	for header, want := range map[string]string{
		"a.test": "acme a.test", "A.Test.:8080": "acme a.test", "b.a.test": "acme *.a.test", "y.x.a.test": "acme *.a.test", "y.b.a.test": "acme *.b.a.test",
		"x.b.a.test": "acme x.b.a.test", "xa.test": "other *", "db.test": "other *", "[::1]:80": "other *", "": "other *",
		strings.Repeat("x.", 30_000) + "a.test": "acme *.a.test",
	} {
		host := table.Host(routing.HostName(header))
		require.Equal(t, want, host.Tenant+" "+host.Name, "%.40s", header)
	}
	require.Equal(t, []string{"[::1]", "[::1]"}, []string{routing.HostName("[::1]"), routing.HostName("[::1]:80")})
	require.Nil(t, routing.NewTable(nil).Host("a.test"))
}

func TestClosestIsTheLongestWildcardThatCoversAName(t *testing.T) {
	names := rapid.StringMatching(`[ab](\.[ab]){0,3}`)
	rapid.Check(t, func(t *rapid.T) {
		hosts, name, want := map[string]string{}, names.Draw(t, "name"), ""
		for _, domain := range rapid.SliceOf(names).Draw(t, "domains") {
			hosts["*."+domain] = domain
			if strings.HasSuffix(name, "."+domain) && len(domain) > len(want) {
				want = domain
			}
		}
		found, _ := routing.Closest(hosts, name)
		require.Equal(t, want, found)
	})
}

func TestTheMostSpecificRuleWinsInWhateverOrderTheyAreWritten(t *testing.T) {
	rules := []string{
		"path: {exact: /api/one}", "path: {regex: '/api/o.*|/re'}", "path: {prefix: /api/v2}", "path: {prefix: /api}, methods: [POST]",
		"path: {prefix: /api}, headers: [{name: x-a}, {name: x-b, regex: '1,2'}]", "path: {prefix: /api}, headers: [{name: X-A, prefix: y}]",
		"path: {prefix: /api/}", "path: {prefix: /caf%c3%a9/%7Eme}", "hosts: [b.test]",
	}
	const other = -1
	for turn := range rules {
		var written []string
		for i := range rules {
			i = (i + turn) % len(rules)
			written = append(written, fmt.Sprintf("{%s, backends: [{app: r%d}]}", rules[i], i))
		}
		if turn%2 == 1 {
			slices.Reverse(written)
		}
		table := routing.NewTable(configOfRoutes(t, map[string]string{
			"acme/a": "{hosts: [a.test, b.test], backends: [{app: r-1}]}", "acme/b": "{hosts: [a.test, b.test], rules: [" + strings.Join(written, ", ") + "]}",
		}).Routes)
		for _, test := range []struct {
			request string
			header  http.Header
			want    int
		}{
			{"POST a.test /api/one", nil, 0}, {"POST a.test /api/one/", nil, 1}, {"GET a.test /re", nil, 1}, {"GET a.test /rest", nil, other},
			{"POST a.test /api/v2/x", nil, 2}, {"POST a.test /api/v22", http.Header{"X-A": {"yes"}}, 3},
			{"GET a.test /api", http.Header{"X-A": {"yes"}, "X-B": {"1", "2"}}, 4}, {"GET a.test /api", http.Header{"X-A": {"yes"}, "X-B": {"1"}}, 5},
			{"GET a.test /api", http.Header{"X-A": {"no"}}, 6}, {"GET a.test /api/", nil, 6}, {"GET a.test /apis", nil, other}, {"GET a.test /API", nil, other},
			{"GET a.test /caf%C3%a9/~me", nil, 7}, {"GET b.test /", nil, 8}, {"GET a.test /", nil, other},
		} {
			words := strings.Fields(test.request)
			entry := table.Host(words[1]).Match(words[0], routing.CleanPath(words[2]), test.header)
			require.True(t, strings.HasSuffix(entry.Rule.Targets[0].Pool, fmt.Sprint("/r", test.want)), "%s went to %v", test.request, entry.Rule.Targets)
		}
	}
}

func TestOfEqualRulesTheFirstOfTheFirstRouteWins(t *testing.T) {
	const spec = "{hosts: [a.test], rules: [{methods: [GET], headers: [{name: x-a}], path: {prefix: /a}, backends: [{app: one}]}, " +
		"{methods: [GET, PUT], headers: [{name: x-b}], path: {prefix: /a}, backends: [{app: two}]}]}"
	host := routing.NewTable(configOfRoutes(t, map[string]string{"acme/b": spec, "acme/a": spec}).Routes).Host("a.test")
	entry := host.Match("GET", "/a", http.Header{"X-A": {""}, "X-B": {""}})
	require.Equal(t, "acme/a/one", entry.Rule.Targets[0].Pool)
	unmet := func(method, path string) string { return entry.Unmet(method, path, nil, new(routing.Effort)) }
	require.Equal(t, []string{"path", "method", "X-A"}, []string{unmet("PUT", "/b"), unmet("PUT", "/a"), unmet("GET", "/a")})
	require.Nil(t, host.Match("GET", "/a", nil))
}

func TestAHostHasTheFirstOfItsCertificatesThatExists(t *testing.T) {
	c := configOfRoutes(t, map[string]string{
		"acme/a": "{hosts: [a.test], backends: [{app: web}], tls: [{secretName: one}]}", "acme/b": "{hosts: [a.test], backends: [{app: web}], tls: [{secretName: two}]}",
	})
	host := routing.NewTable(c.Routes).Host("a.test")
	require.Empty(t, host.Certificate(c))
	for _, key := range []string{"acme/two", "acme/one"} {
		c.Certificates[key] = &routing.Certificate{}
		require.Equal(t, key, host.Certificate(c))
	}
}
