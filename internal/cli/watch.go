package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/internal/wake"
)

const watchEvery = 200 * time.Millisecond

// watchPolicy applies a folder now and whenever it has changed, until ctx ends. It waits until the
// folder reads the same twice, as an editor may save in steps. A mistake is told once.
func (c *cli) watchPolicy(ctx context.Context, centre *client.Client, dir string) {
	var tried, seen string
	for {
		files, err := manifest.ReadPolicy(dir)
		now := fmt.Sprintf("%q %v", files, err)
		if now != tried && (now == seen || tried == "") {
			applied, err := c.applyPolicy(ctx, centre, dir)
			switch tried = now; {
			case ctx.Err() != nil:
			case passing(err):
				tried = "again"
			case err != nil:
				c.sayf("%s: %v", dir, err)
			default:
				c.sayf("%s: %s", dir, inForce(applied))
			}
		}
		if seen = now; !wake.Sleep(ctx, watchEvery) {
			return
		}
	}
}
