package routing_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

func TestAPathHasOneCleanForm(t *testing.T) {
	for path, want := range map[string]string{
		"": "/", "*": "*", "/": "/", "/a/b/": "/a/b/", "//a///b": "/a/b", "/a/./b/.": "/a/b/", "/a/b/..": "/a/", "/../../a": "/a", "/a/..b/.c": "/a/..b/.c",
		"/a/%2e%2E/b": "/b", "/%41%7e": "/A~", "/a%2fb": "/a%2Fb", "/%252e": "/%252e", "/é |\\": "/%C3%A9%20%7C%5C", "/a;b=c,d:@": "/a;b=c,d:@",
		"/100%": "/100%25", "/%2%65%2%65/a": "/%252e%252e/a",
	} {
		require.Equal(t, want, routing.CleanPath(path), path)
	}
}

func TestACleanPathStaysAsItIsAndHidesNoDotSegment(t *testing.T) {
	parts := rapid.SampledFrom([]string{"/", "/", ".", "..", "a", "%", "%2", "%2e", "%2E", "%2f", "%65", "%25", "2", "e", " ", "\r", "é", "?", "#"})
	rapid.Check(t, func(t *rapid.T) {
		clean := routing.CleanPath("/" + strings.Join(rapid.SliceOf(parts).Draw(t, "parts"), ""))
		require.Equal(t, clean, routing.CleanPath(clean))
		require.NotContains(t, clean, "//")
		parsed, err := url.ParseRequestURI(clean)
		require.NoError(t, err)
		require.Equal(t, clean, parsed.EscapedPath())
		for segment := range strings.SplitSeq(clean, "/") {
			plain, _ := url.PathUnescape(segment)
			require.NotContains(t, []string{".", ".."}, plain)
		}
	})
}
