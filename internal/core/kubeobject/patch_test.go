package kubeobject_test

import (
	"flag"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/core/kubeobject"
	"github.com/skerry-edge/skerry/schemas"
)

// The seed is fixed unless -rapid.seed gives another.
func init() { _, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "2000") }

func value(t *rapid.T, depth int) any {
	switch rapid.IntRange(0, min(depth+2, 4)).Draw(t, "type") {
	case 0:
		return nil
	case 1, 2:
		return rapid.SampledFrom([]string{"x", "y"}).Draw(t, "text")
	case 3:
		return fields(t, depth-1)
	}
	return []any{value(t, depth-1)}
}

func fields(t *rapid.T, depth int) kubeobject.Fields {
	made := kubeobject.Fields{}
	for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 0, 2).Draw(t, "keys") {
		made[key] = value(t, depth)
	}
	return made
}

func TestMergingTakesNoSideAndLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := fields(t, 3), fields(t, 3)
		before := string(kubeobject.Encode(a)) + string(kubeobject.Encode(b))
		merged, conflict := kubeobject.Merge(a, b)
		mirrored, mirroredConflict := kubeobject.Merge(b, a)
		require.Equal(t, conflict, mirroredConflict)
		require.Equal(t, merged, mirrored)
		require.Equal(t, before, string(kubeobject.Encode(a))+string(kubeobject.Encode(b)))
		if conflict == "" {
			again, _ := kubeobject.Merge(merged, a)
			require.Equal(t, merged, again)
		}
	})
}

func TestAnyPatchFailsOrLeavesTheSameObject(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		object := fields(t, 3)
		object["kind"], object["metadata"] = "Thing", kubeobject.Fields{"name": "a"}
		override := &schemas.ClusterOverride{}
		for range rapid.IntRange(0, 3).Draw(t, "steps") {
			path := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "0", "1", "-", "-1", "", "metadata", "name"}), 1, 3).Draw(t, "path")
			override.JSONPatch = append(override.JSONPatch, schemas.PatchOperation{
				Op: rapid.SampledFrom([]string{"add", "remove", "replace"}).Draw(t, "op"), Path: "/" + strings.Join(path, "/"), Value: kubeobject.Encode(fields(t, 2)),
			})
		}
		if override.JSONPatch == nil {
			override.MergePatch = kubeobject.Encode(fields(t, 3))
		}
		if patched, err := kubeobject.Patch(kubeobject.Encode(object), override); err == nil {
			ref, _ := kubeobject.Identify(kubeobject.Decode(patched))
			require.Equal(t, kubeobject.Ref{Kind: "Thing", Name: "a"}, ref)
		} else {
			require.Nil(t, override.MergePatch, "a merge patch fits any object")
		}
	})
}
