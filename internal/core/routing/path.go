package routing

import (
	"path"
	"strconv"
	"strings"
)

// CleanPath is the form of an escaped path that is matched and passed on, so that a rule and a task see the same one.
// It has no dot segments or doubled slashes. It escapes no letter, digit or one of -._~, and all that a path may not hold, in capitals.
func CleanPath(escaped string) string {
	if !strings.HasPrefix(escaped, "/") {
		if escaped == "" {
			return "/"
		}
		return escaped
	}
	escaped = respell(escaped)
	if !strings.Contains(escaped, "//") && !strings.Contains(escaped, "/.") {
		return escaped
	}
	clean := path.Clean(escaped)
	if clean != "/" && (strings.HasSuffix(escaped, "/") || strings.HasSuffix(escaped, "/.") || strings.HasSuffix(escaped, "/..")) {
		clean += "/"
	}
	return clean
}

func unreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '.' || c == '_' || c == '~'
}

func inPath(c byte) bool { return unreserved(c) || strings.IndexByte("/!$&'()*+,;=:@", c) >= 0 }

// respell gives each byte its one spelling. A % that begins no escape is escaped itself, or it could begin one with what follows it.
func respell(escaped string) string {
	i := 0
	for i < len(escaped) && inPath(escaped[i]) {
		i++
	}
	if i == len(escaped) {
		return escaped
	}
	const hex = "0123456789ABCDEF"
	b := append(make([]byte, 0, len(escaped)), escaped[:i]...)
	for ; i < len(escaped); i++ {
		c, bare := escaped[i], inPath(escaped[i])
		if c == '%' && i+2 < len(escaped) {
			if n, err := strconv.ParseUint(escaped[i+1:i+3], 16, 8); err == nil {
				c, bare, i = byte(n), unreserved(byte(n)), i+2
			}
		}
		if bare {
			b = append(b, c)
		} else {
			b = append(b, '%', hex[c>>4], hex[c&0xf])
		}
	}
	return string(b)
}
