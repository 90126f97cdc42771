package xds

import (
	"math"
	"regexp/syntax"
	"unicode"
	"unicode/utf8"
)

// Envoy rejects all of its routes for one regex whose program in RE2 is larger than its limit.
const (
	usualRegexSize = 100
	// raisedRegexSize is the limit that Bootstrap sets.
	raisedRegexSize = 20_000
)

// regex is one that RE2 reads as Go does, and more than the size of its program there.
type regex struct {
	text string
	size int
}

// newRegex writes it out afresh, without the names of groups and classes, of which Go knows more than RE2.
func newRegex(text string) regex {
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return regex{size: math.MaxInt32}
	}
	parsed = ungroup(parsed)
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return regex{size: math.MaxInt32}
	}
	r := regex{text: parsed.String(), size: 4}
	for i := range program.Inst {
		r.size += steps(&program.Inst[i])
	}
	return r
}

func ungroup(r *syntax.Regexp) *syntax.Regexp {
	if r.Op == syntax.OpCapture {
		return ungroup(r.Sub[0])
	}
	for i, sub := range r.Sub {
		r.Sub[i] = ungroup(sub)
	}
	return r
}

// steps bounds what one of Go's instructions comes to in RE2, which matches bytes where Go matches characters.
func steps(inst *syntax.Inst) int {
	switch {
	case inst.Op == syntax.InstAlt || inst.Op == syntax.InstAltMatch:
		return 2
	case len(inst.Rune) == 0:
		return 1
	case len(inst.Rune) == 1:
		r := inst.Rune[0]
		n := rangeSteps(r, r)
		for other := unicode.SimpleFold(r); syntax.Flags(inst.Arg)&syntax.FoldCase != 0 && other != r; other = unicode.SimpleFold(other) {
			n += rangeSteps(other, other)
		}
		return n
	}
	n := 1
	for i := 0; i < len(inst.Rune); i += 2 {
		n += rangeSteps(inst.Rune[i], inst.Rune[i+1])
	}
	return n
}

func rangeSteps(first, last rune) int {
	width := utf8.RuneLen(last)
	if width < 0 {
		width = 3 // a surrogate
	}
	switch {
	case first == last || width == 1:
		return width
	case first <= utf8.RuneSelf && last == unicode.MaxRune:
		return 9
	}
	return 2 * width * width
}
