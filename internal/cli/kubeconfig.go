package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	kubeconfig "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/schemas"
)

const credentialVersion = "client.authentication.k8s.io/v1"

func (c *cli) kubeconfig() *cobra.Command {
	var server string
	var follow, credential bool
	command := c.local(&cobra.Command{
		Use: "kubeconfig [NAME...]", Short: "Print a config for kubectl that reaches clusters through the centre; with no name, all that you may", Args: cobra.ArbitraryArgs,
		Example: "  skerry kubeconfig north > north.yaml && kubectl --kubeconfig north.yaml get pods -A",
	}, func(ctx context.Context, names []string) error {
		config, err := settings.Find()
		if err != nil {
			return err
		}
		if config.Token = strings.TrimSpace(config.Token); credential {
			return c.printCredential(config.Token)
		}
		user := kubeconfig.AuthInfo{Token: config.Token}
		if follow {
			if user, err = askingSkerry(); err != nil {
				return err
			}
			if os.Getenv("SKERRY_TOKEN") != "" {
				c.sayf("warning: the file holds no token, so wherever $SKERRY_TOKEN is not set, kubectl acts with the one in your settings; to hold this one, leave out --exec")
			}
		}
		config.Server = cmp.Or(server, config.Server)
		if _, err := client.New(config); err != nil {
			return fmt.Errorf("--server: %w", err)
		}
		return briefly(ctx, func(ctx context.Context, centre *client.Client) error {
			file, err := newKubeconfig(ctx, centre, config, names, user)
			if err != nil {
				return err
			}
			if c.format != formatJSON {
				c.format = formatYAML
			}
			return show(c, file, nil)
		})
	})
	flags := command.Flags()
	flags.StringVar(&server, "server", "", "the address at which kubectl reaches the centre (default: the one in your settings)")
	flags.BoolVar(&follow, "exec", false, "hold no token: kubectl asks skerry for it, and so follows skerry login")
	flags.BoolVar(&credential, "credential", false, "print the token as kubectl asks for it under --exec")
	return command
}

func newKubeconfig(ctx context.Context, centre *client.Client, config client.Config, names []string, user kubeconfig.AuthInfo) (kubeconfig.Config, error) {
	file := kubeconfig.Config{APIVersion: "v1", Kind: "Config"}
	if len(names) == 0 {
		clusters, err := centre.Clusters(ctx)
		for _, cluster := range clusters {
			if cluster.Granted {
				names = append(names, cluster.Name)
			}
		}
		if len(names) == 0 {
			return file, cmp.Or(err, errors.New("there is no cluster that you may use; an admin attaches one with skerry cluster add, and grants it with a ClusterGrant"))
		}
	}
	// kubectl sends no token by plain HTTP, and the same port has TLS.
	address, plain := strings.CutPrefix(strings.TrimRight(config.Server, "/"), "http://")
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue // kubectl refuses a file that has one twice
		}
		access, err := centre.ClusterAccess(ctx, name)
		if err != nil {
			return file, err
		}
		cluster := kubeconfig.Cluster{Server: "https://" + strings.TrimPrefix(address, "https://") + schemas.PathClusters + name}
		if config.Pin != "" || plain {
			cluster.CertificateAuthorityData, cluster.TLSServerName = []byte(access.Authority), access.ServerName
		}
		entry := kubeconfig.Context{Cluster: name, AuthInfo: access.User}
		if len(access.Namespaces) > 0 {
			entry.Namespace = access.Namespaces[0]
		}
		file.Clusters = append(file.Clusters, kubeconfig.NamedCluster{Name: name, Cluster: cluster})
		file.Contexts = append(file.Contexts, kubeconfig.NamedContext{Name: name, Context: entry})
		file.AuthInfos, file.CurrentContext = []kubeconfig.NamedAuthInfo{{Name: access.User, AuthInfo: user}}, names[0]
	}
	return file, nil
}

// askingSkerry is a user whose token comes from this program, with the settings that it has now.
func askingSkerry() (kubeconfig.AuthInfo, error) {
	program, err := os.Executable()
	exec := &kubeconfig.ExecConfig{APIVersion: credentialVersion, Command: program, Args: []string{"kubeconfig", "--credential"}, InteractiveMode: kubeconfig.NeverExecInteractiveMode}
	if path := os.Getenv("SKERRY_CONFIG"); path != "" && err == nil {
		path, err = filepath.Abs(path)
		exec.Env = []kubeconfig.ExecEnvVar{{Name: "SKERRY_CONFIG", Value: path}}
	}
	return kubeconfig.AuthInfo{Exec: exec}, err
}

func (c *cli) printCredential(token string) error {
	type status struct {
		Token string `json:"token"`
	}
	return json.NewEncoder(c.out).Encode(struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Status     status `json:"status"`
	}{credentialVersion, "ExecCredential", status{token}})
}
