package sim_test

import (
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/contract"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/schemas"
)

func TestContract(t *testing.T) {
	machines := map[runtimes.Owner]*sim.Runtime{}
	contract.Run(t, contract.Machine{
		Image: "shell",
		Open: func(t *testing.T, owner runtimes.Owner) runtimes.Runtime {
			if machines[owner] == nil {
				machines[owner] = sim.New()
			}
			if err := machines[owner].Pull(t.Context(), "shell", nil, nil); err != nil {
				t.Fatal(err)
			}
			return machines[owner]
		},
		Started: func(r runtimes.Runtime, id string) {
			for _, line := range strings.Fields(contract.Output) {
				r.(*sim.Runtime).Print(id, line)
			}
		},
		Kill:   func(_ *testing.T, r runtimes.Runtime, c runtimes.Container) { r.(*sim.Runtime).Exit(c.ID, 137) },
		Vanish: func(_ *testing.T, r runtimes.Runtime, c runtimes.Container) { r.(*sim.Runtime).Vanish(c.ID) },
		HoldPort: func(_ *testing.T, r runtimes.Runtime) (int, func()) {
			return 20000, r.(*sim.Runtime).HoldPort(schemas.TakenPort{Port: 20000})
		},
	})
}
