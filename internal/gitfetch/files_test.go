package gitfetch

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/testhost/gittest"
)

// The seed is fixed unless -rapid.seed gives another.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestLinksAndSubmodulesLeadNowhereOutsideTheCommit(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t)
	outside := filepath.Join(filepath.Dir(repo.Dir), "outside.yaml")
	if err := os.WriteFile(outside, []byte("private"), 0o600); err != nil {
		t.Fatal(err)
	}
	id := repo.Commit(gittest.Files{
		"base/a.yaml": "a", "good/a.yaml": "-> ../base/a.yaml", "good/deep/B.YAML": "b", "good/.hidden/c.yaml": "c", "good/.d.yaml": "d",
		"good/folder": "-> ../base", "good/README.md": "-> " + outside, "current": "-> good",
		"absolute/a.yaml": "-> " + outside, "above/a.yaml": "-> ../../outside.yaml", "out": "-> ..", "loop/a.yaml": "-> a.yaml", "dangling/a.yaml": "-> none",
	})
	repo.Git("update-index", "--add", "--cacheinfo", "160000,"+id+",module/sub")
	repo.Git("commit", "--message", "m")
	r := remote(t, repo.URL())
	for path, want := range map[string]map[string]string{
		"good": {"good/a.yaml": "a", "good/deep/B.YAML": "b"}, "current": {"current/a.yaml": "a", "current/deep/B.YAML": "b"}, "base/a.yaml": {"base/a.yaml": "a"},
	} {
		if _, files, err := read(t, r, path); err != nil || !maps.Equal(files, want) {
			t.Errorf("%s has %v: %v", path, files, err)
		}
	}
	for path, want := range map[string]string{
		"absolute": "absolute/a.yaml is a symbolic link that leads out", "above": "above/a.yaml is a symbolic link that leads out", "out/outside.yaml": "leads out",
		"loop": "does not end", "dangling": "to something that is not in the commit", "module": "module/sub is a submodule", "module/sub/x": "is a submodule",
		"none": "none is not in the commit", "base/a.yaml/x": "is not in the commit",
	} {
		fails(t, r, path, want)
	}
}

func TestOneFolderManyTimesOverIsRefused(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t)
	for name, want := range map[string]string{"a.yaml": "there are over 10000 files", "a.txt": "too many files and folders"} {
		tree := repo.Feed(fmt.Sprintf("100644 blob %s\t%s\n", repo.Feed("x", "hash-object", "-w", "--stdin"), name), "mktree")
		for range 9 {
			var entries strings.Builder
			for i := range 10 {
				fmt.Fprintf(&entries, "040000 tree %s\t%d\n", tree, i)
			}
			tree = repo.Feed(entries.String(), "mktree")
		}
		repo.Git("update-ref", "refs/heads/main", repo.Git("commit-tree", "-m", "m", tree))
		fails(t, remote(t, repo.Serve(nil).URL), "", want)
	}
}

// packed is an object of a pack, which may claim any size.
func packed(kind byte, size uint64, base, data []byte) []byte {
	out := bytes.NewBuffer(binary.AppendUvarint([]byte{0x80 | kind<<4 | byte(size&15)}, size>>4))
	out.Write(base)
	deflater := zlib.NewWriter(out)
	_, _ = deflater.Write(data)
	_ = deflater.Close()
	return out.Bytes()
}

func packOf(count uint32, objects ...[]byte) []byte {
	pack := append(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), count), bytes.Join(objects, nil)...)
	sum := sha1.Sum(pack)
	return append(pack, sum[:]...)
}

// serving is a server with neither shallow fetches nor side bands, which sends what it is told to.
func serving(t *testing.T, tip string, send func(http.ResponseWriter)) *Remote {
	return remote(t, gittest.New(t).Serve(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet {
			w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
			_, _ = fmt.Fprintf(w, "001e# service=git-upload-pack\n0000003c%s HEAD\x00ofs-delta\n0000", tip)
		} else {
			w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
			_, _ = fmt.Fprint(w, "0008NAK\n")
			send(w)
		}
		return false
	}).URL)
}

func TestAPackIsRefusedByItsSizesBeforeItIsUnpacked(t *testing.T) {
	t.Parallel()
	const blob, delta = 3, 7
	tip, swelling := strings.Repeat("1", 40), binary.AppendUvarint([]byte{1}, 1<<40)
	for want, pack := range map[string][]byte{
		"over 200000 files":        packOf(1 << 30),
		"come to over 256 MiB":     packOf(1, packed(blob, 1<<40, nil, []byte("x"))),
		"its files come to over 2": packOf(2, packed(blob, 1, nil, []byte("x")), packed(delta, uint64(len(swelling)), make([]byte, 20), swelling)),
		"cannot be read":           packOf(1, packed(blob, 1, nil, make([]byte, 1<<20))),
	} {
		fails(t, serving(t, tip, func(w http.ResponseWriter) { _, _ = w.Write(pack) }), "", want)
	}
	fails(t, serving(t, tip, func(w http.ResponseWriter) {
		for zeros, err := make([]byte, 1<<20), error(nil); err == nil; {
			_, err = w.Write(zeros)
		}
	}), "", "over 100 MiB when packed")
}

func TestADamagedPackGivesAnErrorOrTheTrueFiles(t *testing.T) {
	t.Parallel()
	repo, long := gittest.New(t), strings.Repeat("a line that is in both\n", 50)
	want := map[string]string{"a.yaml": long + "a", "b/b.yaml": long + "b"}
	tip := repo.Commit(want)
	name := filepath.Join(t.TempDir(), "p")
	whole, err := os.ReadFile(name + "-" + repo.Feed("HEAD\n", "pack-objects", "--revs", "--delta-base-offset", name) + ".pack")
	if err != nil {
		t.Fatal(err)
	}
	packs := make(chan []byte, 1)
	r := serving(t, tip, func(w http.ResponseWriter) { _, _ = w.Write(<-packs) })
	packs <- whole
	if _, files, err := read(t, r, ""); !maps.Equal(files, want) {
		t.Fatalf("the whole pack gives %v", err)
	}
	rapid.Check(t, func(rt *rapid.T) {
		pack := bytes.Clone(whole)
		pack[rapid.IntRange(0, len(pack)-1).Draw(rt, "at")] = rapid.Byte().Draw(rt, "byte")
		packs <- pack[:len(pack)-rapid.SampledFrom([]int{0, 0, 0, 1, 30, 200}).Draw(rt, "cut")]
		if _, files, err := read(t, r, ""); err == nil && !maps.Equal(files, want) {
			rt.Fatalf("got %v", files)
		}
	})
}
