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

// ErrNone says that there are no settings at all.
var ErrNone = errors.New("no centre is set up; start one with skerry dev, run skerry login URL, or set $SKERRY_CONFIG to a centre's " + FileName)

// Locate returns $SKERRY_CONFIG, else the path of the user's settings, else of those of a dev
// or server on its default data folder, else of those of the packaged server.
func Locate() (string, error) {
	if path := os.Getenv("SKERRY_CONFIG"); path != "" {
		if !Exists(path) {
			return "", fmt.Errorf("$SKERRY_CONFIG names %s, which does not exist; a centre writes %s into its --data-dir", path, FileName)
		}
		return path, nil
	}
	for _, path := range []string{UserPath(), filepath.Join(DataDir("dev"), FileName), filepath.Join(DataDir("server"), FileName)} {
		if Exists(path) {
			return path, nil
		}
	}
	path := filepath.Join(PackagedServer.DataDir, FileName)
	switch _, err := os.Stat(path); {
	case errors.Is(err, fs.ErrPermission):
		return "", fmt.Errorf("%w; the one on this machine takes root, who can make you a token with skerry token create", ErrNone)
	case err != nil:
		return "", ErrNone
	}
	return path, nil
}

// Exists reports whether there is something at a path, or may be.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Find opens the settings that Locate finds.
func Find() (client.Config, error) {
	path, err := Locate()
	if err != nil {
		return client.Config{}, err
	}
	return Open(path)
}

// Open is Read, with $SKERRY_TOKEN in place of the token if that is set.
func Open(path string) (client.Config, error) {
	config, err := Read(path)
	config.Token = cmp.Or(os.Getenv("SKERRY_TOKEN"), config.Token)
	if token, err := identity.ParseToken(config.Token); err == nil {
		config.Pin = cmp.Or(config.Pin, token.Pin)
	}
	return config, err
}
