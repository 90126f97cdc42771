package report

import (
	"fmt"
	"strings"
	"unicode"
)

// MaxLoadPercent bounds an offer's load average.
const MaxLoadPercent = 100_000

const (
	maxPort  = 65535
	maxInt32 = 1<<31 - 1
	// maxAmount can be multiplied by 100 without overflow.
	maxAmount = 1 << 56
	// maxUseBits can be summed over a fleet without overflow.
	maxUseBits  = 1 << 44
	maxRevision = 1 << 53
)

// checker keeps the first thing that is wrong with a report.
type checker struct{ err error }

func (c *checker) fail(field string, err error) {
	if c.err == nil && err != nil {
		c.err = fmt.Errorf("%s: %w", field, err)
	}
}

func (c *checker) require(ok bool, field, problem string) {
	if c.err == nil && !ok {
		c.err = fmt.Errorf("%s %s", field, problem)
	}
}

func (c *checker) within(field string, n, low, high int64) {
	if c.err == nil && (n < low || n > high) {
		c.err = fmt.Errorf("%s is %d, outside %d to %d", field, n, low, high)
	}
}

func (c *checker) count(field string, n, limit int) {
	if c.err == nil && n > limit {
		c.err = fmt.Errorf("%w: %s has %d entries, and the limit is %d", ErrOversized, field, n, limit)
	}
}

// text refuses control characters, which Postgres cannot store and terminals obey.
func (c *checker) text(field, s string, limit int) {
	if c.err == nil && len(s) > limit {
		c.err = fmt.Errorf("%w: %s has %d bytes, and the limit is %d", ErrOversized, field, len(s), limit)
	}
	c.require(!strings.ContainsFunc(s, unicode.IsControl), field, "holds a control character")
}
