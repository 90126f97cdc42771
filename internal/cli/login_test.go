package cli_test

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

// provider is an identity provider whose device flow signs in a member of the group platform.
type provider struct {
	url string
	key *rsa.PrivateKey
}

func (p *provider) idToken(claims string) string {
	return oidctest.SignIDToken(p.key, "k", oidc.RS256, fmt.Sprintf(`{"iss": %q, "aud": "skerry", "sub": "1", "exp": %d, %s}`, p.url, time.Now().Add(time.Hour).Unix(), claims))
}

const engineer = `"email": "engineer@example.com", "groups": ["all", "platform"]`

func startProvider(t *testing.T, c *servertest.Centre) *provider {
	t.Helper()
	p, mux := &provider{}, http.NewServeMux()
	p.key, _ = rsa.GenerateKey(rand.Reader, 2048)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	p.url = server.URL
	mux.Handle("/", &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: p.key.Public(), KeyID: "k", Algorithm: oidc.RS256}}})
	for path, answer := range map[string]string{
		"/.well-known/openid-configuration": fmt.Sprintf(`{"issuer": "%s", "jwks_uri": "%[1]s/keys", "token_endpoint": "%[1]s/token", "device_authorization_endpoint": "%[1]s/device"}`, p.url),
		"/device":                           `{"device_code": "d", "user_code": "ABCD", "verification_uri": "https://example.com/device", "interval": 1}`,
		"/token":                            fmt.Sprintf(`{"access_token": "a", "token_type": "Bearer", "id_token": %q}`, p.idToken(engineer)),
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write([]byte(answer))
		})
	}
	c.Put(`{apiVersion: skerry/v1, kind: IdentityProvider, metadata: {name: company}, spec: {issuer: "` + p.url + `", clientID: skerry,
		grants: [{group: platform, role: operator}, {user: engineer@example.com, role: viewer, tenant: acme}]}}`)
	return p
}

func TestSigningInByTheDeviceFlowLastsWhileTheProviderStands(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	startProvider(t, c)
	settings := filepath.Join(t.TempDir(), "config.yaml")
	skerry := func(want string, args ...string) {
		t.Helper()
		cmd := exec.Command("skerry", args...)
		cmd.Env = append(os.Environ(), "SKERRY_CONFIG="+settings)
		if output, _ := cmd.CombinedOutput(); !strings.Contains(string(output), want) {
			t.Errorf("%v gives %s, want %q", args, output, want)
		}
	}
	skerry("--pin is missing", "login", c.Server.URL, "--oidc")
	skerry("enter the code ABCD", "login", c.Server.URL, "--oidc", "--pin", c.Server.Admin.Pin)
	skerry("engineer@example.com, operator; token", "whoami")
	skerry("as engineer@example.com, viewer of acme", "login", c.Server.URL, "--oidc", "--tenant", "acme")
	skerry("takes the role operator", "get", "nodes")
	if _, err := c.Delete(t.Context(), "identityproviders", "", "company"); err != nil {
		t.Fatal(err)
	}
	skerry("was revoked", "whoami")
}

func TestAnIDTokenThatIsNotRightSignsNobodyIn(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	p := startProvider(t, c)
	forger := provider{url: p.url}
	forger.key, _ = rsa.GenerateKey(rand.Reader, 2048)
	for want, request := range map[string]schemas.SignIn{
		"failed to verify signature": {IDToken: forger.idToken(engineer)},
		"malformed":                  {IDToken: "eyJhbGciOiJub25lIn0." + strings.Split(p.idToken(engineer), ".")[1] + "."},
		"expected audience":          {IDToken: p.idToken(engineer + `, "aud": "another"`)},
		"different provider":         {IDToken: p.idToken(engineer + `, "iss": "https://example.com"`)},
		"is expired":                 {IDToken: p.idToken(engineer + `, "exp": 1000`)},
		"has not verified":           {IDToken: p.idToken(engineer + `, "email_verified": false`)},
		"has no claim email":         {IDToken: p.idToken(`"groups": ["platform"]`)},
		`grant for "guest@`:          {IDToken: p.idToken(`"email": "guest@example.com", "groups": ["", "all"]`)},
		`grant for "engineer@`:       {IDToken: p.idToken(engineer), Role: schemas.RoleAdmin},
	} {
		request.Provider = "company"
		_, err := c.With("").SignIn(t.Context(), request)
		servertest.Refused(t, err, want)
	}
	if tokens, _ := c.Tokens(t.Context()); len(tokens) != 1 {
		t.Errorf("the tokens are %+v", tokens)
	}
}
