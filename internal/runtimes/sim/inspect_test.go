package sim_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/contract"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
)

func TestInspector(t *testing.T) {
	contract.Inspect(t, contract.Machine{
		Image: "shell",
		Open: func(t *testing.T, _ runtimes.Owner) runtimes.Runtime {
			r := sim.New()
			if err := r.Pull(t.Context(), "shell", nil, nil); err != nil {
				t.Fatal(err)
			}
			return r
		},
		Started: func(r runtimes.Runtime, id string) {
			for line := range strings.FieldsSeq(contract.Output) {
				r.(*sim.Runtime).Print(id, line)
			}
		},
		Kill: func(_ *testing.T, r runtimes.Runtime, c runtimes.Container) { r.(*sim.Runtime).Exit(c.ID, 137) },
	}, nil)
}

func TestUseAddsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := sim.New()
		id := r.Plant("web")
		r.SetUse(id, sim.Use{CPUMillis: 500, InBits: 800})
		time.Sleep(4 * time.Second)
		r.SetUse(id, sim.Use{CPUMillis: 1000, MemoryBytes: 5, OutBits: 80})
		time.Sleep(time.Second)
		want := runtimes.Usage{At: time.Now(), CPU: 3 * time.Second, MemoryBytes: 5, Link: id, InBytes: 400, OutBytes: 10}
		if got, err := r.Usage(t.Context(), id); got != want || err != nil {
			t.Errorf("Usage() = %+v, %v", got, err)
		}
	})
}
