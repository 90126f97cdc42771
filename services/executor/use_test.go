package executor_test

import (
	"testing"

	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/server/servertest"
)

func TestWhatTasksUseScalesTheirApp(t *testing.T) {
	for target, use := range map[string]sim.Use{
		"targetCPUUtilizationPercentage: 50": {CPUMillis: 1400},
		"targetBandwidth: 10M":               {InBits: 20e6, OutBits: 28e6},
	} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			c := servertest.Start(t, servertest.Defaults(t))
			n := c.Join("a/1")
			n.Machine.SetUse(c.Deploy("web", "resources: {cpu: 1}, autoscale: {maxReplicas: 9, "+target+"}")[0].RuntimeID, use)
			n.AwaitRunning(t, 3)
		})
	}
}
