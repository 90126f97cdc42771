package compose

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// file mounts one of a service's configs or secrets, as section says.
func (s *service) file(section string, use types.FileReferenceConfig) {
	key := take(&use.Source)
	at := s.at(section, key)
	config, declared := s.model.Configs[key]
	object, kind, dir := types.FileObjectConfig(config), schemas.KindConfigMap, "/"
	if section == "secrets" {
		secret, found := s.model.Secrets[key]
		object, declared, kind, dir = types.FileObjectConfig(secret), found, schemas.KindSecret, "/run/secrets"
	}
	if !declared {
		s.failf(at, "%.80q is not declared; add it under %s: at the top", key, section)
		return
	}
	name, value := s.declare(section, kind, key, object)
	target := cmp.Or(take(&use.Target), key)
	if !path.IsAbs(target) {
		target = path.Join(dir, target)
	}
	var mode *schemas.FileMode
	if given := take(&use.Mode); given != nil {
		mode = new(schemas.FileMode(*given))
	} else if object.File != "" && isProgram(s.project.at(section, key, "file").scope.path(object.File)) {
		mode = new(programMode)
	}
	volume := volumeOf(kind, name, nil, mode)
	volume.Name = validName(key)
	s.mount(at, volume, schemas.VolumeMount{MountPath: target, SubPath: value, ReadOnly: true})
	s.accountFor(&use, s.section, s.key, section, key)
}

// declare makes the object for a config or secret at its first use, and returns its name and the key of its one value.
func (p *project) declare(section, kind, key string, object types.FileObjectConfig) (name, value string) {
	field := func(keys ...string) *node { return p.at(append([]string{section, key}, keys...)...) }
	name, value = validName(cmp.Or(object.Name, p.name+"-"+key)), valueKey(key)
	if object.External {
		name, value = validName(cmp.Or(object.Name, key)), valueKey(cmp.Or(object.Name, key))
	}
	if !p.own(kind, name, field()) {
		return name, value
	}
	content := []byte(take(&object.Content))
	switch file, variable := take(&object.File), take(&object.Environment); {
	case object.Driver != "" || object.TemplateDriver != "":
		p.failf(field(), "a driver cannot be kept, and the value would not be the same; give it as a file")
		return name, value
	case bool(take(&object.External)):
		p.warnf(field("external"), "the %s %s must exist in the tenant, with the key %s", kind, name, value)
		return name, value
	case file != "":
		at := field("file")
		f, err := readFile(at.scope.path(file), strings.NewReader(""))
		if content = f.data; err != nil {
			p.failf(at, "%v; name a file that holds the value", err)
		}
	case variable != "":
		at := field("environment")
		text, set := at.scope.env[variable]
		if content = []byte(text); !set {
			p.failf(at, "the variable %s is not set; set it in the environment or in .env", variable)
		}
	}
	object.Name = ""
	p.accountFor(&object, section, key)
	p.emitValues(kind, name, map[string][]byte{value: content}, field())
	return name, value
}

func (p *project) emitValues(kind, name string, values map[string][]byte, at *node) {
	text, binary := map[string]string{}, map[string]string{}
	for key, value := range values {
		if isText(value) {
			text[key] = string(value)
		} else {
			binary[key] = base64.StdEncoding.EncodeToString(value)
		}
	}
	meta, origins := schemas.Metadata{Name: name}, map[kinds.Path]*node{"": at, "spec": at}
	if kind == schemas.KindSecret {
		emit(p, kind, meta, schemas.SecretSpec{StringData: text, Data: binary}, origins)
	} else {
		emit(p, kind, meta, schemas.ConfigMapSpec{Data: text, BinaryData: binary}, origins)
	}
}

func volumeOf(kind, name string, items []schemas.KeyPath, mode *schemas.FileMode) schemas.VolumeSpec {
	if kind == schemas.KindSecret {
		return schemas.VolumeSpec{Secret: &schemas.SecretSource{SecretName: name, Items: items, DefaultMode: mode}}
	}
	return schemas.VolumeSpec{ConfigMap: &schemas.ConfigMapSource{Name: name, Items: items, DefaultMode: mode}}
}

func isText(value []byte) bool { return utf8.Valid(value) && !bytes.ContainsRune(value, 0) }

var notKeyPattern = regexp.MustCompile(`[^-._a-zA-Z0-9]+|^\.\.`)

// valueKey is a file's path as the key of a value. Where that is another text, a hash keeps it apart from others.
func valueKey(name string) string {
	const longest = 200
	key := notKeyPattern.ReplaceAllString(name, "_")
	if key == name && len(key) <= longest {
		return key
	}
	return key[:min(len(key), longest)] + "-" + hashOf(name)
}
