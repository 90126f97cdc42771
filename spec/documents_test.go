package spec_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/spec"
)

func decode(t *testing.T, data []byte) any {
	t.Helper()
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	require.NoError(t, err, "%.200s", data)
	return value
}

// tighten has a document's schemas refuse the fields and types of event that they do not name.
func tighten(value any) any {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			tighten(item)
		}
	case map[string]any:
		for key, item := range value {
			if named, _ := item.(map[string]any); key == "$defs" || key == "schemas" {
				for _, schema := range named {
					if schema := schema.(map[string]any); schema["additionalProperties"] == nil {
						schema["additionalProperties"] = false
					}
				}
			}
			tighten(item)
		}
		if value["$schema"] != nil && value["type"] == "object" {
			value["additionalProperties"] = false
		}
		if value["pattern"] == `^skerry\.` {
			value["not"] = true
		}
	}
	return value
}

// checker compiles the schemas within some documents, by a validator that had no part in making them.
type checker struct {
	t        *testing.T
	compiler *jsonschema.Compiler
}

const base = "https://centre.invalid/"

func newChecker(t *testing.T) checker {
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	compiler.AssertContent()
	return checker{t, compiler}
}

func (c checker) add(path string, document any) {
	require.NoError(c.t, c.compiler.AddResource(base+path, document))
}

// addServed adds a document strictly, and returns it as it is served.
func (c checker) addServed(centre *servertest.Centre, path string) []byte {
	status, body := centre.Plain(http.MethodGet, "/"+path, "", "")
	require.Equal(c.t, http.StatusOK, status, path)
	c.add(path, tighten(decode(c.t, []byte(body))))
	return []byte(body)
}

// check takes no bytes for null.
func (c checker) check(location string, data []byte) error {
	schema, err := c.compiler.Compile(base + location)
	require.NoError(c.t, err)
	if len(data) == 0 {
		return schema.Validate(nil)
	}
	return schema.Validate(decode(c.t, data))
}

func kept(t *testing.T, path string) []byte {
	data, err := spec.Files.ReadFile(path)
	require.NoError(t, err)
	return data
}

func TestSchemasAllowWhatComesLaterAndRefuseWhatIsWrong(t *testing.T) {
	t.Parallel()
	c := newChecker(t)
	paths, _ := fs.Glob(spec.Files, "schemas/*")
	for _, path := range paths {
		c.add(path, decode(t, kept(t, path)))
		require.Error(t, c.check(path, []byte("7")), path)
	}
	c.add("strict.json", tighten(decode(t, kept(t, "schemas/event.json"))))
	const event = `{"specversion": "1.0", "id": "4-0", "source": "urn:skerry:f:l", "type": "skerry.app.applied", "time": "2030-01-31T14:00:00Z",
		"datacontenttype": "application/json", "data": {"actor": "a", "revision": 1}}`
	require.NoError(t, c.check("strict.json", []byte(event)))
	for old, later := range map[string]string{"app.applied": "thing.happened", `"revision"`: `"later"`, `"id"`: `"later": 1, "id"`} {
		changed := []byte(strings.Replace(event, old, later, 1))
		require.NoError(t, c.check("schemas/event.json", changed))
		require.Error(t, c.check("strict.json", changed), later)
	}
	for old, wrong := range map[string]string{`"4-0"`: `"4"`, `: 1}`: `: "1"}`, `"actor"`: `"who"`, "14:00:00Z": "", "skerry.app": "other.app"} {
		require.Error(t, c.check("schemas/event.json", []byte(strings.Replace(event, old, wrong, 1))), wrong)
	}
}

func TestTheAsyncAPIDocumentFitsTheOfficialSchema(t *testing.T) {
	t.Parallel()
	official, err := os.ReadFile("../node_modules/@asyncapi/specs/schemas/3.0.0-without-$id.json")
	if err != nil {
		need.Missing(t, "the packages that `make node_modules` installs")
	}
	c := checker{t, jsonschema.NewCompiler()}
	c.add("official.json", decode(t, official))
	document := kept(t, "asyncapi.json")
	require.NoError(t, c.check("official.json", document))
	require.Error(t, c.check("official.json", bytes.Replace(document, []byte(`"action": "send"`), []byte(`"action": "publish"`), 1)))
}

func TestTheExampleManifestsFitTheirSchema(t *testing.T) {
	t.Parallel()
	c, count := newChecker(t), 0
	c.add("manifest.json", tighten(decode(t, kept(t, "schemas/manifest.json"))))
	top, _ := filepath.Glob("../examples/*.yaml")
	inner, _ := filepath.Glob("../examples/*/*.yaml")
	for _, path := range append(top, inner...) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
			var document map[string]any
			if decoder.Decode(&document) != nil {
				break
			}
			if data, _ := json.Marshal(document); document["apiVersion"] == schemas.APIVersion {
				if count++; c.check("manifest.json", data) != nil {
					t.Errorf("%s: %v", path, c.check("manifest.json", data))
				}
			}
		}
	}
	require.Greater(t, count, 15)
	require.Error(t, c.check("manifest.json", []byte(`{"apiVersion": "skerry/v1", "kind": "App", "metadata": {"name": "a"}, "spec": {"replicas": "many"}}`)))
}
