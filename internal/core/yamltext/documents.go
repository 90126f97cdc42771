package yamltext

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"go.yaml.in/yaml/v3"
)

var separator = []byte("\n---\n")

// Documents yields the root of each that is not empty, in YAML or in JSON values one after another. An error is the last.
func Documents(name string, data []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		source, joined := joinValues(data)
		sections := bytes.Split(source, separator)
		for i, section := range sections {
			sections[i] = FromJSON(section)
		}
		source = bytes.Join(sections, separator)
		for decoder := yaml.NewDecoder(bytes.NewReader(source)); ; {
			var document yaml.Node
			if err := decoder.Decode(&document); err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, SyntaxError(name, source, err))
				}
				return
			}
			roots := document.Content
			if joined {
				roots = roots[0].Content
			}
			for _, root := range roots {
				if root.ShortTag() != "!!null" && !yield(root, nil) {
					return
				}
			}
		}
	}
}

func isBracketed(data []byte) bool {
	data = bytes.TrimSpace(data)
	return len(data) > 0 && (data[0] == '{' || data[0] == '[')
}

// joinValues makes one array of several JSON values, with each on the line where it was.
func joinValues(data []byte) ([]byte, bool) {
	if !isBracketed(data) || json.Valid(data) {
		return data, false
	}
	joined, from := []byte{'['}, int64(0)
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; from = decoder.InputOffset() {
		if err := decoder.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
			joined[len(joined)-1] = ']'
			return joined, true
		} else if err != nil {
			return data, false
		}
		joined = append(append(joined, data[from:decoder.InputOffset()]...), ',')
	}
}
