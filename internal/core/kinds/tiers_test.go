package kinds_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func TestMistakesInTiersNameTheirField(t *testing.T) {
	for spec, want := range map[string]string{
		"perSite: 1, tiers: [{sites: [a]}]":                    "spec.tiers: cannot be set together with perSite",
		"everyNode: true, tiers: [{sites: [a]}]":               "spec.tiers: cannot be set together with everyNode",
		"tiers: [{sites: [a]}, {maxReplicas: 2}]":              "spec.tiers[1]: has no sites",
		"tiers: [{sites: [a]}, {sites: [b, a]}]":               `spec.tiers[1].sites[1]: "a" is already in spec.tiers[0]`,
		"tiers: [{sites: [A_]}]":                               "spec.tiers[0].sites[0]: ",
		"tiers: [{siteSelector: {'a b': c}}]":                  "spec.tiers[0].siteSelector",
		"tiers: [{sites: [a], maxReplicas: -1}]":               "spec.tiers[0].maxReplicas: ",
		"tiers: [" + strings.Repeat("{sites: [a]},", 17) + "]": "at most 16",
	} {
		_, err := kinds.Admit(written(t, schemas.KindApp, "web", "image: x, "+spec))
		require.ErrorContains(t, err, want, spec)
	}
}

func TestTiersOfEqualMeaningHaveEqualBytes(t *testing.T) {
	require.Equal(t, web(t, ""), web(t, "tiers: []"))
	require.Equal(t, web(t, "tiers: [{sites: [a, b]}]"), web(t, "tiers: [{sites: [b, a, b], siteSelector: {}}]"))
	require.NotEqual(t, web(t, "tiers: [{sites: [a]}]"), web(t, "tiers: [{sites: [a], maxReplicas: 0}]"))
}
