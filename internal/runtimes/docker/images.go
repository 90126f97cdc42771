package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/image"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// pullMessage is one line of the engine's account of a pull.
type pullMessage struct {
	Layer    string        `json:"id"`
	Status   string        `json:"status"`
	Error    string        `json:"error"`
	Progress layerProgress `json:"progressDetail"`
}

type layerProgress struct {
	Current int64 `json:"current"`
	Total   int64 `json:"total"`
}

// Pull implements runtimes.Runtime.
func (r *Runtime) Pull(ctx context.Context, name string, progress func(doneBytes, totalBytes int64)) error {
	// The short name has a tag. Without one the engine would fetch them all.
	stream, err := r.engine.ImagePull(ctx, runtimes.ShortName(name), image.PullOptions{})
	if err == nil {
		defer func() { _ = stream.Close() }()
		err = followPull(stream, progress)
	}
	if err != nil {
		return fmt.Errorf("pull %s: %w", name, plain(err))
	}
	return nil
}

// followPull reads a pull's progress, and its error, which comes inside a successful response.
func followPull(stream io.Reader, progress func(doneBytes, totalBytes int64)) error {
	layers := map[string]layerProgress{}
	for decoder := json.NewDecoder(stream); ; {
		var message pullMessage
		switch err := decoder.Decode(&message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.Error != "":
			return errors.New(message.Error)
		case message.Status == "Downloading":
			layers[message.Layer] = message.Progress
		case message.Status == "Extracting", message.Status == "Download complete":
			size := max(layers[message.Layer].Total, message.Progress.Total)
			layers[message.Layer] = layerProgress{Current: size, Total: size}
		}
		var sum layerProgress
		for _, layer := range layers {
			sum.Current, sum.Total = sum.Current+layer.Current, sum.Total+layer.Total
		}
		progress(sum.Current, sum.Total)
	}
}

// Images implements runtimes.Runtime.
func (r *Runtime) Images(ctx context.Context) ([]runtimes.Image, error) {
	summaries, err := r.engine.ImageList(ctx, image.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list images: %w", err)
	}
	var images []runtimes.Image
	for _, summary := range summaries {
		for _, name := range slices.Concat(summary.RepoTags, summary.RepoDigests) {
			if !strings.HasPrefix(name, "<none>") {
				images = append(images, runtimes.Image{Name: runtimes.ShortName(name), ID: summary.ID, SizeBytes: summary.Size})
			}
		}
	}
	return images, nil
}
