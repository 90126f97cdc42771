package docker

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/docker/client"
)

// userEndpoint finds the engine that the user's docker command would talk to:
// $DOCKER_HOST, else the context in $DOCKER_CONTEXT or config.json, else the default socket.
func userEndpoint() ([]client.Opt, error) {
	home, _ := os.UserHomeDir()
	dir := cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))
	var config struct {
		CurrentContext string `json:"currentContext"`
	}
	if data, err := os.ReadFile(filepath.Join(dir, "config.json")); err == nil {
		_ = json.Unmarshal(data, &config) // docker, too, carries on without a file that it cannot read
	}
	name := cmp.Or(os.Getenv("DOCKER_CONTEXT"), config.CurrentContext, "default")
	if host := os.Getenv(client.EnvOverrideHost); host != "" || name == "default" {
		return []client.Opt{client.FromEnv}, checkHost(host)
	}

	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	var meta struct {
		Endpoints struct {
			Docker struct{ Host string } `json:"docker"`
		}
	}
	data, err := os.ReadFile(filepath.Join(dir, "contexts", "meta", id, "meta.json"))
	if err == nil {
		err = json.Unmarshal(data, &meta)
	}
	if err != nil {
		return nil, fmt.Errorf("read the Docker context %q (see docker context ls): %w", name, err)
	}
	host := meta.Endpoints.Docker.Host
	options := []client.Opt{client.WithHost(host)}
	pem := func(name string) string {
		path := filepath.Join(dir, "contexts", "tls", id, "docker", name+".pem")
		if _, err := os.Stat(path); err != nil {
			return ""
		}
		return path
	}
	if pem("ca") != "" || pem("cert") != "" {
		options = append(options, client.WithTLSClientConfig(pem("ca"), pem("cert"), pem("key")))
	}
	return options, checkHost(host)
}

func checkHost(host string) error {
	if strings.HasPrefix(host, "ssh://") {
		return fmt.Errorf("the Docker engine at %s is on another machine; run skerry-agent there, or choose a local context", host)
	}
	return nil
}
