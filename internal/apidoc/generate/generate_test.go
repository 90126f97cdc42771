package generate

import (
	"bytes"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

const root = "../../.."

var update = flag.Bool("update", false, "write the documents of the folder spec")

func read(t *testing.T) (*Source, map[string][]byte) {
	t.Helper()
	source, err := Read(root)
	if err != nil {
		t.Fatal(err)
	}
	documents, err := source.Documents()
	if err != nil {
		t.Fatal(err)
	}
	return source, documents
}

func TestTheKeptDocumentsAreThoseOfTheTypes(t *testing.T) {
	_, documents := read(t)
	for name, text := range documents {
		path := filepath.Join(root, "spec", name)
		if *update {
			if err := os.WriteFile(path, text, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if kept, _ := os.ReadFile(path); !bytes.Equal(kept, text) {
			t.Errorf("spec/%s is stale; run make spec", name)
		}
	}
	kept, _ := filepath.Glob(filepath.Join(root, "spec", "schemas", "*"))
	for _, path := range kept {
		if documents["schemas/"+filepath.Base(path)] == nil {
			t.Errorf("%s is of no type; delete it", path)
		}
	}
}

func TestEveryTypeOfEventIsInTheDocumentsAndTheManual(t *testing.T) {
	source, documents := read(t)
	inSource := map[schemas.EventType]bool{}
	for _, value := range source.Constants["EventType"] {
		inSource[schemas.EventType(value)] = true
	}
	for _, kind := range kinds.All() {
		subject := schemas.EventType(strings.ToLower(kind.Name))
		inSource[subject+".applied"], inSource[subject+".deleted"] = true, true
	}
	for _, kind := range slices.Sorted(maps.Keys(inSource)) {
		if !slices.Contains(kinds.EventTypes(), kind) {
			t.Errorf("%s is not in internal/core/kinds/events.go", kind)
		}
		if source.Events[kind] == "" {
			t.Errorf("%s is not under Types in docs/events.md", kind)
		}
		for _, name := range []string{"asyncapi.json", "schemas/event.json"} {
			if !bytes.Contains(documents[name], []byte(`"`+schemas.CloudEventPrefix+kind+`"`)) {
				t.Errorf("%s is not in %s", kind, name)
			}
		}
	}
	for kind := range source.Events {
		if !inSource[kind] {
			t.Errorf("docs/events.md has %s, which is no type of event", kind)
		}
	}
}
