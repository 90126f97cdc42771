package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/need"
)

// The images that docker-compose.yml names. The tests make stand-ins for them from this machine's programs.
const (
	natsImage     = "nats:2.15"
	postgresImage = "postgres:15"
)

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func importStandIns(t testing.TB, host *testhost.Host) {
	t.Helper()
	host.Import(natsImage, map[string][]byte{"nats-server": read(t, filepath.Join(bin, "nats-server"))}, `ENTRYPOINT ["/nats-server"]`, "EXPOSE 4222")

	installs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(installs) == 0 {
		need.Missing(t, "Debian's postgresql")
	}
	script := host.Command("sh", filepath.Join(root, "scripts", "postgres-image"), filepath.Dir(filepath.Dir(slices.Max(installs))), postgresImage)
	testhost.Run(t, script)
}

func hasProgram(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}
