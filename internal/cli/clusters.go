package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/tunnel/agent"
)

const maxAgentReplicas = 16

func (c *cli) clustering() []*cobra.Command {
	return []*cobra.Command{group("cluster", "Attach Kubernetes clusters", c.addCluster(), c.labelCluster(), c.switchCluster()), c.kubeconfig(), c.clusterAgent()}
}

func (c *cli) addCluster() *cobra.Command {
	var m agent.Manifest
	var command *cobra.Command
	command = c.local(&cobra.Command{
		Use: "add NAME", Short: "Print the Kubernetes manifest of a cluster's agents, with a new token", Args: arguments(1, 1),
		Example: "  skerry cluster add north --image registry.example.com/skerry:1 | kubectl apply -f -",
	}, func(ctx context.Context, args []string) error {
		if proxy, err := url.Parse(m.Proxy); m.Proxy != "" && (err != nil || proxy.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme)) {
			return errors.New("--proxy is not the URL of one; write http://HOST:PORT")
		}
		if m.Replicas < 1 || m.Replicas > maxAgentReplicas {
			return fmt.Errorf("--replicas is %d; use a number from 1 to %d", m.Replicas, maxAgentReplicas)
		}
		return briefly(ctx, func(ctx context.Context, centre *client.Client) error {
			token, err := centre.CreateToken(ctx, schemas.TokenRequest{Role: schemas.RoleCluster, Cluster: args[0]})
			if err != nil {
				return err
			}
			if !command.Flags().Changed("image") {
				c.sayf("note: the agents run the image %s, which make image builds; if the cluster does not have it, give --image", m.Image)
			}
			if whole, _ := identity.ParseToken(token.Token); !slices.ContainsFunc(whole.URLs, isRemote) {
				c.sayf("warning: the centre has only the address %s, which no Pod reaches; start it with another --listen or --advertise, or run skerry cluster-agent on this machine", whole.URLs[0])
			}
			if m.Cluster, m.Token, m.TokenID = args[0], token.Token, token.ID; c.format != formatJSON {
				return m.Write(c.out)
			}
			list, err := m.List()
			if err != nil {
				return err
			}
			return show(c, list, nil)
		})
	})
	flags := command.Flags()
	flags.StringVar(&m.Image, "image", "skerry:local", "an image that has the program skerry")
	flags.StringVar(&m.Proxy, "proxy", "", "the HTTP proxy through which the agents reach the centre")
	flags.IntVar(&m.Replicas, "replicas", 2, "how many agents run")
	flags.BoolVar(&m.TunnelOnly, "tunnel-only", false, "let the agents only pass users' requests on, with no other rights in the cluster")
	return command
}

func isRemote(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && !isLoopback(parsed.Hostname())
}

func oneCluster(ctx context.Context, centre *client.Client, name string) (schemas.Cluster, error) {
	clusters, err := centre.Clusters(ctx)
	at := slices.IndexFunc(clusters, func(cluster schemas.Cluster) bool { return cluster.Name == name })
	if at < 0 {
		return schemas.Cluster{}, cmp.Or(err, fmt.Errorf("cluster %.80q not found; see skerry get clusters", name))
	}
	return clusters[at], nil
}

func (c *cli) labelCluster() *cobra.Command {
	return c.brief(&cobra.Command{
		Use: "label NAME KEY=VALUE|KEY-...", Short: "Set or remove the labels by which selectors pick a cluster", Args: arguments(2, 65),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		change, err := parseLabels(args[1:])
		if err != nil {
			return err
		}
		cluster, err := oneCluster(ctx, centre, args[0])
		if err != nil || cluster.Manifest == nil {
			return cmp.Or(err, errors.New("forbidden: only an admin may change clusters"))
		}
		m, labels := *cluster.Manifest, map[string]string{}
		maps.Copy(labels, m.Metadata.Labels)
		maps.Copy(labels, change.Set)
		maps.DeleteFunc(labels, func(key, _ string) bool { return slices.Contains(change.Remove, key) })
		m.Metadata.Labels = labels
		changes, err := centre.Apply(ctx, []schemas.Manifest{m})
		if err != nil {
			return err
		}
		return c.showChanges(changes)
	})
}

func (c *cli) switchCluster() *cobra.Command {
	var uid string
	command := c.brief(&cobra.Command{
		Use: "switch NAME", Short: "Give a cluster's name to another cluster, once none of the old agents is connected", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		cluster, err := centre.SwitchCluster(ctx, args[0], uid)
		if err != nil {
			return err
		}
		return show(c, cluster, func(p *page) {
			if cluster.UID == "" {
				p.linef("the name %s goes to the next other cluster that connects", cluster.Name)
			} else {
				p.linef("the name %s belongs to the cluster %s", cluster.Name, cluster.UID)
			}
		})
	})
	command.Flags().StringVar(&uid, "to", "", "the new cluster's ID, as skerry get clusters NAME shows of a refused agent (default: the next other that connects)")
	return command
}

func (c *cli) clusterGetters() []*cobra.Command {
	return []*cobra.Command{
		c.brief(&cobra.Command{
			Use: "clusters [NAME]", Aliases: []string{"cluster"}, Short: "List attached Kubernetes clusters, or show one with its agents", Args: arguments(0, 1),
		}, c.getClusters),
		getOfFleet(c, schemas.KindClusterGrant, "List who may use which clusters", "No clustergrants, so only admins reach attached clusters.",
			[]string{"GRANT", "SUBJECTS", "CLUSTERS", "NAMESPACES", "ROLE"}, grantCells),
	}
}

var clusterHeader = []string{"CLUSTER", "STATE", "SINCE", "AGENTS", "KUBERNETES", "NODES", "CPU", "MEMORY", "LABELS", "STATUS"}

func (c *cli) getClusters(ctx context.Context, centre *client.Client, args []string) error {
	if len(args) == 0 {
		clusters, err := centre.Clusters(ctx)
		if err != nil {
			return err
		}
		return showTable(c, clusters, "No clusters. An admin attaches one with: skerry cluster add NAME | kubectl apply -f -", clusterHeader, clusterCells)
	}
	cluster, err := oneCluster(ctx, centre, args[0])
	if err != nil {
		return err
	}
	return show(c, []schemas.Cluster{cluster}, func(p *page) {
		cells := clusterCells(cluster)
		for i, name := range []string{"Cluster", "State", "Since", "Agents", "Kubernetes", "Nodes", "CPU", "Memory", "Labels", "Status"} {
			p.field(name, cells[i])
		}
		p.field("ID", cluster.UID)
		p.field("Apps of", strings.Join(cluster.Spec.Tenants, ", "))
		if len(cluster.Agents) > 0 {
			p.heading("Agents")
			p.row("AGENT", "SINCE", "VERSION", "SERVERS", "STREAMS", "HEALTH")
		}
		for _, a := range cluster.Agents {
			p.row(a.Name, age(a.Since), a.Version, strconv.Itoa(a.Servers), strconv.Itoa(a.Streams), cmp.Or(a.Trouble, "ok"))
		}
		if len(cluster.Refused) > 0 {
			p.heading("Refused, as they are of another cluster")
			p.row("AGENT", "TRIED", "ID")
		}
		for _, a := range cluster.Refused {
			p.row(a.Name, age(a.Since)+" ago", a.UID)
		}
	})
}

func clusterCells(cluster schemas.Cluster) []string {
	var healthy int
	var version string
	var notes []string
	for _, a := range cluster.Agents {
		if version = cmp.Or(version, a.Kubernetes); a.Trouble == "" {
			healthy++
		}
	}
	note := func(so bool, text string) {
		if so {
			notes = append(notes, text)
		}
	}
	note(cluster.State == schemas.ClusterWaiting && len(cluster.Agents) == 0, "no agent has connected")
	note(healthy < len(cluster.Agents), "an agent is in trouble")
	note(len(cluster.Refused) > 0, "another cluster was refused")
	note(len(cluster.Agents) > 0 && !slices.ContainsFunc(cluster.Agents, func(a schemas.ClusterAgent) bool { return !a.TunnelOnly }), "tunnel only")
	note(cluster.Spec.Unschedulable, "unschedulable")

	agents, nodes, cpu, memory := fmt.Sprintf("%d/%d", healthy, len(cluster.Agents)), "-", "-", "-"
	if cluster.Manifest == nil || asOf != nil {
		agents = "-"
	}
	if load := cluster.Load; load != nil {
		nodes = strconv.Itoa(load.Nodes)
		cpu = fmt.Sprintf("%d%% of %s", load.CPUPercent, units.CPU(load.Capacity.CPUMillis))
		memory = fmt.Sprintf("%d%% of %s", load.MemoryPercent, units.Bytes(load.Capacity.MemoryBytes))
	}
	labels := maps.Clone(cluster.Labels)
	delete(labels, schemas.LabelCluster)
	return []string{cluster.Name, string(cluster.State), age(cluster.Since), agents, orDash(version), nodes, cpu, memory, orDash(pairs(labels)), strings.Join(notes, "; ")}
}

func grantCells(spec *schemas.ClusterGrantSpec) []string {
	var subjects []string
	for _, s := range spec.Subjects {
		words := slices.DeleteFunc([]string{s.User, s.Token, s.Tenant, s.Role}, func(word string) bool { return word == "" })
		subjects = append(subjects, strings.Join(words, "/"))
	}
	clusters := slices.Clone(spec.Clusters.Names)
	if labels := (schemas.LabelSelector{MatchLabels: spec.Clusters.MatchLabels, MatchExpressions: spec.Clusters.MatchExpressions}); len(match.Of(&labels)) > 0 {
		clusters = append(clusters, match.Of(&labels).String())
	}
	orAll := func(names []string) string {
		if len(names) == 0 {
			return "(all)"
		}
		return firstFew(names)
	}
	return []string{firstFew(subjects), orAll(clusters), orAll(spec.Namespaces), orDash(spec.ClusterRole)}
}
