package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/skerry-edge/skerry/internal/core/logins"
	"github.com/skerry-edge/skerry/schemas"
)

// valueSources are the flags that give a Secret or ConfigMap its values. No error quotes one.
type valueSources struct {
	cli                       *cli
	literals, files, envFiles []string
	registry, username        string
	passwordStdin             bool

	values    map[string][]byte
	stdinRead bool
}

func (c *cli) valueFlags(command *cobra.Command) *valueSources {
	from, flags := &valueSources{cli: c, values: map[string][]byte{}}, command.Flags()
	flags.StringArrayVar(&from.literals, "from-literal", nil, "KEY=VALUE")
	flags.StringArrayVar(&from.files, "from-file", nil, "[KEY=]FILE, a folder of files, or KEY=- for standard input")
	flags.StringArrayVar(&from.envFiles, "from-env-file", nil, "a file with KEY=VALUE on each line")
	return from
}

func (s *valueSources) read() (map[string][]byte, error) {
	login := s.registry != "" || s.username != "" || s.passwordStdin
	if !login && len(s.literals)+len(s.files)+len(s.envFiles) == 0 {
		return nil, errors.New("there are no values; give --from-literal KEY=VALUE, --from-file FILE or --from-env-file FILE")
	}
	for _, source := range []struct {
		flag string
		args []string
		read func(string) error
	}{{"--from-literal", s.literals, s.literal}, {"--from-file", s.files, s.file}, {"--from-env-file", s.envFiles, s.envFile}} {
		for _, arg := range source.args {
			if err := source.read(arg); err != nil {
				return nil, fmt.Errorf("%s: %w", source.flag, err)
			}
		}
	}
	if login {
		return s.values, s.login()
	}
	return s.values, nil
}

func (s *valueSources) add(key string, value []byte) error {
	if _, twice := s.values[key]; twice {
		return fmt.Errorf("the key %.80q is given twice; keep one", key)
	}
	s.values[key] = value
	return nil
}

func (s *valueSources) literal(arg string) error {
	key, value, paired := strings.Cut(arg, "=")
	if !paired {
		return errors.New("it has no '='; write KEY=VALUE")
	}
	return s.add(key, []byte(value))
}

func (s *valueSources) file(arg string) error {
	key, path, named := strings.Cut(arg, "=")
	if !named {
		key, path = filepath.Base(arg), arg
	}
	if arg == "-" {
		return errors.New("standard input has no name; write KEY=-")
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		data, err := s.contents(path)
		return cmp.Or(err, s.add(key, data))
	}
	if named {
		return fmt.Errorf("%s is a folder, whose files keep their names; leave out %s=", path, key)
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		file := filepath.Join(path, entry.Name())
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
			s.cli.sayf("warning: %s is not a file, and is left out", file)
		} else if data, err := s.contents(file); err != nil {
			return err
		} else if err := s.add(entry.Name(), data); err != nil {
			return err
		}
	}
	return err
}

// contents reads a file or, for -, standard input.
func (s *valueSources) contents(path string) (_ []byte, err error) {
	file := os.Stdin
	if path == "-" && s.stdinRead {
		return nil, errors.New("standard input is asked for twice; use a file for one")
	} else if path == "-" {
		s.stdinRead = true
	} else if file, err = os.Open(path); err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, schemas.MaxConfigBytes+1))
	if len(data) > schemas.MaxConfigBytes {
		return nil, fmt.Errorf("%s is over %d KiB; put large data in the image or a volume", file.Name(), schemas.MaxConfigBytes>>10)
	}
	return data, err
}

// text is contents without a byte-order mark, and in UTF-8 if that marks UTF-16.
func (s *valueSources) text(path string) ([]byte, error) {
	data, err := s.contents(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return data, err
}

var envLine = regexp.MustCompile(`(?s)^(?:export\s+)?([-._a-zA-Z0-9]+)=(.*)$`)

// envFile takes all after the '=' for the value, as kubectl and docker run do.
func (s *valueSources) envFile(path string) error {
	text, err := s.text(path)
	for i, line := range bytes.Split(text, []byte("\n")) {
		if line = bytes.TrimLeft(bytes.TrimSuffix(line, []byte("\r")), " \t"); len(line) == 0 || line[0] == '#' {
			continue
		}
		pair := envLine.FindSubmatch(line)
		if pair == nil {
			return fmt.Errorf("%s:%d: this is not KEY=VALUE; correct it, or give a value of several lines with --from-file", path, i+1)
		}
		if bytes.IndexAny(pair[2], `"'`) == 0 {
			s.cli.sayf("warning: %s:%d: the quotes are kept as part of the value of %s", path, i+1, pair[1])
		}
		if err := s.add(string(pair[1]), pair[2]); err != nil {
			return fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
	}
	return err
}

func (s *valueSources) login() error {
	if s.registry == "" || s.username == "" || !s.passwordStdin {
		return errors.New("a registry's secret takes all of --registry HOST, --username USER and --password-stdin")
	}
	password, err := s.text("-")
	if password = bytes.TrimRight(password, "\r\n"); err != nil || len(password) == 0 {
		return cmp.Or(err, errors.New("--password-stdin: standard input is empty; pipe the password in"))
	}
	if err := logins.CheckRegistry(s.registry); err != nil {
		return fmt.Errorf("--registry: %w", err)
	}
	return s.add(schemas.KeyRegistry, logins.Encode(s.registry, s.username, string(password)))
}
