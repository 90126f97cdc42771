package settings

import (
	"fmt"
	"os"
	"strings"
)

// Service is a program as its Debian package runs it. It must agree with the unit in packaging/debian.
type Service struct {
	Unit string
	// EnvFile has the variables that the unit gives it.
	EnvFile string
	DataDir string
}

// The packaged services.
var (
	PackagedServer = Service{Unit: "skerry-server", EnvFile: "/etc/skerry/server.env", DataDir: "/var/lib/skerry"}
	PackagedAgent  = Service{Unit: "skerry-agent", EnvFile: "/etc/skerry/agent.env", DataDir: "/var/lib/skerry-agent"}
)

// Adopt sets the variables of the service that this process does not have, so that it sees what the service does.
func (s Service) Adopt() error {
	text, err := os.ReadFile(s.EnvFile)
	if err != nil {
		return fmt.Errorf("read the service's settings (as root, or give --data-dir): %w", err)
	}
	variables := map[string]string{"SKERRY_DATA_DIR": s.DataDir}
	for line := range strings.Lines(strings.ReplaceAll(string(text), "\\\n", "")) {
		name, value, found := strings.Cut(strings.TrimSpace(line), "=")
		if !found || name == "" || strings.ContainsAny(name[:1], "#;") {
			continue
		}
		if value = strings.TrimSpace(value); len(value) > 1 && strings.ContainsAny(value[:1], `"'`) && value[0] == value[len(value)-1] {
			value = value[1 : len(value)-1]
		}
		variables[strings.TrimSpace(name)] = value
	}
	for name, value := range variables {
		if os.Getenv(name) != "" {
			continue
		}
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("%s: %s: %w", s.EnvFile, name, err)
		}
	}
	return nil
}
