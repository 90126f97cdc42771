package manifest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func networkPolicy(spec string) string {
	return object("networking.k8s.io/v1", "NetworkPolicy", "spec: {"+spec+"}")
}

func TestWhatServicesAndPoliciesBecome(t *testing.T) {
	const http = inContainer + "ports: [{name: http, containerPort: 8080}]\n"
	// Each has the spec of its last manifest, and a part of each warning.
	for _, c := range [][]string{
		{service("ports: [{port: 80, targetPort: http}]"), `{"selector": {"app": "web"}, "ports": [{"protocol": "TCP", "port": 80, "targetPort": "http"}]}`},
		{service("clusterIP: None, publishNotReadyAddresses: true"), `{"selector": {"app": "web"}, "publishNotReadyAddresses": true}`},
		{service("type: LoadBalancer"), `{"selector": {"app": "web"}}`, "spec.type: publishes nothing"},
		{service("ports: [{port: 9, protocol: SCTP}]"), `{"selector": {"app": "web"}}`, "spec.ports[0]: is left out"},
		{object("v1", "Service", "spec: {type: ExternalName, externalName: DB.example.com., ports: [{port: 1}]}"), `{"externalName": "db.example.com"}`},
		{job + object("v1", "Service", "spec: {selector: {job-name: web}}"), `{"app": "web"}`},
		{
			deployment + http + inContainer + "env: [{name: PORT_HTTP, value: x}]" + service("ports: [{port: 80, targetPort: http}]"),
			`{"selector": {"app": "web"}, "ports": [{"protocol": "TCP", "port": 80, "targetPort": 8080}]}`,
		},
		{
			deployment + http + service("ports: [{port: 8080, targetPort: 90}]"),
			`{"selector": {"app": "web"}, "ports": [{"protocol": "TCP", "port": 8080, "targetPort": 90}]}`, "does not lead to 90",
		},

		{networkPolicy(""), `{"podSelector": {}, "policyTypes": ["Ingress"]}`},
		{networkPolicy("ingress: [{}], egress: [{}]"), `{"podSelector": {}, "policyTypes": ["Ingress", "Egress"], "ingress": [{}], "egress": [{}]}`},
		{networkPolicy("policyTypes: [Ingress], egress: [{}]"), `{"podSelector": {}, "policyTypes": ["Ingress"]}`, "spec.egress: is left out"},
		{networkPolicy("egress: [{ports: [{protocol: SCTP, port: 9}]}]"), `{"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}`, "SCTP stays closed"},
		{
			networkPolicy("podSelector: {matchLabels: {a: }}, ingress: [{from: [{podSelector: {}}, {namespaceSelector: {matchLabels: {team: ops}}}, {ipBlock: {cidr: 10.1.2.3/16, except: [10.1.0.0/24]}}], " +
				"ports: [{protocol: SCTP}, {port: 1, endPort: 9}, {protocol: UDP, port: dns}]}]"),
			`{"podSelector": {"matchLabels": {"a": ""}}, "policyTypes": ["Ingress"], "ingress": [{
				"from": [{"podSelector": {}}, {"namespaceSelector": {"matchLabels": {"team": "ops"}}}, {"ipBlock": {"cidr": "10.1.0.0/16", "except": ["10.1.0.0/24"]}}],
				"ports": [{"protocol": "TCP", "port": 1, "endPort": 9}, {"protocol": "UDP", "port": "dns"}]}]}`,
			"SCTP stays closed", "reads the labels of Tenants",
		},
	} {
		manifests, warnings, err := converted(c[0])
		require.NoError(t, err, c[0])
		require.JSONEq(t, c[1], string(manifests[len(manifests)-1].Spec), c[0])
		require.Len(t, strings.FieldsFunc(warnings, func(r rune) bool { return r == '\n' }), len(c[2:]), c[0])
		for _, warning := range c[2:] {
			require.Contains(t, warnings, warning)
		}
	}
}

func TestAContainerPortIsPrivateUnlessTheFilesPublishIt(t *testing.T) {
	const port = inContainer + "ports: [{containerPort: 80}]\n"
	for text, private := range map[string]bool{
		deployment + port: true,
		deployment + port + service("ports: [{port: 80}]"):                     true,
		deployment + port + service("type: NodePort, ports: [{port: 81}]"):     true,
		deployment + port + service("type: NodePort, ports: [{port: 80}]"):     false,
		deployment + port + service("type: LoadBalancer, ports: [{port: 80}]"): false,
		deployment + port + inPod + "hostNetwork: true":                        false,
		deployment + inContainer + "ports: [{containerPort: 80, hostPort: 8}]": false,
	} {
		manifests, _, err := converted(text)
		require.NoError(t, err, text)
		require.Equal(t, private, strings.Contains(string(manifests[0].Spec), `"private":true`), text)
	}
}

func TestAPolicyThatWouldMeanSomethingElseIsRefused(t *testing.T) {
	for spec, want := range map[string]string{
		"ingress: [{from: [null]}]":                   "spec.ingress[0].from[0]: is empty",
		"ingress: [{ports: [null]}]":                  "spec.ingress[0].ports[0]: is empty",
		"ingress: [{from: [{podSelector: }]}]":        "spec.ingress[0].from[0]: is empty",
		"ingress: [{form: []}]":                       "spec.ingress[0].form: unknown field",
		"podSelector: {matchLabels: {job-name: web}}": "spec.podSelector.matchLabels.job-name: cannot be honoured",
		"egress: [{ports: [{protocol: SCTP}]}, {ports: [{protocol: SCTP}, {port: 70000}]}]": "spec.egress[1].ports[1].port: 70000 is out of range",
	} {
		_, _, err := converted(networkPolicy(spec))
		require.ErrorContains(t, err, "k.yaml:3: "+want)
	}
}
