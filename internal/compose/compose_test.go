package compose_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"

	"github.com/skerry-edge/skerry/internal/compose"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

var update = flag.Bool("update", false, "write what each project gives as what is wanted")

// inProject moves to a new folder called shop, with some files. Those named *.sh are programs.
func inProject(t *testing.T, files ...txtar.File) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "shop")
	must(t, os.Mkdir(dir, 0o755))
	t.Chdir(dir)
	for _, f := range files {
		mode := os.FileMode(0o644)
		if strings.HasSuffix(f.Name, ".sh") {
			mode = 0o755
		}
		must(t, os.MkdirAll(filepath.Dir(f.Name), 0o755))
		must(t, os.WriteFile(f.Name, f.Data, mode))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var together = regexp.MustCompile(`"affinity":\{"podAffinity":\{"required\w+":\[\{"labelSelector":\{"matchLabels":\{"compose.skerry/project":"shop"}},"topologyKey":"skerry/site"}]}}`)

// convert takes paths and NAME=value, and has a line for each manifest, warning and mistake.
func convert(stdin string, words ...string) string {
	isVariable := func(word string) bool { return strings.Contains(word, "=") }
	var set manifest.Set
	compose.Read(&set, slices.DeleteFunc(slices.Clone(words), isVariable), strings.NewReader(stdin), slices.DeleteFunc(words, func(w string) bool { return !isVariable(w) }))
	manifests, err := set.Manifests()
	var out strings.Builder
	for _, m := range manifests {
		spec := strings.NewReplacer(`,"whenDisconnected":"replace"`, "", `,"terminationGracePeriodSeconds":10`, "").Replace(string(m.Spec))
		spec = together.ReplaceAllString(spec, "ONE SITE")
		if fmt.Fprint(&out, m.Kind, " ", m.Metadata.Name, " "); m.Metadata.Labels != nil {
			fmt.Fprint(&out, m.Metadata.Labels, " ")
		}
		fmt.Fprintln(&out, spec)
	}
	for _, warning := range set.Warnings() {
		fmt.Fprintln(&out, "warning:", warning)
	}
	if err != nil {
		fmt.Fprintln(&out, "refused:", strings.ReplaceAll(err.Error(), "\n", "\nrefused: "))
	}
	return out.String()
}

// Each archive is a project. A file named "$ PATH... NAME=value..." has what reading those gives.
func TestProjects(t *testing.T) {
	here, _ := os.Getwd()
	names, _ := filepath.Glob(filepath.Join(here, "testdata/*.txtar"))
	if len(names) == 0 {
		t.Fatal("there are no projects")
	}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			archive, err := txtar.ParseFile(name)
			must(t, err)
			isRun := func(f txtar.File) bool { return strings.HasPrefix(f.Name, "$ ") }
			inProject(t, slices.DeleteFunc(slices.Clone(archive.Files), isRun)...)
			for i, f := range archive.Files {
				if !isRun(f) {
					continue
				}
				if got := convert("", strings.Fields(f.Name)[1:]...); *update {
					archive.Files[i].Data = []byte(got)
				} else if got != string(f.Data) {
					t.Errorf("%s\n%s", f.Name, udiff.Unified("want", "got", string(f.Data), got))
				}
			}
			if *update {
				must(t, os.WriteFile(name, txtar.Format(archive), 0o644))
			}
		})
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const want = `App web {"image":"nginx:1.10","replicas":1,"env":{"CITY":"Tromsø","MODE":"0755","NAME":"港 😀","ON":"True","RATE":"1.10"}}` + "\n"
	clean := map[string]string{
		"compose.yaml": "include: [web.yaml]\n",
		"web.yaml":     "services:\n  web:\n    extends: {file: base.yaml, service: base}\n    image: nginx:${TAG}\n    env_file: web.env\n",
		"base.yaml":    "services:\n  base:\n    environment:\n      RATE: 1.10\n      MODE: 0755\n      ON: True\n      CITY: $CITY\n",
		".env":         "TAG=1.10\nCITY=Tromsø\n",
		"web.env":      "NAME=\"港 😀\"\n",
	}
	utf16 := func(order unicode.Endianness) func(_, text string) string {
		return func(_, text string) string {
			encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
			return encoded
		}
	}
	for form, save := range map[string]func(name, text string) string{
		"clean":         func(_, text string) string { return text },
		"mark":          func(_, text string) string { return "\ufeff" + text },
		"CRLF":          func(_, text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"no last break": func(_, text string) string { return strings.TrimSpace(text) },
		"UTF-16LE":      utf16(unicode.LittleEndian),
		"UTF-16BE":      utf16(unicode.BigEndian),
		"empty documents": func(name, text string) string {
			if strings.HasSuffix(name, ".yaml") {
				return "---\n# nothing\n---\n" + text + "---\n"
			}
			return text
		},
		"JSON": func(name, text string) string {
			if name == "web.yaml" {
				return "{\n\t\"services\": {\"web\": {\"image\": \"nginx:${TAG}\", \"extends\": {\"file\": \".\\/base.yaml\", \"service\": \"base\"},\n" +
					"\t\"environment\": {\"NAME\": \"\\u6e2f \\ud83d\\ude00\", \"RATE\": 1.10}}}}"
			}
			return text
		},
	} {
		t.Run(form, func(t *testing.T) {
			var files []txtar.File
			for name, text := range clean {
				files = append(files, txtar.File{Name: name, Data: []byte(save(name, text))})
			}
			inProject(t, files...)
			for _, path := range []string{".", "compose.yaml", "web.yaml", "-"} {
				if got := convert(save("web.yaml", clean["web.yaml"]), path); got != want {
					t.Errorf("%s gave\n%swant\n%s", path, got, want)
				}
			}
		})
	}
}

func TestANodeRunsTheCommandThatDockerWould(t *testing.T) {
	inProject(t)
	var set manifest.Set
	compose.Read(&set, []string{"-"}, strings.NewReader(`services: {a: {image: a, command: ["$$(A)", "$$$$(A)", "$$(date +%s) $$A $$$$", "$$((1+$$(B)))"]}}`), nil)
	manifests, err := set.Manifests()
	must(t, err)
	var spec schemas.AppSpec
	must(t, json.Unmarshal(manifests[0].Spec, &spec))
	want := []string{"$(A)", "$$(A)", "$(date +%s) $A $$", "$((1+$(B)))"}
	if got, _ := runtimes.Expand(spec.Args, []string{"A=1", "B=2"}); !slices.Equal(got, want) {
		t.Errorf("the node would run %q, want %q", got, want)
	}
}

func TestWhatCannotBeCopied(t *testing.T) {
	inProject(t, txtar.File{Name: "../private", Data: []byte("key")}, txtar.File{Name: "conf/a.conf", Data: []byte("a")},
		txtar.File{Name: "large/a.conf", Data: make([]byte, schemas.MaxConfigBytes+1)})
	must(t, os.Symlink("../../private", "conf/b.conf"))
	must(t, os.Symlink("..", "up"))
	for source, want := range map[string]string{"./conf": "conf/b.conf is a link that leads out", "./up/private": "leads out", "./large": "more than 256 KiB"} {
		if got := convert(`services: {a: {image: a, volumes: ["`+source+`:/etc/a:ro"]}}`, "-"); !strings.HasPrefix(got, "refused: stdin:1: services.a.volumes[0]: ") || !strings.Contains(got, want) {
			t.Errorf("%s gave %s, want it refused with %q", source, got, want)
		}
	}
}

func TestAliasesAreBounded(t *testing.T) {
	inProject(t)
	laughs := "services: {}\nx-0: &a0 [a]\n"
	for i := range 12 {
		laughs += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	for _, text := range []string{laughs, "services: &a {a: *a, b: *a}"} {
		if got := convert(text, "-"); !strings.Contains(got, "too large or too deep") || strings.Count(got, "\n") != 1 {
			t.Errorf("got %.500s", got)
		}
	}
}

func TestAProjectHasOneNameHoweverItsAccentsAreSpelled(t *testing.T) {
	inFolder := func(name string) string {
		inProject(t, txtar.File{Name: name + "/compose.yaml", Data: []byte("services: {db: {image: db, volumes: ['data:/data']}}\nvolumes: {data: {}}")})
		return convert("", name)
	}
	claim := regexp.MustCompile(`"claimName":"[^"]+"`)
	composed, decomposed, other := claim.FindString(inFolder("caf\u00e9")), claim.FindString(inFolder("cafe\u0301")), claim.FindString(inFolder("caf\u00e8"))
	if composed == "" || composed != decomposed || composed == other {
		t.Errorf("the volume is %s, and %s with a decomposed accent, and %s with another accent", composed, decomposed, other)
	}
}
