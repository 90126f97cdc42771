package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"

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
func (r *Runtime) Pull(ctx context.Context, name string, login *runtimes.Login, progress func(doneBytes, totalBytes int64)) error {
	// The short name has a tag. Without one the engine would fetch them all.
	stream, err := r.engine.ImagePull(ctx, runtimes.ShortName(name), image.PullOptions{RegistryAuth: encode(login)})
	if err == nil {
		defer func() { _ = stream.Close() }()
		err = followPull(stream, progress)
	}
	if err != nil {
		return fmt.Errorf("pull %s: %w", name, plain(err))
	}
	return nil
}

func encode(login *runtimes.Login) string {
	if login == nil {
		return ""
	}
	auth, _ := registry.EncodeAuthConfig(registry.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken}) // strings always encode
	return auth
}

// refusedPattern has the registry's words, which older engines pass on as an error of their own.
var refusedPattern = regexp.MustCompile(`manifest unknown|denied|unauthorized|no basic auth credentials`)

// Resolve implements runtimes.Registry.
func (r *Runtime) Resolve(ctx context.Context, name string, login *runtimes.Login) (string, error) {
	found, err := r.engine.DistributionInspect(ctx, runtimes.ShortName(name), encode(login))
	switch {
	case err == nil:
		return found.Descriptor.Digest.String(), nil
	case errdefs.IsNotFound(err), errdefs.IsUnauthorized(err), errdefs.IsPermissionDenied(err), refusedPattern.MatchString(err.Error()):
		err = fmt.Errorf("%w: %w", runtimes.ErrRefused, plain(err))
	}
	return "", fmt.Errorf("look up %s: %w", name, plain(err))
}

// Tag implements runtimes.Registry.
func (r *Runtime) Tag(ctx context.Context, image, name string) error {
	if err := r.engine.ImageTag(ctx, runtimes.ShortName(image), runtimes.ShortName(name)); err != nil {
		return fmt.Errorf("name the image %s: %w", name, plain(err))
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
			if !strings.HasPrefix(name, "<none>") && !strings.HasPrefix(name, holderRepository) {
				images = append(images, runtimes.Image{Name: runtimes.ShortName(name), ID: summary.ID, SizeBytes: summary.Size})
			}
		}
	}
	return images, nil
}
