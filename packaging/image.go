package main

import (
	"bytes"
	"encoding/pem"
	"errors"
	"io"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// writeImage writes what docker save would. The Dockerfile makes the same image.
func writeImage(b build, out string) ([]string, error) {
	var f files
	f.add("tmp/", 0o1777, nil)
	f.add("etc/ssl/certs/ca-certificates.crt", 0o644, authorities())
	for _, program := range b.programs() {
		f.copy("usr/local/bin/"+program, 0o755, b.work, program)
	}
	var packed bytes.Buffer
	if err := errors.Join(f.err, packTarGzip(&packed, withFolders(f.list), b.time)); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil })
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: b.os, Architecture: b.arch, Variant: b.variant, Created: v1.Time{Time: b.time}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Env: []string{"PATH=/usr/local/bin"}, Cmd: []string{"skerry"},
			Labels: map[string]string{"org.opencontainers.image.version": b.version, "org.opencontainers.image.source": homepage},
		},
	})
	if err == nil {
		image, err = mutate.AppendLayers(image, layer)
	}
	// docker-compose.yml and skerry cluster add look for the second.
	own, tagErr := name.NewTag("skerry:" + b.tag())
	local, localErr := name.NewTag("skerry:local")
	if err := errors.Join(err, tagErr, localErr); err != nil {
		return nil, err
	}
	archive := b.stem() + ".image.tar"
	return []string{archive}, tarball.MultiWriteToFile(filepath.Join(out, archive), map[name.Tag]v1.Image{own: image, local: image})
}

// authorities are Mozilla's, and not the build machine's, which may trust others.
func authorities() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil { // a file cannot say that one is trusted only up to a date
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

// withFolders puts each folder before the first file in it.
func withFolders(list []file) (all []file) {
	seen := map[string]bool{}
	for _, f := range list {
		for i, c := range f.name[:len(f.name)-1] {
			if folder := f.name[:i+1]; c == '/' && !seen[folder] {
				seen[folder], all = true, append(all, file{name: folder, mode: 0o755})
			}
		}
		all = append(all, f)
	}
	return all
}
