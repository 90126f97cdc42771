package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/schemas"
)

// showYAML prints objects as their manifests, which can be applied again, and other data as it is.
func showYAML[T any](c *cli, data T) error {
	manifests, declared := manifestsOf(data)
	if !declared {
		document, err := yamlOf(data)
		if err != nil {
			return err
		}
		return writeYAML(c.out, document)
	}
	if slices.ContainsFunc(manifests, hidesValues) {
		c.sayf("note: the values of variables are hidden from this token, so apply will refuse this output")
	}
	return writeManifests(c.out, manifests...)
}

// manifestsOf reports whether data is a list of objects that all have one.
func manifestsOf[T any](data T) (manifests []schemas.Manifest, declared bool) {
	switch objects := any(data).(type) {
	case []schemas.App:
		for _, app := range objects {
			manifests = append(manifests, app.Manifest)
		}
	case []schemas.MetricLabel:
		for _, metric := range objects {
			manifests = append(manifests, metric.Manifest)
		}
	case []schemas.Cluster:
		for _, cluster := range objects {
			if cluster.Manifest == nil {
				return nil, false
			}
			manifests = append(manifests, *cluster.Manifest)
		}
	case []schemas.Config:
		for _, config := range objects {
			if config.Manifest == nil {
				return nil, false
			}
			manifests = append(manifests, *config.Manifest)
		}
	default:
		return nil, false
	}
	return manifests, true
}

func hidesValues(m schemas.Manifest) bool {
	return m.Kind == schemas.KindApp && bytes.Contains(m.Spec, []byte(`":"`+schemas.Hidden+`"`))
}

// yamlOf has the fields of data's JSON, in their order.
func yamlOf[T any](data T) (*yaml.Node, error) {
	encoded, err := json.Marshal(data)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	return nextNode(decoder), nil
}

func nextNode(valid *json.Decoder) *yaml.Node {
	switch token, _ := valid.Token(); token := token.(type) {
	case json.Delim:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for valid.More() {
			node.Content = append(node.Content, nextNode(valid))
		}
		_, _ = valid.Token()
		return node
	case string:
		return textNode(token)
	default:
		text, _ := json.Marshal(token)
		return &yaml.Node{Kind: yaml.ScalarNode, Value: string(text)}
	}
}

// misread are the words that some reader takes for other than text, and that the encoder would leave bare.
var misread = []string{"y", "n", "yes", "no", "on", "off", "<<", "="}

func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	// The encoder's blocks lose their shape if they begin with space, or hold the rarer line breaks.
	if slices.Contains(misread, strings.ToLower(text)) || strings.Trim(text, "0123456789:") == "" ||
		strings.TrimLeft(text, " \t\n") != text || strings.ContainsAny(text, "\u0085\u2028\u2029") {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func writeYAML(w io.Writer, documents ...*yaml.Node) error {
	for i, document := range documents {
		if i > 0 {
			_, _ = io.WriteString(w, "---\n") // an error shows in the next write
		}
		encoder := yaml.NewEncoder(w)
		encoder.SetIndent(2)
		if err := encoder.Encode(document); err != nil {
			return err
		}
		if err := encoder.Close(); err != nil {
			return err
		}
	}
	return nil
}

// writeManifests prints documents that apply takes, without the defaults that it fills in for every app.
func writeManifests(w io.Writer, manifests ...schemas.Manifest) error {
	documents := make([]*yaml.Node, len(manifests))
	for i, m := range manifests {
		var err error
		if documents[i], err = yamlOf(m); err != nil {
			return err
		}
		if spec := valueOf(documents[i], "spec"); m.Kind == schemas.KindApp {
			dropDefault(spec, "whenDisconnected", string(schemas.DisconnectedReplace))
			dropDefault(spec, "terminationGracePeriodSeconds", "10")
			for _, port := range valueOf(spec, "ports").Content {
				dropDefault(port, "protocol", string(schemas.TCP))
			}
		}
	}
	return writeYAML(w, documents...)
}

// valueOf is an empty node for a key that is absent.
func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[1]
		}
	}
	return &yaml.Node{}
}

func dropDefault(mapping *yaml.Node, key, usual string) {
	if value := valueOf(mapping, key); value.Value == usual {
		at := slices.Index(mapping.Content, value)
		mapping.Content = slices.Delete(mapping.Content, at-1, at+1)
	}
}
