package compose

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"

	"github.com/skerry-edge/skerry/internal/core/yamltext"
	"github.com/skerry-edge/skerry/internal/manifest"
)

// scope is what a file's relative paths and variables mean.
type scope struct {
	dir string
	env types.Mapping
}

func (s *scope) path(name string) string {
	if rest, found := strings.CutPrefix(name+"/", "~/"); found {
		return filepath.Join(s.env["HOME"], rest)
	}
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.dir, name)
}

// newScope adds to env, which outranks them, the variables in some files or else in the folder's .env.
func (p *project) newScope(dir string, env types.Mapping, files []string) *scope {
	if usual := firstIn(dir, []string{".env"}); len(files) == 0 && usual != "" {
		files = []string{usual}
	}
	read := types.Mapping{}
	for _, name := range files {
		if err := p.readVariables(name, "", env, read); err != nil {
			p.failf(nil, "%v", err)
		}
	}
	return &scope{dir, env.Clone().Merge(read)}
}

var linePattern = regexp.MustCompile(`line (\d+): (?:unterminated quoted value (.*)|(unexpected character "[^ ]*"|key cannot contain a space))`)

// readVariables adds those of a file to into. Their values may use known.
func (p *project) readVariables(name, format string, known, into types.Mapping) error {
	f, err := readFile(name, strings.NewReader(""))
	if err != nil {
		return err
	}
	text, err := manifest.DecodeText(name, f.data)
	if err != nil {
		return err
	}
	if format == "raw" {
		for line := range strings.Lines(string(text)) {
			if key, value, found := strings.Cut(strings.TrimLeft(strings.TrimSuffix(line, "\n"), " \t"), "="); found && !strings.HasPrefix(key, "#") {
				into[key] = value
			}
		}
		return nil
	}
	for _, variable := range unsetDuring(func() {
		err = dotenv.ParseWithFormat(bytes.NewReader(append(text, '\n')), name, into, known.Resolve, format)
	}) {
		use := regexp.MustCompile(`\$\{?` + variable).FindIndex(text)
		p.warnUnset(&node{file: name, line: yamltext.LineAt(text, append(use, 0)[0])}, variable)
	}
	if err == nil {
		return nil
	}
	// The parser quotes the line, which may hold a password.
	if match := linePattern.FindStringSubmatch(err.Error()); match != nil && match[2] != "" {
		return fmt.Errorf("%s:%d: a quote is not closed; close it", name, yamltext.LineAt(text, bytes.LastIndex(text, []byte(match[2]))))
	} else if match != nil {
		return fmt.Errorf("%s:%s: %s; write NAME=value", name, match[1], match[3])
	}
	if _, invalid := errors.AsType[*template.InvalidTemplateError](err); invalid {
		return fmt.Errorf("%s: a value has a ${ that names no variable; put that value in single quotes", name)
	}
	return err
}

func (p *project) warnUnset(at *node, variable string) {
	p.warnf(at, "the variable %s is not set, and counts as empty; set it in the environment or in .env, or write $$ for a plain $", variable)
}

// interpolate replaces the variables in a tree.
func (p *project) interpolate(tree *node) {
	tree.walk(func(n *node) {
		if !strings.Contains(n.text, "$") {
			return
		}
		var err error
		for _, variable := range unsetDuring(func() { n.text, err = template.Substitute(n.text, n.scope.env.Resolve) }) {
			p.warnUnset(n, variable)
		}
		if _, required := errors.AsType[*template.MissingRequiredError](err); required {
			p.failf(n, "%v; set it in the environment or in .env", err)
		} else if err != nil {
			p.failf(n, "has a ${ that names no variable; write ${NAME}, or $$ for a plain $")
		}
	})
}

// environment is a service's own variables, over those of its env_file.
func (s *service) environment() types.Mapping {
	env, own := types.Mapping{}, types.Mapping{}
	for name, value := range take(&s.Environment) {
		at := s.at("environment", name)
		if value != nil {
			own[name] = *value
		} else if passed, set := at.scope.env[name]; set {
			own[name] = passed
		} else {
			s.warnf(at, "the variable %s has no value, and is left out; give it one here, in the environment or in .env", name)
		}
	}
	for _, f := range take(&s.EnvFiles) {
		at := s.at("env_file", f.Path)
		if _, err := os.Stat(f.Path); errors.Is(err, fs.ErrNotExist) {
			if f.Required {
				s.failf(at, "%s does not exist; create it, or add required: false", f.Path)
			}
		} else if err := s.readVariables(f.Path, f.Format, at.scope.env.Clone().Merge(own), env); err != nil {
			s.failf(at, "%v", err)
		}
	}
	maps.Copy(env, own)
	return env
}

var (
	listening    sync.Mutex
	unsetPattern = regexp.MustCompile(`The \W+(\w+)\W+ variable is not set`)
)

// unsetDuring silences compose-go, which has only its log to tell of variables that are not set, and returns those.
func unsetDuring(work func()) (variables []string) {
	listening.Lock()
	defer listening.Unlock()
	var log bytes.Buffer
	defer logrus.SetOutput(logrus.StandardLogger().Out)
	logrus.SetOutput(&log)
	work()
	for _, match := range unsetPattern.FindAllStringSubmatch(log.String(), -1) {
		variables = append(variables, match[1])
	}
	return variables
}

var expandedPattern = regexp.MustCompile(`\$+\([^)]*\)`)

// literal keeps a node from reading $(NAME) in a command as a variable, which Docker does not.
func literal(words []string) []string {
	escaped := make([]string, len(words))
	for i, word := range words {
		escaped[i] = expandedPattern.ReplaceAllStringFunc(word, func(match string) string {
			return match[:strings.IndexByte(match, '(')] + match
		})
	}
	return escaped
}

func number(text string) (*int, bool) {
	n, err := strconv.Atoi(text)
	return &n, err == nil
}
