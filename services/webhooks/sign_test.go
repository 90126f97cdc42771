package webhooks

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAKeyThatWillNotDoIsRefusedAndNotQuoted(t *testing.T) {
	good := "whsec_" + strings.Repeat("hunter2x", 4)
	for text, want := range map[string]string{
		"": "no entry named key", good[6:]: "is not whsec_", good[:30]: "24 to 64 bytes", good + "!": "base64",
		"whsec_" + strings.Repeat("hunter2x", 11): "24 to 64 bytes", strings.Repeat(good+" ", 5): "keep up to 4",
	} {
		_, err := parseKeys(text)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
	all, err := parseKeys(good + "\r\n" + good + "AA==\n")
	require.NoError(t, err)
	require.Len(t, all, 2)
}

func TestRetriesDoubleUpToABound(t *testing.T) {
	for failures, most := range map[int]float64{1: 1, 2: 2, 5: 16, 9: 256, 10: 300, 1000: 300} {
		require.InDelta(t, most*7/8, retryWait(failures).Seconds(), most/8)
	}
}
