package runtimes_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

func TestExpandFollowsKubernetesButLeavesAShellsProcessID(t *testing.T) {
	env := []string{"A=old", "A=one two", "REF=$(A)", "EMPTY=", "EQ=x=y"}
	for word, want := range map[string]string{
		"$(A)":         "one two",
		"-$(A)$(EQ)-":  "-one twox=y-",
		"$(EMPTY)":     "",
		"$(REF)":       "$(A)",
		"$$(A)":        "$(A)",
		"$$$(A)":       "$one two",
		"$$$$(A)":      "$$(A)",
		"echo $$":      "echo $$",
		"$(NONE)":      "$(NONE)",
		"$(a$(A))":     "$(a$(A))",
		"$A ${A} $":    "$A ${A} $",
		"$() $(A":      "$() $(A",
		"$(A $$ after": "$(A $$ after",
	} {
		if got := runtimes.Expand([]string{word}, env); !slices.Equal(got, []string{want}) {
			t.Errorf("Expand(%q) = %q, want %q", word, got, want)
		}
	}
}

func TestPortVariablesOutrankTheTemplates(t *testing.T) {
	task := runtimes.Task{
		Template: schemas.Template{Ports: []schemas.Port{{Name: "admin-ui"}, {}}},
		Env:      []string{"PORT_ADMIN_UI=1", "MODE=edge"},
	}
	want := []string{"MODE=edge", "PORT_ADMIN_UI=8080"}
	if got := task.Environment([]int{8080, 9090}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCheckRefusesWhatNoRuntimeCouldStart(t *testing.T) {
	block := schemas.Template{Ports: []schemas.Port{{Name: "rtp", Count: 10}}}
	for want, task := range map[string]runtimes.Task{
		`"" is not a valid task ID`:       {},
		`"../web" is not a valid task ID`: {ID: "../web"},
		"0 host ports for its 1 ports":    {ID: "web", Template: block},
		"65530-65539/TCP":                 {ID: "web", Template: block, HostPorts: []int{65530}},
	} {
		if err := task.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestShortName(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("ab", 32)
	for image, want := range map[string]string{
		"nginx":                        "nginx:latest",
		"docker.io/library/nginx:1.27": "nginx:1.27",
		"index.docker.io/acme/web":     "acme/web:latest",
		"127.0.0.1:5000/web":           "127.0.0.1:5000/web:latest",
		"nginx:1.27" + digest:          "nginx" + digest,
		"Not A Name":                   "Not A Name",
	} {
		if got := runtimes.ShortName(image); got != want {
			t.Errorf("ShortName(%q) = %q, want %q", image, got, want)
		}
	}
}
