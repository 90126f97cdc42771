package sim

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// imageBytes is the size of every simulated image.
const imageBytes = 1 << 20

// Pull fetches any image at once, unless it has Faults.
func (r *Runtime) Pull(_ context.Context, image string, _ *runtimes.Login, progress func(doneBytes, totalBytes int64)) error {
	name := runtimes.ShortName(image)
	r.mu.Lock()
	failure := r.faults[name].Pull
	if failure == "" && !slices.Contains(r.images, name) {
		r.images = append(r.images, name)
	}
	if r.mu.Unlock(); failure != "" {
		return fmt.Errorf("pull %s: %s", image, failure)
	}
	if progress != nil {
		progress(imageBytes, imageBytes)
	}
	return nil
}

// Images lists what has been pulled. A name has the same ID on every machine.
func (r *Runtime) Images(context.Context) ([]runtimes.Image, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	images := make([]runtimes.Image, len(r.images))
	for i, name := range r.images {
		images[i] = runtimes.Image{Name: name, ID: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(name))), SizeBytes: imageBytes}
	}
	return images, nil
}
