package agent

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"text/template"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Namespace is where an agent runs, and keeps its own objects.
const Namespace = "skerry-system"

//go:embed manifest.yaml.tmpl
var manifestText string

var manifestTemplate = template.Must(template.New("").Funcs(template.FuncMap{"quote": func(text string) (string, error) {
	quoted, err := json.Marshal(text)
	return string(quoted), err
}}).Parse(manifestText))

// Manifest describes the Kubernetes objects that run a cluster's agents.
type Manifest struct {
	// Cluster is a valid name. TokenID makes the Pods anew when Token is replaced.
	Cluster, Token, TokenID string
	Image                   string
	// Proxy is the URL of an HTTP proxy, or empty.
	Proxy      string
	Replicas   int
	TunnelOnly bool
}

// Namespace is that of its objects.
func (Manifest) Namespace() string { return Namespace }

// Write writes them as YAML.
func (m Manifest) Write(w io.Writer) error { return manifestTemplate.Execute(w, m) }

// List has them as one object, for JSON.
func (m Manifest) List() (metav1.List, error) {
	list := metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	var text bytes.Buffer
	err := m.Write(&text)
	for documents := yaml.NewYAMLToJSONDecoder(&text); err == nil; {
		var object runtime.RawExtension
		if err = documents.Decode(&object); object.Raw != nil {
			list.Items = append(list.Items, object)
		}
	}
	if errors.Is(err, io.EOF) {
		return list, nil
	}
	return list, err
}
