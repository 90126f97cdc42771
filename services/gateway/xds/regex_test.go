package xds

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The sizes are those that RE2::ProgramSize gives for the rewritten text.
func TestTheSizeOfARegexIsNeverUnderestimated(t *testing.T) {
	for text, size := range map[string]int{
		`.*`: 12, `/api/.*`: 17, `/[^/]+/[^/]+`: 24, `\pL+`: 1198, `/\pL{90}`: 107375, `.{20}`: 164, `(a?){90}`: 184, `(.?){60}`: 544, `/u/[0-9a-f]{32}`: 71,
	} {
		require.GreaterOrEqual(t, newRegex(text).size, size, text)
	}
	require.LessOrEqual(t, newRegex(methodsRegex(idempotent)).size, usualRegexSize, "every Route has this one")
}
