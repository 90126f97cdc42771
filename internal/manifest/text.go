package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText returns UTF-8 with plain line ends, from UTF-8 or from UTF-16 with a byte order mark.
func decodeText(name string, data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s:1: this is not text; save the file as UTF-8", name)
	}
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	// Files that were joined end to end each bring their own mark.
	data = bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n"))
	for at := 0; at < len(data); {
		r, size := utf8.DecodeRune(data[at:])
		if r == utf8.RuneError && size == 1 || r < ' ' && r != '\n' && r != '\t' {
			return nil, fmt.Errorf("%s:%d: the byte %#02x is not text; save the file as UTF-8, without control characters", name, lineAt(data, at), data[at])
		}
		at += size
	}
	return data, nil
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:max(offset, 0)], []byte("\n"))
}

// notYAMLPattern finds every escape, and the characters that JSON may hold bare and YAML may not.
var notYAMLPattern = regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD]...|\\.|[\t\x7f-\x{9f}\x{2028}\x{2029}\x{feff}\x{fffe}\x{ffff}]`)

// jsonAsYAML rewrites what of JSON is not YAML, and leaves any other text alone.
func jsonAsYAML(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	return notYAMLPattern.ReplaceAllFunc(data, func(found []byte) []byte {
		var text string
		switch r, _ := utf8.DecodeRune(found); {
		case r == '\t':
			return []byte(" ") // in valid JSON it can only be space between values
		case r != '\\':
			return fmt.Appendf(nil, `\u%04x`, r)
		case (len(found) > 2 || found[1] == '/') && json.Unmarshal(fmt.Appendf(nil, `"%s"`, found), &text) == nil:
			return []byte(text)
		}
		return found
	})
}
