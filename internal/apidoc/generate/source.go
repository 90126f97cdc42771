package generate

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// Source is what the repository says of the types, beyond what reflection can tell.
type Source struct {
	// comments is by TYPE and TYPE.FIELD.
	comments map[string]string
	// Constants has the values of each string type.
	Constants map[string][]string
	// Events has what docs/events.md says of each.
	Events map[schemas.EventType]string
}

// Read takes the repository's root.
func Read(root string) (*Source, error) {
	s := &Source{comments: map[string]string{}, Constants: map[string][]string{}, Events: map[schemas.EventType]string{}}
	paths, _ := filepath.Glob(filepath.Join(root, "schemas", "*.go")) // with none, the documents differ
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for _, declaration := range file.Decls {
			if group, ok := declaration.(*ast.GenDecl); ok {
				s.readGroup(group)
			}
		}
	}
	page, err := os.ReadFile(filepath.Join(root, "docs", "events.md"))
	if err != nil {
		return nil, err
	}
	return s, s.readEvents(string(page))
}

func oneLine(groups ...*ast.CommentGroup) string {
	var text string
	for _, group := range groups {
		text += " " + group.Text()
	}
	return strings.Join(strings.Fields(text), " ")
}

func (s *Source) readGroup(group *ast.GenDecl) {
	for _, spec := range group.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			s.comments[spec.Name.Name] = oneLine(group.Doc, spec.Doc)
			if fields, ok := spec.Type.(*ast.StructType); ok {
				for _, field := range fields.Fields.List {
					for _, name := range field.Names {
						s.comments[spec.Name.Name+"."+name.Name] = oneLine(field.Doc, field.Comment)
					}
				}
			}
		case *ast.ValueSpec:
			named, _ := spec.Type.(*ast.Ident)
			for _, value := range spec.Values {
				if literal, ok := value.(*ast.BasicLit); ok && named != nil && literal.Kind == token.STRING {
					text, _ := strconv.Unquote(literal.Value) // it was parsed
					s.Constants[named.Name] = append(s.Constants[named.Name], text)
				}
			}
		}
	}
}

var (
	code = regexp.MustCompile("`([^`]+)`")
	link = regexp.MustCompile(`\[([^]]+)\]\([^)]+\)`)
)

// readEvents reads the tables under the heading Types. In a row's first cell, a bare verb is of the subject before it.
func (s *Source) readEvents(page string) error {
	_, types, _ := strings.Cut(page, "\n## Types\n")
	types, _, _ = strings.Cut(types, "\n## ")
	for line := range strings.Lines(types) {
		cells := strings.Split(link.ReplaceAllString(line, "$1"), "|")
		if !strings.HasPrefix(line, "| `") {
			continue
		} else if len(cells) != 5 {
			return fmt.Errorf("docs/events.md: this row should have three cells: %s", line)
		}
		text := strings.TrimSpace(cells[2]) + "."
		if data := strings.TrimSpace(cells[3]); data != "" {
			text += " In data: " + data + "."
		}
		var subject string
		for _, match := range code.FindAllStringSubmatch(cells[1], -1) {
			verb := match[1]
			if own, rest, whole := strings.Cut(verb, "."); whole {
				subject, verb = own, rest
			}
			s.Events[schemas.EventType(subject+"."+verb)] = strings.ToUpper(text[:1]) + text[1:]
		}
	}
	return nil
}
