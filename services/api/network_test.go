package api_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

func declare(kind, name, spec string) string {
	tenant, name, _ := strings.Cut(name, "/")
	return fmt.Sprintf("\n---\n{apiVersion: skerry/v1, kind: %s, metadata: {namespace: '%s', name: %s, labels: {app: %[3]s}}, spec: {%s}}", kind, tenant, name, spec)
}

func TestNetworkCheck(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Join("a/one")
	c.Join("b/two")
	const inA = "nodeSelector: {skerry/site: a}, "
	web := c.Deploy("acme/web", inA+"ports: [{name: http, containerPort: 80, hostPort: 8080}]")[0]
	rival := c.Deploy("rival/classified", inA+"ports: [{name: p, containerPort: 1, hostPort: 9090}]")[0]
	c.Deploy("acme/far", "nodeSelector: {skerry/site: b}")
	c.Put(declare("App", "acme/db", "image: x, replicas: 0, ports: [{name: sql, containerPort: 5432, private: true}]") + declare("App", "acme/batch", "image: x, replicas: 0") +
		declare("Service", "acme/store", "app: db, ports: [{port: 1, targetPort: sql}]") +
		declare("NetworkPolicy", "acme/db", "podSelector: {matchLabels: {app: db}}, policyTypes: [Ingress, Egress], "+
			"ingress: [{from: [{ipBlock: {cidr: 192.168.0.0/24}}]}, {from: [{podSelector: {matchLabels: {app: batch}}}], ports: [{port: sql}]}]") +
		declare("NetworkPolicy", "rival/hidden", "policyTypes: [Egress]"))
	viewer := c.As(schemas.RoleViewer, "acme")
	ask := func(as *servertest.Centre, question string) (schemas.NetworkAnswer, string, error) {
		words := append(strings.Fields(question), "")
		answer, err := as.CheckNetwork(t.Context(), schemas.NetworkQuestion{From: words[0], To: words[1], Port: words[2], Tenant: "acme"})
		text, _ := json.Marshal(answer)
		return answer, string(text), err
	}

	// Each has the open ports, and a part of the answer.
	own := map[string][2]string{
		"batch web":                       {"any", "lets in its own tenant's tasks"},
		"batch " + web.ID + " 53/udp":     {"53/UDP", `"toTask":"` + web.ID},
		"batch db":                        {"1/TCP 5432/TCP", `{"policy":"acme/db","index":1,"ports":["5432/TCP"]}`},
		"batch store:1":                   {"1/TCP", "the Service port 1/TCP, which leads to 5432/TCP"},
		"batch db-0.store.acme.svc:1":     {"1/TCP", "acme/db has no task"},
		"web db 5432":                     {"", "add an ingress rule from acme/web on 5432/TCP"},
		"db web":                          {"", "no egress rule allows it to acme/web"},
		"db example.com:443":              {"", "taken for a host on the internet"},
		"web internet":                    {"any", `"enforced":false`},
		"web 169.254.169.254:80":          {"", "no link-local address"},
		"db 169.254.1.1":                  {"53/TCP 53/UDP", "resolver"},
		"web a/one:22":                    {"", "only the published ports"},
		"batch one:8080":                  {"8080/TCP", "leads to 80/TCP of acme/web"},
		"internet web 80":                 {"8080/TCP", "the published port 8080/TCP of the node a/one"},
		"internet db":                     {"", "no such published port"},
		"192.168.0.7 db 5432":             {"5432/TCP", "ingress[0] of the policy acme/db"},
		"internet " + web.Address + ":80": {"", `"published":[{`},
		"web far":                         {"", "they share no site (a, and b)"},
		"web absent.acme.svc:80":          {"", "does not resolve"},
		"batch " + web.Address + ":443":   {"443/TCP", "of acme/web"},
	}
	for question, want := range own {
		for _, as := range []*servertest.Centre{c, viewer} {
			answer, text, err := ask(as, question)
			require.NoError(t, err, question)
			assert.Equal(t, want[0], strings.Join(answer.Ports, " "), question)
			assert.Equal(t, want[0] != "", answer.Allowed, question)
			assert.Contains(t, text, want[1], question)
		}
	}

	for question, want := range map[string]string{
		"web rival/classified 1": `"published":[{"site":"a"`, "rival/classified web": "rival/hidden", "web " + rival.Address: "rival/classified", "web a/one": "rival/classified",
	} {
		_, text, err := ask(c, question)
		require.NoError(t, err, question)
		assert.Contains(t, text, want, question)
	}
	_, text, err := ask(viewer, "web a/one")
	require.NoError(t, err)
	assert.NotRegexp(t, "rival|classified|9090", text)
	for exists, absent := range map[string]string{"rival/classified": "rival/absent", rival.ID: "classified-absent", rival.Address: "10.88.9.9", "classified.rival": "absent.rival"} {
		_, _, first := ask(viewer, "web "+exists)
		_, _, second := ask(viewer, "web "+absent)
		require.Error(t, first, exists)
		assert.EqualError(t, second, strings.ReplaceAll(first.Error(), exists, absent))
	}

	for question, want := range map[string]string{
		"absent web": "is no app of the tenant acme", "web absent": "no name that acme/web can find", "web db 0": "is not a port", "web db 80/sctp": "is not a port",
		"web db:1 2": "has a port already", "web 127.0.0.1:80": "name a node", "::1 web": "not an IPv4 address", "internet 203.0.113.1": "make one end an app", "a/one web": "only be the second end",
	} {
		_, _, err := ask(c, question)
		assert.ErrorContains(t, err, want, question)
	}
}

func TestNetworkObjectsAreListedPrunedAndBounded(t *testing.T) {
	t.Parallel()
	c, ctx := servertest.Start(t, servertest.Defaults(t)), t.Context()
	acme := c.As(schemas.RoleDeployer, "acme")
	apply := func(as *servertest.Centre, text string) error {
		_, err := as.Apply(ctx, servertest.Read(t, text))
		return err
	}
	many := func(count int, kind string, spec func(int) string) (text string) {
		for i := range count {
			text += declare(kind, fmt.Sprint("acme/n", i), spec(i))
		}
		return text
	}
	list := func(count int, item string) string { return "[" + strings.Repeat(item+",", count) + "]" }
	for want, text := range map[string]string{
		"257 NetworkPolicies": many(257, "NetworkPolicy", func(int) string { return "" }),
		"1025 Services":       many(1025, "Service", func(int) string { return "app: a" }),
		"129 different":       many(129, "Service", func(i int) string { return fmt.Sprintf("app: a, ports: [{port: %d, targetPort: http}]", i+1) }),
		"8193 terms":          declare("NetworkPolicy", "acme/n", "ingress: [{from: "+list(128, "{podSelector: {}}")+", ports: "+list(64, "{port: 1}")+"}]"),
		"bytes of": many(22, "NetworkPolicy", func(int) string {
			return "ingress: [{from: " + list(170, "{podSelector: {matchLabels: {"+strings.Repeat("a", 250)+"/b: c}}}") + "}]"
		}),
	} {
		servertest.Refused(t, apply(c, text), want)
	}

	pool := declare("AddressPool", "/a", "cidr: 10.1.0.0/16")
	servertest.Refused(t, apply(acme, pool), "the whole fleet")
	require.NoError(t, apply(c.As(schemas.RoleOperator, ""), pool))
	servertest.Refused(t, apply(c, declare("AddressPool", "/b", "cidr: 10.1.2.0/24")), "overlaps 10.1.0.0/16 of the pool a")
	require.NoError(t, apply(c, declare("AddressPool", "/b", "cidr: 10.1.2.0/24")+declare("AddressPool", "/a", "cidr: 10.2.0.0/16")))

	c.Put(declare("Service", "rival/theirs", "app: a"))
	manifests := servertest.Read(t, declare("App", "acme/web", "image: x, replicas: 0")+declare("Service", "acme/www", "selector: {app: web}")+declare("NetworkPolicy", "acme/p", ""))
	for i := range manifests {
		manifests[i].Metadata.Annotations = map[string]string{schemas.AnnotationSource: "files"}
	}
	_, err := acme.Apply(ctx, manifests)
	require.NoError(t, err)
	for _, plural := range []string{"services", "networkpolicies"} {
		found, err := acme.Declared(ctx, plural, "")
		require.NoError(t, err)
		require.Len(t, found, 1)
		require.Equal(t, []string{"web"}, found[0].Apps)
	}
	_, err = acme.ApplyWith(ctx, manifests[:2], client.ApplyOptions{Prune: "files"})
	require.NoError(t, err)
	_, err = acme.OneDeclared(ctx, "networkpolicies", "acme", "p")
	servertest.Refused(t, err, "see skerry get networkpolicies")
}
