package kinds

import (
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// Amount is the number of tasks that an admitted maxSurge or maxUnavailable comes to, of so many. It is 0 if v is not set.
func Amount(v schemas.IntOrString, of int, roundUp bool) int {
	digits, percent := strings.CutSuffix(string(v), "%")
	n, _ := strconv.Atoi(digits)
	switch {
	case !percent:
		return n
	case roundUp:
		return (n*of + 99) / 100
	}
	return n * of / 100
}
