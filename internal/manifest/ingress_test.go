package manifest_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	toWeb   = "{service: {name: web, port: {number: 80}}}"
	webRule = "{host: a.test, http: {paths: [{path: /, pathType: Prefix, backend: " + toWeb + "}]}}"
	webJSON = `"backends": [{"service": "web", "port": 80}]`
)

// ingress has its annotations on line 5, and its spec from line 7.
func ingress(annotations string, spec ...string) string {
	return fmt.Sprintf("apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata:\n  name: web\n  annotations: {%s}\nspec:\n  %s\n", annotations, strings.Join(spec, "\n  "))
}

func paths(host string, each ...string) string {
	return fmt.Sprintf("{host: '%s', http: {paths: [{%s, backend: %s}]}}", host, strings.Join(each, ", backend: "+toWeb+"}, {"), toWeb)
}

// backing is a workload and its Service, whose port is public already and so gives no warning.
var backing = "---\n" + deployment + service("type: NodePort, ports: [{name: http, port: 80}]")

func specOf(t *testing.T, manifests []schemas.Manifest, kind string) string {
	t.Helper()
	for _, m := range manifests {
		if m.Kind == kind {
			return string(m.Spec)
		}
	}
	require.Fail(t, "there is no "+kind)
	return ""
}

func TestWhatAnIngressBecomes(t *testing.T) {
	const nginx = "nginx.ingress.kubernetes.io/"
	// Each has the Route's spec, and a part of each warning.
	for _, c := range [][]string{
		{ingress("", "defaultBackend: "+toWeb), `{"hosts": ["*"], ` + webJSON + `}`},
		{ingress("", "defaultBackend: {service: {name: web, port: {name: http}}}", "rules: [{host: A.test}]"), `{"hosts": ["a.test"], "backends": [{"service": "web", "port": "http"}]}`},
		{
			ingress("", "rules: ["+paths("a.test", "path: /a/, pathType: Exact", "path: /b/, pathType: Prefix", "path: /c/*, pathType: ImplementationSpecific")+", "+paths("", "path: /*")+"]"),
			`{"hosts": ["*", "a.test"], "rules": [{"hosts": ["a.test"], "path": {"exact": "/a/"}, ` + webJSON + `}, {"hosts": ["a.test"], "path": {"prefix": "/b"}, ` + webJSON + `},
				{"hosts": ["a.test"], "path": {"prefix": "/c"}, ` + webJSON + `}, {"hosts": ["*"], ` + webJSON + `}]}`,
		},
		{
			strings.Replace(ingress("", "backend: {serviceName: web, servicePort: 80}", "rules: [{host: a.test, http: {paths: [{backend: {serviceName: web, servicePort: http}}]}}]"), "networking.k8s.io/v1", "extensions/v1beta1", 1),
			`{"hosts": ["a.test"], ` + webJSON + `, "rules": [{"backends": [{"service": "web", "port": "http"}]}]}`,
		},
		{
			ingress("cert-manager.io/cluster-issuer: le, "+nginx+"ssl-redirect: 'true', "+nginx+"backend-protocol: GRPC", "rules: ["+webRule+", {host: b.test}]",
				"tls: [{hosts: [a.test], secretName: s}, {hosts: [b.test], secretName: s}]"),
			`{"hosts": ["a.test", "b.test"], "rules": [{"hosts": ["a.test"], "backends": [{"service": "web", "port": 80, "protocol": "HTTP2"}]}],
				"tls": [{"hosts": ["a.test", "b.test"], "secretName": "s", "issuer": "le"}], "httpsRedirect": true}`,
		},
		{
			ingress(nginx+"force-ssl-redirect: true", "defaultBackend: "+toWeb, "rules: [{host: a.x.test}, {host: b.x.test}, {host: c.b.x.test}]",
				"tls: [{secretName: rest}, {hosts: ['*.x.test'], secretName: wild}, {hosts: [b.x.test], secretName: own}]"),
			`{"hosts": ["a.x.test", "b.x.test", "c.b.x.test"], ` + webJSON + `, "httpsRedirect": true,
				"tls": [{"hosts": ["a.x.test"], "secretName": "wild"}, {"hosts": ["b.x.test"], "secretName": "own"}, {"hosts": ["c.b.x.test"], "secretName": "rest"}]}`,
		},
		{
			ingress("", "rules: ["+paths("", "path: /a")+", "+paths("b.test", "path: /b")+"]", "tls: [{hosts: [a.test], secretName: s}]"),
			`{"hosts": ["*", "a.test", "b.test"], "tls": [{"hosts": ["a.test"], "secretName": "s"}],
				"rules": [{"hosts": ["*", "a.test"], "path": {"prefix": "/a"}, ` + webJSON + `}, {"hosts": ["b.test"], "path": {"prefix": "/b"}, ` + webJSON + `}]}`,
		},
		{
			ingress(nginx+"ssl-redirect: 'true', "+nginx+"use-regex: 'false', "+nginx+"proxy-body-size: 8m, owner: ops", "ingressClassName: nginx", "rules: ["+webRule+"]",
				"tls:", "- {hosts: [a.test]}", "- {hosts: [z.test], secretName: s}"),
			`{"hosts": ["a.test"], "rules": [{` + webJSON + `}]}`,
			"proxy-body-size", "k.yaml:7: spec.ingressClassName: is left out", "k.yaml:10: spec.tls[0]: is left out: it has no secretName",
			`k.yaml:11: spec.tls[1].hosts[0]: is left out: no rule is for "z.test"`, "k.yaml:11: spec.tls[1]: is left out",
		},
	} {
		manifests, warnings, err := converted(c[0] + backing)
		require.NoError(t, err, c[0])
		require.JSONEq(t, c[1], specOf(t, manifests, schemas.KindRoute), c[0])
		require.Len(t, strings.FieldsFunc(warnings, func(r rune) bool { return r == '\n' }), len(c)-2, warnings)
		for _, want := range c[2:] {
			require.Contains(t, warnings, want)
		}
	}
}

func TestAnIngressIsRefusedAtItsOwnLineAndField(t *testing.T) {
	for text, want := range map[string]string{
		ingress("", "rules: []"): "k.yaml:6: spec: leads to no Service",
		ingress("", "rules:", "- "+webRule, "- "+paths("http://b.test", "path: /")):                 "k.yaml:9: spec.rules[1].host: ",
		ingress("", "rules:", "- "+webRule, "- "+paths("b.test", "path: /", "path: api")):           "k.yaml:9: spec.rules[1].http.paths[1].path: ",
		ingress("", "rules:", "- "+paths("a.test", "path: '/api(/|$)(.*)'")):                        "k.yaml:8: spec.rules[0].http.paths[0].path: cannot be honoured",
		ingress("", "rules:", "- "+paths("a.test", "pathType: prefix")):                             "k.yaml:8: spec.rules[0].http.paths[0].pathType: ",
		ingress("", "rules:", "- "+webRule, "-"):                                                    "spec.rules[1]: is empty",
		ingress("", "defaultBackend:", "  resource: {kind: Bucket, name: b}"):                       "k.yaml:8: spec.defaultBackend.resource: cannot be honoured",
		ingress("", "defaultBackend:", "  service: {name: web}"):                                    "k.yaml:8: spec.defaultBackend.service.port: needs either",
		ingress("", "defaultBackend:", "  service: {port: {number: 80}}"):                           "k.yaml:8: spec.defaultBackend.service.name: is required",
		ingress("", "defaultBackend:", "  service: {name: W_, port: {number: 80}}"):                 "k.yaml:8: spec.defaultBackend.service.name: ",
		ingress("", "defaultBackend:", "  service: {name: web, port: {number: 70000}}"):             "k.yaml:8: spec.defaultBackend.service.port.number: ",
		ingress("", "rules: ["+webRule+"]", "tls:", "- {}", "- {secretName: S_}"):                   "k.yaml:10: spec.tls[1].secretName: ",
		ingress("", "rules: ["+webRule+"]", "ingressClassName: nginx-internal"):                     "k.yaml:8: spec.ingressClassName: cannot be honoured",
		ingress("cert-manager.io/cluster-issuer: L_", "rules: ["+webRule+"]", "tls: [{hosts: []}]"): "k.yaml:5: metadata.annotations",

		object("networking.k8s.io/v1", "ingress", "spec: {}"):                                                               `k.yaml:3: kind: "ingress" is not a kind of "networking.k8s.io/v1"; write Ingress`,
		ingress("", "defaultBackend: "+toWeb) + object("v1", "Service", "spec: {type: ExternalName, externalName: b.test}"): "k.yaml:7: spec.defaultBackend.service.name: cannot be honoured",
	} {
		_, _, err := converted(text)
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "\n", "one mistake is told once")
	}
}

func TestAnAnnotationThatGuardsOrChangesAnIngressIsRefused(t *testing.T) {
	const nginx = "nginx.ingress.kubernetes.io/"
	for _, annotation := range []string{
		nginx + "rewrite-target: /", nginx + "use-regex: 'true'", nginx + "auth-url: x", nginx + "auth-tls-secret: x", nginx + "whitelist-source-range: 10.0.0.0/8",
		nginx + "denylist-source-range: 10.0.0.0/8", nginx + "configuration-snippet: x", nginx + "canary: 'true'", nginx + "backend-protocol: HTTPS", nginx + "ssl-passthrough: 'true'",
		nginx + "force-ssl-redirect: 'true'", "kubernetes.io/ingress.allow-http: 'false'", "traefik.ingress.kubernetes.io/router.middlewares: x", "haproxy.org/allow-list: x",
		"alb.ingress.kubernetes.io/auth-type: oidc", "alb.ingress.kubernetes.io/scheme: internal", "konghq.com/plugins: x",
	} {
		_, _, err := converted(ingress(annotation, "rules: ["+webRule+"]"))
		name, _, _ := strings.Cut(annotation, ":")
		require.ErrorContains(t, err, "k.yaml:5: ", annotation)
		require.Regexp(t, name+`.{0,2}: cannot be honoured`, err.Error())
	}
}

func TestAnIngressPublishesOnlyThePortThatItLeadsTo(t *testing.T) {
	workload := deployment + inContainer + "ports: [{name: site, containerPort: 8080}, {name: admin, containerPort: 9000}]" +
		service("ports: [{name: http, port: 80, targetPort: site}, {name: admin, port: 90, targetPort: 9000}]")
	for backend, want := range map[string]struct {
		private bool
		warning string
	}{
		"web, port: {number: 80}":   {false, `i.yaml:7: spec.defaultBackend.service.port.number: publishes the port 8080 of Deployment "web"`},
		"web, port: {name: http}":   {false, "publishes the port 8080"},
		"web, port: {number: 8080}": {true, `Service "web" has no TCP port "8080"`},
		"other, port: {number: 80}": {true, "publishes no port"},
	} {
		var set manifest.Set
		set.Read("i.yaml", strings.NewReader(ingress("", "defaultBackend: {service: {name: "+backend+"}}")))
		set.Read("k.yaml", strings.NewReader(workload))
		manifests, err := set.Manifests()
		require.NoError(t, err)
		var app schemas.AppSpec
		require.NoError(t, json.Unmarshal([]byte(specOf(t, manifests, schemas.KindApp)), &app))
		require.Equal(t, []bool{want.private, true}, []bool{app.Ports[0].Private, app.Ports[1].Private}, backend)
		require.Len(t, set.Warnings(), 1)
		require.Contains(t, set.Warnings()[0], want.warning)
	}
}
