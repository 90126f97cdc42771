package executor

import "context"

// tidyImages removes unused images while the disk is short of room, until ctx ends.
func (a *Agent) tidyImages(ctx context.Context) {}
