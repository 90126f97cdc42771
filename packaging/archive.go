package main

import (
	"archive/tar"
	"archive/zip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
)

func writeArchive(b build, out string) ([]string, error) {
	name, suffix, pack, shells := b.stem()+".tar.gz", "", packTarGzip, []string{"bash", "zsh", "fish"}
	if b.isWindows() {
		name, suffix, pack, shells = b.stem()+".zip", ".exe", packZip, []string{"powershell"}
	}
	var f files
	for _, program := range b.programs() {
		f.copy(program+suffix, 0o755, b.work, program+suffix)
		for _, shell := range shells {
			f.completion("completions/"+program+"."+strings.Replace(shell, "powershell", "ps1", 1), program, shell)
		}
	}
	f.copy("README.md", 0o644, b.root, "README.md")
	if f.err != nil {
		return nil, f.err
	}
	archive, err := os.Create(filepath.Join(out, name))
	if err != nil {
		return nil, err
	}
	return []string{name}, errors.Join(pack(archive, f.list, b.time), archive.Close())
}

func packTar(w io.Writer, list []file, modified time.Time) error {
	archive := tar.NewWriter(w)
	for _, f := range list {
		header := &tar.Header{Name: f.name, Mode: int64(f.mode), Size: int64(len(f.data)), ModTime: modified, Typeflag: tar.TypeReg}
		if strings.HasSuffix(f.name, "/") {
			header.Typeflag = tar.TypeDir
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(f.data); err != nil {
			return err
		}
	}
	return archive.Close()
}

func packTarGzip(w io.Writer, list []file, modified time.Time) error {
	packed := gzip.NewWriter(w)
	return errors.Join(packTar(packed, list, modified), packed.Close())
}

func packZip(w io.Writer, list []file, modified time.Time) error {
	archive := zip.NewWriter(w)
	for _, f := range list {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: modified}
		header.SetMode(f.mode)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := entry.Write(f.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
