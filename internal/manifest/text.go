package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText returns UTF-8 with plain line ends, from UTF-8 or from UTF-16 with a byte order mark.
func decodeText(name string, data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s:1: this is not text; save the file as UTF-8", name)
	}
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	// Files that were joined end to end each bring their own mark.
	data = bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n"))
	for at := 0; at < len(data); {
		r, size := utf8.DecodeRune(data[at:])
		if r == utf8.RuneError && size == 1 || unicode.IsControl(r) && r != '\n' && r != '\t' {
			return nil, fmt.Errorf("%s:%d: the byte %#02x is not text; save the file as UTF-8, without control characters", name, lineAt(data, at), data[at])
		}
		at += size
	}
	return data, nil
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:max(offset, 0)], []byte("\n"))
}

var jsonEscapePattern = regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD]...|\\.`)

// jsonAsYAML rewrites the two escapes of JSON that YAML lacks, and leaves any other text alone.
func jsonAsYAML(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	// In valid JSON a tab can only be space between values.
	data = bytes.ReplaceAll(data, []byte("\t"), []byte(" "))
	return jsonEscapePattern.ReplaceAllFunc(data, func(escape []byte) []byte {
		var text string
		if (len(escape) > 2 || escape[1] == '/') && json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &text) == nil {
			return []byte(text)
		}
		return escape
	})
}
