package compose

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/format"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v3"
)

// basePrefix names the copies of extended services, which are added to a document so that compose-go opens no file.
const basePrefix = "x-skerry-base-"

// add puts documents in the project, each after those that it includes.
func (p *project) add(documents []*node, depth int) {
	for _, document := range documents {
		p.prepare(document)
		for _, include := range document.get("include").each() {
			p.include(include, depth+1)
		}
		if document.remove("include"); depth > 0 {
			document.remove("name")
		}
		for _, section := range []*node{document.get("services"), document.get("jobs")} {
			for _, service := range section.each() {
				p.extend(section, section, service, 0)
			}
		}
		p.documents = append(p.documents, document)
	}
}

// open parses the file that a field names.
func (p *project) open(at *node, in *scope, depth int) []*node {
	name := at.scope.path(at.text)
	switch f, err := readFile(name, strings.NewReader("")); {
	case p.failed:
	case depth > maxDepth:
		p.failf(at, "leads back to itself; remove one step of the circle")
	case strings.Contains(at.text, "://") || strings.HasPrefix(at.text, "git@"):
		p.failf(at, "only local files are read; fetch this one, and name its path")
	case err != nil:
		p.failf(at, "%v; name a file, from the folder of this one", err)
	default:
		return p.parse(f, in)
	}
	return nil
}

func (p *project) include(include *node, depth int) {
	paths := cmp.Or(include.get("path"), include).each()
	if len(paths) == 0 || include.kind == yaml.MappingNode && include.get("path") == nil {
		p.failf(include, "names no file; add path: FILE")
		return
	}
	for _, item := range include.items {
		if !slices.Contains([]string{"path", "project_directory", "env_file"}, item.key) {
			p.failf(item, "unknown field; the fields here are path, project_directory and env_file")
		}
	}
	dir := include.scope.path(cmp.Or(include.get("project_directory").value(), filepath.Dir(paths[0].text)))
	var envFiles []string
	for _, name := range include.get("env_file").each() {
		envFiles = append(envFiles, include.scope.path(name.text))
	}
	in := p.newScope(dir, include.scope.env, envFiles)
	for _, name := range paths {
		p.add(p.open(name, in, depth), depth)
	}
}

// extend copies a service's base into a section. Unless it names a file, the base is among its siblings.
func (p *project) extend(section, siblings, service *node, depth int) {
	extends := service.get("extends")
	if extends == nil || service.base != nil {
		return
	}
	name := cmp.Or(extends.get("service"), extends).value()
	if from := extends.get("file"); from != nil {
		for _, document := range p.open(from, &scope{filepath.Dir(from.scope.path(from.text)), from.scope.env}, depth) {
			p.prepare(document)
			siblings = document.get("services")
		}
	}
	base := siblings.get(name)
	switch {
	case p.failed:
		return
	case base == nil:
		p.failf(extends, "there is no service %.80q to extend; name one of that file", name)
		return
	case depth > maxDepth:
		p.failf(extends, "leads back to itself; remove one step of the circle")
		return
	}
	p.extend(section, siblings, base, depth+1)
	hidden := *base
	hidden.key = fmt.Sprint(basePrefix, len(p.documents), "-", len(section.items))
	section.items, service.base = append(section.items, &hidden), base
	extends.kind, extends.tag, extends.text, extends.items = yaml.ScalarNode, tagText, hidden.key, nil
}

// textFields hold text, so that 1.10, 0755 and True in them stay as they are written.
var textFields = []string{"environment", "labels", "annotations", "command", "entrypoint", "user", "image", "hostname", "container_name", "group_add", "stop_signal", "stop_grace_period"}

func keepAsText(tree *node) {
	tree.walk(func(n *node) {
		if n.tag == "!!int" || n.tag == "!!float" || n.tag == "!!bool" {
			n.tag = tagText
		}
	})
}

// prepare makes a document mean the same wherever it is merged.
func (p *project) prepare(document *node) {
	if version := document.get("version"); version != nil {
		p.warnf(version, "is obsolete, and is left out")
	}
	// The x- fields at the top hold anchors, which are written out by now.
	document.items = slices.DeleteFunc(document.items, func(n *node) bool {
		return n.key == "version" || strings.HasPrefix(n.key, "x-") || n.tag == tagNull && slices.Contains(sections, n.key)
	})
	p.interpolate(document)
	keepAsText(document.get("name"))
	for _, object := range slices.Concat(document.get("configs").each(), document.get("secrets").each()) {
		keepAsText(object.get("content"))
	}
	for _, service := range slices.Concat(document.get("services").each(), document.get("jobs").each()) {
		for _, field := range textFields {
			keepAsText(service.get(field))
		}
		for _, field := range []string{"test", "interval", "timeout", "start_period"} {
			keepAsText(service.get("healthcheck", field))
		}
		for _, entry := range service.get("env_file").each() {
			name := cmp.Or(entry.get("path"), entry)
			name.text = name.scope.path(name.text)
			entry.names = []string{name.text}
		}
		for _, entry := range slices.Concat(service.get("configs").each(), service.get("secrets").each(), service.get("devices").each()) {
			entry.names = []string{entry.get("source").value()}
		}
		for _, entry := range service.get("volumes").each() {
			p.nameMount(entry)
		}
		for _, entry := range service.get("ports").each() {
			p.namePort(entry)
		}
	}
}

func (p *project) nameMount(entry *node) {
	target := entry.get("target").value()
	if entry.kind == yaml.ScalarNode {
		mount, err := format.ParseVolume(entry.text)
		if target = mount.Target; err != nil {
			p.failf(entry, "%.200q is not a mount; write SOURCE:TARGET or SOURCE:TARGET:ro, and set any variable in it", entry.text)
		}
		// compose-go passes over an option that it does not know, such as a mistyped ro.
		if _, options, found := strings.Cut(entry.text, mount.Source+":"+target+":"); found {
			for option := range strings.SplitSeq(options, ",") {
				if slices.Contains([]string{"cached", "delegated", "consistent"}, option) {
					p.warnf(entry, "the option %s has no meaning here, and is left out", option)
				} else if !slices.Contains(append([]string{"ro", "rw", "z", "Z", "nocopy"}, format.Propagations...), option) {
					p.failf(entry, "the option %.80q is not known; write ro or rw", option)
				}
			}
		}
	}
	entry.names = []string{path.Clean(target)}
}

func (p *project) namePort(entry *node) {
	if entry.kind != yaml.ScalarNode {
		entry.names = []string{portName(entry.get("published").value(), entry.get("target").value(), entry.get("protocol").value())}
		return
	}
	ports, err := types.ParsePortConfig(entry.text)
	if err != nil {
		p.failf(entry, "%.80q is not a port (%v); write [IP:][HOST:]CONTAINER[/udp], such as 8080:80", entry.text, err)
	}
	if p.nodes += len(ports); p.nodes > maxNodes && !p.failed {
		p.failf(entry, "the project has too many ports; use network_mode: host")
	}
	for _, port := range ports {
		entry.names = append(entry.names, portName(port.Published, fmt.Sprint(port.Target), port.Protocol))
	}
}

func portName(published, target, protocol string) string {
	return published + ":" + target + "/" + cmp.Or(protocol, "tcp")
}
