// Package settings finds, reads and writes the file that tells the command line where its centre is.
package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/identity"
)

// FileName is that of the settings in a data or configuration folder.
const FileName = "config.yaml"

const (
	formatVersion = 1
	maxFileBytes  = 64 << 10
)

type file struct {
	Version       int `yaml:"version"`
	client.Config `yaml:",inline"`
}

// Read reads a settings file.
func Read(path string) (client.Config, error) {
	source, err := os.Open(path)
	if err != nil {
		return client.Config{}, err
	}
	defer func() { _ = source.Close() }()
	data, err := io.ReadAll(io.LimitReader(source, maxFileBytes))
	if err != nil {
		return client.Config{}, err
	}
	var stored file
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	switch err := decoder.Decode(&stored); {
	case stored.Version > formatVersion:
		return client.Config{}, fmt.Errorf("%s has format %d: %w", path, stored.Version, atomicfile.ErrNewer)
	case err != nil && !errors.Is(err, io.EOF):
		return client.Config{}, fmt.Errorf("%s: %w; correct it, or write it afresh with skerry login", path, err)
	case stored.Server == "":
		return client.Config{}, fmt.Errorf("%s: server is missing; write the file afresh with skerry login", path)
	}
	return stored.Config, nil
}

// Write replaces a settings file, which only its owner may read.
func Write(path string, config client.Config) error {
	data, _ := yaml.Marshal(file{Version: formatVersion, Config: config}) // strings always encode
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, data)
}

// UserPath is where skerry login writes.
func UserPath() string {
	dir, _ := os.UserConfigDir() // without a home, the current folder has to do
	return cmp.Or(os.Getenv("SKERRY_CONFIG"), filepath.Join(dir, "skerry", FileName))
}

// DataDir is the default data folder of "dev", "server" or "agent".
func DataDir(program string) string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "skerry", program)
}

// Find reads $SKERRY_CONFIG, else the user's settings, else those of a dev or
// server on its default data folder. $SKERRY_TOKEN overrides the token.
func Find() (client.Config, error) {
	paths := []string{UserPath(), filepath.Join(DataDir("dev"), FileName), filepath.Join(DataDir("server"), FileName)}
	for _, path := range paths {
		config, err := Read(path)
		if !errors.Is(err, fs.ErrNotExist) {
			config.Token = cmp.Or(os.Getenv("SKERRY_TOKEN"), config.Token)
			if token, err := identity.ParseToken(config.Token); err == nil {
				config.Pin = cmp.Or(config.Pin, token.Pin)
			}
			return config, err
		}
		if os.Getenv("SKERRY_CONFIG") != "" {
			return config, fmt.Errorf("$SKERRY_CONFIG names %s, which does not exist; a centre writes %s into its --data-dir", path, FileName)
		}
	}
	return client.Config{}, errors.New("no centre is set up; start one with skerry dev, run skerry login URL, or set $SKERRY_CONFIG to a centre's " + FileName)
}
