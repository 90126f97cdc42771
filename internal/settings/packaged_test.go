package settings_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/settings"
)

func TestAServicesVariablesAreReadAsSystemdReadsThem(t *testing.T) {
	want := map[string]string{
		"SKERRY_DATA_DIR": "/var/lib/x", "SKERRY_LABEL": "a=b c=d", "SKERRY_ISP": "one two", "SKERRY_HOST": "last", "SKERRY_JOIN": "", "SKERRY_SITE": "given",
	}
	for name := range want {
		t.Setenv(name, "")
	}
	t.Setenv("SKERRY_SITE", "given")
	service := settings.Service{EnvFile: filepath.Join(t.TempDir(), "x.env"), DataDir: "/var/lib/x"}
	require.ErrorContains(t, service.Adopt(), "x.env")
	require.NoError(t, os.WriteFile(service.EnvFile, []byte(
		"#SKERRY_JOIN=no\n;SKERRY_JOIN=no\n\nnonsense\n SKERRY_LABEL = \"a=b c=d\"\r\nSKERRY_ISP=one \\\ntwo\nSKERRY_SITE=file\nSKERRY_HOST=first\nSKERRY_HOST='last'"), 0o600))
	require.NoError(t, service.Adopt())
	for name, value := range want {
		require.Equal(t, value, os.Getenv(name), name)
	}
}
