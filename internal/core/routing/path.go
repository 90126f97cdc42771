package routing

import (
	"path"
	"strconv"
	"strings"
)

// CleanPath is the form of an escaped path that is matched and passed on, so that a rule and a task see the same one.
// It has no dot segments or doubled slashes, and escapes no letter, digit or other character that needs none.
func CleanPath(escaped string) string {
	if !strings.HasPrefix(escaped, "/") {
		if escaped == "" {
			return "/"
		}
		return escaped
	}
	if strings.Contains(escaped, "%") {
		escaped = unescapePlain(escaped)
	}
	if !strings.Contains(escaped, "//") && !strings.Contains(escaped, "/.") {
		return escaped
	}
	clean := path.Clean(escaped)
	if clean != "/" && (strings.HasSuffix(escaped, "/") || strings.HasSuffix(escaped, "/.") || strings.HasSuffix(escaped, "/..")) {
		clean += "/"
	}
	return clean
}

func unescapePlain(escaped string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~"
	var b strings.Builder
	for i := 0; i < len(escaped); i++ {
		c := escaped[i]
		if c == '%' && i+2 < len(escaped) {
			if n, err := strconv.ParseUint(escaped[i+1:i+3], 16, 8); err == nil && strings.IndexByte(plain, byte(n)) >= 0 {
				c, i = byte(n), i+2
			}
		}
		b.WriteByte(c)
	}
	return b.String()
}
