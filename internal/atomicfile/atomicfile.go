// Package atomicfile keeps small private files that a crash leaves either old or new.
package atomicfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces a file, readable by its owner only, and returns once that is on disk.
// One that is already so is left alone, which takes no room on a full disk.
func Write(path string, data []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return Fill(path, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

// Fill is Write for what fill writes. If that fails, the file stays as it was.
func Fill(path string, fill func(*os.File) error) error {
	temporary := path + ".new"
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		if err = fill(file); err != nil {
			_, _ = file.Close(), os.Remove(temporary)
			return err
		}
		err = errors.Join(file.Sync(), file.Close())
	}
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	// Not every system can sync a folder, and the rename has happened either way.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}

// ErrNewer says that a file was written by a later release.
var ErrNewer = errors.New("a newer release wrote it; run that release or a later one")

type envelope[T any] struct {
	Version int `json:"v"`
	Data    T   `json:"data"`
}

// Save writes a value as JSON, with the version of its format.
func Save[T any](path string, version int, value T) error {
	data, err := json.Marshal(envelope[T]{Version: version, Data: value})
	if err != nil {
		return fmt.Errorf("encode %s: %w", path, err)
	}
	return Write(path, append(data, '\n'))
}

// Load reads what Save wrote. found is false if there is no such file.
func Load[T any](path string, version int) (value T, found bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, false, nil
	}
	var stored envelope[T]
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	switch {
	case stored.Version > version:
		return value, false, fmt.Errorf("read %s: it has format %d: %w", path, stored.Version, ErrNewer)
	case err != nil:
		return value, false, fmt.Errorf("read %s: %w", path, err)
	case stored.Version != version:
		return value, false, fmt.Errorf("read %s: it has the unknown format %d", path, stored.Version)
	}
	return stored.Data, true, nil
}
