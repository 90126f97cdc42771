package kinds_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func admitSource(fields string) (string, error) {
	if !strings.Contains(fields, `"url"`) {
		fields += `, "url": "https://git.example.com/a.git"`
	}
	m, err := kinds.Admit(schemas.Manifest{APIVersion: schemas.APIVersion, Kind: schemas.KindGitSource, Metadata: schemas.Metadata{Name: "main"}, Spec: json.RawMessage("{" + fields + "}")})
	return string(m.Spec), err
}

func TestGitSourcesOfEqualMeaningHaveOneForm(t *testing.T) {
	for _, alike := range [][]string{
		{`"path": ""`, `"path": "."`, `"path": "/"`, `"path": "a/.."`, `"ref": "HEAD"`, `"interval": "60s"`, `"scope": "tenant"`},
		{`"path": "a/b"`, `"path": "./a//b/"`, `"path": "/a/b"`},
		{`"url": "git@git.example.com:a/b.git", "secretRef": {"name": "k"}`},
		{`"url": "file:///srv/my repo", "ref": "release/v1.2", "interval": "100ms", "scope": "fleet", "policyPath": "policy"`},
	} {
		want, _ := admitSource(alike[0])
		for _, fields := range append(alike, strings.TrimSuffix(strings.TrimPrefix(want, "{"), "}")) {
			if got, err := admitSource(fields); err != nil || got != want {
				t.Errorf("%s gives %s, not %s: %v", fields, got, want, err)
			}
		}
	}
}

func TestMistakesInAGitSourceNameTheirFieldAndRepeatNoPassword(t *testing.T) {
	for fields, want := range map[string]string{
		`"url": ""`:                                   "spec.url: is required",
		`"url": "/srv/git"`:                           "spec.url: is not the address",
		`"url": "git://h/a"`:                          "spec.url: is not the address",
		`"url": "https://h:99999/a"`:                  "spec.url: is not the address",
		`"url": "git@h:--upload-pack=x"`:              "spec.url: is not the address",
		`"url": "ssh://h/a%0ab"`:                      "spec.url: is not the address",
		`"url": "https://u:hunter2%@h/a"`:             "spec.url: is not the address",
		`"url": "https://hunter2@h/a"`:                "spec.url: holds a user name or password",
		`"url": "ssh://u:hunter2@h/a"`:                "spec.url: holds a user name or password",
		`"url": "https://h/a?token=hunter2"`:          "spec.url: has a query",
		`"url": "file://srv/git"`:                     "with three slashes",
		`"url": "git@h:a"`:                            "spec.secretRef: is required for SSH",
		`"secretRef": {}`:                             "spec.secretRef.name",
		`"ref": "../config"`:                          "spec.ref",
		`"ref": "main "`:                              "spec.ref",
		`"path": "a/../.."`:                           "spec.path: \"a/../..\" leads out",
		`"interval": "0s"`:                            "spec.interval",
		`"pruneLimit": -1`:                            "spec.pruneLimit",
		`"scope": "all"`:                              "spec.scope",
		`"policyPath": "p"`:                           "add scope: fleet",
		`"scope":"fleet","policyPath":"."`:            "a folder of its own",
		`"scope":"fleet","policyPath":"p","path":"p"`: "a folder of its own",
		`"byAdmin": true`:                             "unknown field",
	} {
		if _, err := admitSource(fields); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v, want %q", fields, err, want)
		}
	}
}
