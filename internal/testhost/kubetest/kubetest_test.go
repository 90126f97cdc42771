package kubetest_test

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/kubetest"
)

const web = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: nobody}
`

func TestClusterRunsADeploymentAndOutlivesItsAPIServer(t *testing.T) {
	c := kubetest.Start(t, kubetest.Options{Controllers: true, Nodes: 1})
	shows := func(want string, args ...string) {
		t.Helper()
		await.True(t, "kubectl shows "+want, func() (bool, string) {
			got, err := c.Command(args...).CombinedOutput() // a filter fails on a slice that has no endpoints yet
			return err == nil && strings.TrimSpace(string(got)) == want, string(got)
		})
	}
	c.Apply(t, web)
	shows(c.PodIP, "get", "endpointslices", "-o", "jsonpath={.items[*].endpoints[?(@.conditions.ready==true)].addresses[0]}")
	if got := c.Kubectl(t, "logs", "deployment/web"); !strings.HasPrefix(got, "log of default/web-") {
		t.Errorf("logs: %q", got)
	}
	shell := c.Command("exec", "-i", "deployment/web", "--", "sh", "-c", "tr a-z A-Z; exit 7")
	shell.Stdin = strings.NewReader("hello")
	out, err := shell.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 7 || string(out) != "HELLO" {
		t.Errorf("exec: %q, %v", out, err)
	}
	c.Kubectl(t, "delete", "deployment", "web")
	shows("", "get", "pods", "-o", "name")

	account := c.AccountKubeconfig(t, "default", "nobody")
	c.StopAPI()
	c.StartAPI(t)
	out, _ = c.Command("--kubeconfig", account, "get", "pods").CombinedOutput()
	if !strings.Contains(string(out), `User "system:serviceaccount:default:nobody" cannot list`) {
		t.Errorf("an account without rights: %s", out)
	}
}
