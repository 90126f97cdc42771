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

// Pull fetches any image at once.
func (r *Runtime) Pull(_ context.Context, image string, progress func(doneBytes, totalBytes int64)) error {
	name := runtimes.ShortName(image)
	r.mu.Lock()
	if !slices.Contains(r.images, name) {
		r.images = append(r.images, name)
	}
	r.mu.Unlock()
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
