package main

import (
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"
)

// debianPackage fills in the templates of debian/: its own control file, and the scripts that both share.
type debianPackage struct {
	Name, Version, Architecture, Homepage, Units string
	InstalledSize                                int
}

func writeDebs(b build, out string) (names []string, err error) {
	for _, program := range b.programs() {
		list, err := debianFiles(b, program)
		if err != nil {
			return names, err
		}
		tree := filepath.Join(b.work, "debian", program)
		if err := unpack(tree, withFolders(list)); err != nil {
			return names, err
		}
		name := fmt.Sprintf("%s_%s_%s.deb", program, b.debian(), b.debianArch)
		// Every dpkg reads gzip. A higher level takes three times as long, for a tenth less.
		cmd := exec.Command("dpkg-deb", "--root-owner-group", "-Zgzip", "-z2", "--build", tree, filepath.Join(out, name))
		cmd.Env, cmd.Stderr = append(os.Environ(), fmt.Sprint("SOURCE_DATE_EPOCH=", b.time.Unix())), os.Stderr
		if err := cmd.Run(); err != nil {
			return names, fmt.Errorf("dpkg-deb: %w", err)
		}
		names = append(names, name)
	}
	return names, nil
}

func debianFiles(b build, program string) ([]file, error) {
	shared := filepath.Join(b.root, "packaging", "debian")
	own, err := os.ReadDir(filepath.Join(shared, program))
	f := files{err: err}
	f.copy("usr/bin/"+program, 0o755, b.work, program)
	f.copy("usr/share/doc/"+program+"/README.md", 0o644, b.root, "README.md")
	f.completion("usr/share/bash-completion/completions/"+program, program, "bash")
	f.completion("usr/share/zsh/vendor-completions/_"+program, program, "zsh")
	f.completion("usr/share/fish/vendor_completions.d/"+program+".fish", program, "fish")
	var units []string
	var conffiles, sums []byte
	for _, entry := range own {
		switch name := entry.Name(); filepath.Ext(name) {
		case ".service":
			f.copy("lib/systemd/system/"+name, 0o644, shared, program, name)
			units = append(units, name)
		case ".env": // it may come to hold a token or a password, and systemd reads it as root
			f.copy("etc/skerry/"+name, 0o600, shared, program, name)
			conffiles = fmt.Appendf(conffiles, "/etc/skerry/%s\n", name)
		}
	}
	p := debianPackage{Name: program, Version: b.debian(), Architecture: b.debianArch, Homepage: homepage, Units: strings.Join(units, " ")}
	for _, one := range f.list {
		if p.InstalledSize += len(one.data)/1024 + 1; !strings.HasPrefix(one.name, "etc/") {
			sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(one.data), one.name) // for dpkg --verify
		}
	}
	f.add("DEBIAN/conffiles", 0o644, conffiles)
	f.add("DEBIAN/md5sums", 0o644, sums)
	control, err := p.fill(filepath.Join(shared, program, "control"))
	f.add("DEBIAN/control", 0o644, control)
	for _, name := range []string{"postinst", "prerm", "postrm"} {
		script, scriptErr := p.fill(filepath.Join(shared, name))
		f.add("DEBIAN/"+name, 0o755, script)
		err = errors.Join(err, scriptErr)
	}
	return f.list, errors.Join(f.err, err)
}

func (p debianPackage) fill(path string) ([]byte, error) {
	var text bytes.Buffer
	form, err := template.ParseFiles(path)
	if err == nil {
		err = form.Execute(&text, p)
	}
	return text.Bytes(), err
}

// unpack sets each mode apart, as the umask must not count.
func unpack(tree string, list []file) error {
	if err := errors.Join(os.MkdirAll(tree, 0o755), os.Chmod(tree, 0o755)); err != nil {
		return err
	}
	for _, f := range list {
		path := filepath.Join(tree, f.name)
		var err error
		if strings.HasSuffix(f.name, "/") {
			err = os.Mkdir(path, f.mode)
		} else {
			err = os.WriteFile(path, f.data, f.mode)
		}
		if err := errors.Join(err, os.Chmod(path, f.mode)); err != nil {
			return err
		}
	}
	return nil
}
