// Package units writes amounts as people do, and reads a bandwidth.
package units

import (
	"fmt"
	"strconv"
	"strings"
)

// CPU writes thousandths of a core as 2 or 500m.
func CPU(millis int64) string {
	if millis%1000 == 0 {
		return strconv.FormatInt(millis/1000, 10)
	}
	return strconv.FormatInt(millis, 10) + "m"
}

// Bytes writes a size as 256Mi or 1.5Gi.
func Bytes(n int64) string { return scaled(n, 1024, []string{"", "Ki", "Mi", "Gi", "Ti", "Pi"}) }

var decimal = []string{"", "k", "M", "G", "T"}

// Bits writes bits a second as 100M or 2.5G.
func Bits(n int64) string { return scaled(n, 1000, decimal) }

func scaled(n int64, step float64, suffixes []string) string {
	value, i := float64(n), 0
	for ; value >= step && i < len(suffixes)-1; i++ {
		value /= step
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + suffixes[i]
}

// ParseBits reads what Bits writes.
func ParseBits(s string) (int64, error) {
	number, factor := s, 1.0
	for i, scale := 1, 1000.0; i < len(decimal); i, scale = i+1, scale*1000 {
		if rest, ok := strings.CutSuffix(s, decimal[i]); ok {
			number, factor = rest, scale
		}
	}
	value, err := strconv.ParseFloat(number, 64)
	if bits := value * factor; err == nil && bits >= 1 && bits <= 1e15 {
		return int64(bits), nil
	}
	return 0, fmt.Errorf("%q is not a bandwidth; write bits a second, such as 100M or 2.5G", s)
}

// Count writes a number with its noun: 1 node, 2 nodes.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}
