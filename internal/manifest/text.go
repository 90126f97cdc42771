package manifest

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/skerry-edge/skerry/internal/core/yamltext"
)

// DecodeText returns UTF-8 with plain line ends, from a file that was saved in UTF-8 or UTF-16.
func DecodeText(name string, data []byte) ([]byte, error) {
	// With no byte order mark, UTF-16 shows in the zero half of its first character.
	var unmarked transform.Transformer = transform.Nop
	if len(data) >= 2 && len(data)%2 == 0 && (data[0] == 0) != (data[1] == 0) {
		unmarked = unicode.UTF16(data[0] != 0, unicode.IgnoreBOM).NewDecoder()
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(unmarked), data)
	if err != nil {
		return nil, fmt.Errorf("%s:1: this is not text; save the file as UTF-8", name)
	}
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	// Files that were joined end to end each bring their own mark.
	data = bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n"))
	for at := 0; at < len(data); {
		r, size := utf8.DecodeRune(data[at:])
		if r == utf8.RuneError && size == 1 || r < ' ' && r != '\n' && r != '\t' {
			return nil, fmt.Errorf("%s:%d: the byte %#02x is not text; save the file as UTF-8, without control characters", name, yamltext.LineAt(data, at), data[at])
		}
		at += size
	}
	return data, nil
}
