package kinds_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func TestNetworkObjectsOfEqualMeaningHaveEqualBytes(t *testing.T) {
	for _, c := range [][3]string{
		{schemas.KindNetworkPolicy, "", "podSelector: {matchLabels: {}}, policyTypes: [Ingress], ingress: []"},
		{schemas.KindNetworkPolicy, "egress: [{ports: [{port: 80}]}]", "policyTypes: [Egress, Ingress], egress: [{to: [], ports: [{protocol: tcp, port: '80', endPort: 80}]}]"},
		{schemas.KindNetworkPolicy, "ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8}}]}]", "ingress: [{from: [{ipBlock: {cidr: 10.1.2.3/8}}]}]"},
		{schemas.KindService, "app: a, aliases: [b_1, c], ports: [{port: 80}]", "app: a, aliases: [C., web, b_1, c], ports: [{port: 80, targetPort: 80, protocol: TCP}]"},
		{schemas.KindAddressPool, "cidr: 10.0.0.0/26, sites: [a, b]", "cidr: 10.0.0.0/26, sites: [b, a, b]"},
	} {
		first := admitted(t, c[0], "web", c[1])
		require.Equal(t, first, admitted(t, c[0], "web", c[2]))
		again, err := kinds.Admit(first)
		require.NoError(t, err)
		require.Equal(t, first, again)
	}
}

func TestMistakesInNetworkObjects(t *testing.T) {
	for kind, cases := range map[string]map[string]string{
		schemas.KindNetworkPolicy: {
			"policyTypes: [ingress]":                                                    `spec.policyTypes[0]: "ingress" is not known`,
			"policyTypes: [Ingress], egress: [{}]":                                      "spec.egress: has no effect",
			"ingress: [{from: [{}]}]":                                                   "spec.ingress[0].from[0]: is empty",
			"egress: [{to: [{podSelector: {}, ipBlock: {cidr: 10.0.0.0/8}}]}]":          "spec.egress[0].to[0].ipBlock: cannot be set together",
			"egress: [{to: [{ipBlock: {cidr: 10.0.0.1}}]}]":                             "spec.egress[0].to[0].ipBlock.cidr: ",
			"egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [192.168.0.0/16]}}]}]": "spec.egress[0].to[0].ipBlock.except[0]: 192.168.0.0/16 is not a part",
			"ingress: [{ports: [{port: 0}]}]":                                           "spec.ingress[0].ports[0].port: 0 is out of range",
			"ingress: [{ports: [{port: 80-90}]}]":                                       `spec.ingress[0].ports[0].port: "80-90" is neither`,
			"ingress: [{ports: [{port: http, endPort: 90}]}]":                           "spec.ingress[0].ports[0].endPort: needs a port",
			"ingress: [{ports: [{port: 91, endPort: 90}]}]":                             "spec.ingress[0].ports[0].endPort: 90 is out of range",
			"ingress: [{ports: [{protocol: SCTP}]}]":                                    "spec.ingress[0].ports[0].protocol: ",
			"ingress: [" + strings.Repeat("{},", 65) + "]":                              "spec.ingress: has 65 entries",
		},
		schemas.KindService: {
			"":                                       "spec: is incomplete",
			"app: a, selector: {a: b}":               "spec.app: cannot be set together",
			"externalName: 10.0.0.1":                 "spec.externalName: \"10.0.0.1\" is an address",
			"app: a, aliases: ['a b']":               "spec.aliases[0]: ",
			"app: a, ports: [{port: 1}, {port: 1}]":  "spec.ports[1].port: 1/TCP is listed twice",
			"app: a, ports: [{targetPort: 1}]":       "spec.ports[0].port: 0 is out of range",
			"externalName: a.b, ports: [{port: 80}]": "spec.ports: has no effect",
		},
		schemas.KindAddressPool: {
			"": "spec.cidr: is required", "cidr: 'fd00::/16'": "not a range of IPv4", "cidr: 10.0.0.0/7": "/7 is out of range", "cidr: 10.0.0.0/27": "/27 is out of range",
			"cidr: 10.0.0.1/24": "write 10.0.0.0/24", "cidr: 127.1.0.0/16": "loopback", "cidr: 169.0.0.0/8": "link-local", "cidr: 239.0.0.0/8": "multicast",
		},
		schemas.KindApp: {
			"image: x, ports: [{containerPort: 1, hostPort: 1, private: true}]":       "spec.ports[0].private: cannot be set together",
			"image: x, hostNetwork: true, ports: [{containerPort: 1, private: true}]": "spec.ports[0].private: cannot hold",
		},
	} {
		for spec, want := range cases {
			_, err := kinds.Admit(written(t, kind, "web", spec))
			require.ErrorContains(t, err, want, spec)
			require.Len(t, err, 1, spec)
		}
	}
}
