package ingresses_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/services/clusters/ingresses"
)

func TestAnAgentDialsOnlyWhatAMarkedIngressNames(t *testing.T) {
	west := &cluster{Cluster: shared(t, "west"), name: "west", t: t}
	west.namespace("guard")
	west.Apply(t, west.serving("guard", "web")+west.serving("guard", "private")+
		ingress("guard", "private", "", "", "private.test/=private")+ingress("guard", "web", marked, "", "web.test/=web"))
	other, _ := west.saying("other")
	client, err := kube.Open(west.Kubeconfig)
	require.NoError(t, err)
	mux := http.NewServeMux()
	ingresses.Start(t.Context(), mux, client, servertest.Logger(t))
	agent := httptest.NewServer(mux)
	defer agent.Close()
	refusal := func(path string) string {
		conn, err := relay.Switch(t.Context(), agent.Client().Transport, agent.URL+path)
		require.NoError(t, err)
		defer func() { _ = conn.Close() }()
		verdict, err := relay.Receive[relay.Verdict](conn, relay.MaxRequestBytes)
		require.NoError(t, err)
		return verdict.Error
	}
	offered := relay.PodPath("cluster/guard/web:80", "web-1", "", false)
	await.True(t, "the Pod is dialled", func() (bool, string) { why := refusal(offered); return why == "", why })
	for _, path := range []string{
		relay.PodPath("cluster/guard/private:80", "private-1", "", false), relay.PodPath("cluster/guard/web:80", "private-1", "", false),
		relay.PodPath("cluster/guard/web:80", west.PodIP, "", false), relay.PodPath("cluster/guard/web:80", "web-1", strconv.Itoa(other), false),
		relay.PodPath("cluster/guard/web:80", "web-1", "", true),
	} {
		require.Contains(t, refusal(path), "no ready Pod of a marked Ingress", path)
	}
	west.Kubectl(t, "annotate", "-n", "guard", "ingress", "web", "--overwrite", "skerry/global=false")
	await.True(t, "it is dialled no more", func() (bool, string) { why := refusal(offered); return why != "", why })
}
