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
		if got, _ := runtimes.Expand([]string{word}, env); !slices.Equal(got, []string{want}) {
			t.Errorf("Expand(%q) = %q, want %q", word, got, want)
		}
	}
}

func TestWhatAShortTemplateWouldMakeHugeIsRefused(t *testing.T) {
	large, ref := strings.Repeat("x", 100<<10), schemas.SecretValue{Key: "large"}
	if _, err := runtimes.Expand([]string{strings.Repeat("$(A)", 15_000)}, []string{"A=" + large}); err == nil {
		t.Error("1.5 GB of words were made")
	}
	c := &schemas.TaskContainer{Setup: schemas.Setup{SecretEnv: map[string]schemas.SecretValue{}}}
	for i := range 30 {
		c.SecretEnv[strings.Repeat("A", i+1)] = ref
	}
	if _, err := (runtimes.Task{}).Environment(c, nil, runtimes.Secrets{ref: []byte(large)}); err == nil {
		t.Error("3 MB of variables were made")
	}
}

func TestPortVariablesOutrankTheTemplates(t *testing.T) {
	task := runtimes.Task{
		Template: schemas.Template{Ports: []schemas.Port{{Name: "admin-ui"}, {}}},
		Env:      []string{"PORT_ADMIN_UI=1", "MODE=edge"},
	}
	want := []string{"MODE=edge", "PORT_ADMIN_UI=8080"}
	if got, _ := task.Environment(&schemas.TaskContainer{}, []int{8080, 9090}, nil); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAValueNamesOnlyTheNodesVariablesAndASecretIsText(t *testing.T) {
	task, ref := runtimes.Task{Env: []string{"SKERRY_REPLICA=2"}}, schemas.SecretValue{Secret: "db", Key: "password"}
	c := &schemas.TaskContainer{
		Env:   map[string]string{"A": "web-$(SKERRY_REPLICA) $$(SKERRY_REPLICA) $(SKERRY_NONE) $(B) $$(B)"},
		Setup: schemas.Setup{SecretEnv: map[string]schemas.SecretValue{"B": ref}},
	}
	want := []string{"A=web-2 $(SKERRY_REPLICA) $(SKERRY_NONE) $(B) $$(B)", "B=$(SKERRY_REPLICA)", "SKERRY_REPLICA=2"}
	if got, err := task.Environment(c, nil, runtimes.Secrets{ref: []byte("$(SKERRY_REPLICA)")}); !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for want, secrets := range map[string]runtimes.Secrets{"lacks the key password": nil, "is not text": {ref: []byte("hush\x00")}} {
		if _, err := task.Environment(c, nil, secrets); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want %q", err, want)
		}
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
