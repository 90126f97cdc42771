package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// Only an admin's Webhook may post to a private address, so the receiver's machine has a public one, which only the centre's has a route to.
func TestADeployersWebhookReachesAPublicAddressWithOnlyItsTenantsEvents(t *testing.T) {
	t.Parallel()
	testhost.Need(t)
	f, centre := startOne(t, "--postgres", "off")
	receiver := testhost.NewMachine(t)
	shell(t, receiver, "ip address add "+outsideAddress+"/32 dev lo")
	shell(t, centre.Host, "ip route add "+outsideAddress+" via "+receiver.Address)
	listener, err := testhost.Within(placeOf(receiver).path, func() (net.Listener, error) { return net.Listen("tcp4", outsideAddress+":443") })
	require.NoError(t, err)
	secure, certificate := selfSigned(t, outsideAddress)
	received := make(chan string, 100)
	serve(t, tls.NewListener(listener, secure), func(_ http.ResponseWriter, r *http.Request) {
		var event schemas.CloudEvent
		_ = json.NewDecoder(r.Body).Decode(&event) // then it has no name
		received <- event.Data.Tenant + "/" + event.Data.Name
	})

	apply := f.command("apply", "-f", "-")
	apply.Env = append(apply.Env, "SKERRY_TOKEN="+f.skerry("token", "create", "--role", "deployer", "--tenant", "acme"))
	apply.Stdin = strings.NewReader(fmt.Sprintf(`---
{apiVersion: skerry/v1, kind: Secret, metadata: {name: hook}, spec: {stringData: {key: whsec_%s, ca.crt: %q}}}
---
{apiVersion: skerry/v1, kind: Webhook, metadata: {name: main}, spec: {url: "https://%s/", secretRef: {name: hook}, types: [configmap]}}`,
		strings.Repeat("A", 32), certificate, outsideAddress))
	testhost.Run(t, apply)
	for _, tenant := range []string{"other", "acme"} {
		f.put("{apiVersion: skerry/v1, kind: ConfigMap, metadata: {name: news, namespace: " + tenant + "}}")
	}
	hook := await.True(t, "an event is delivered", func() (bool, schemas.Webhook) {
		hook, err := f.api.Webhook(t.Context(), "acme", "main")
		return err == nil && hook.Delivered > 0, hook
	})
	require.False(t, hook.ByAdmin)
	require.Equal(t, "acme/news", <-received)
}
