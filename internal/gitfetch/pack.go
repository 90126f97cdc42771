package gitfetch

import (
	"context"
	"encoding/binary"
	"io"
	"os"

	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// The bounds on all of a commit's objects, as each must be unpacked to learn its ID.
const (
	maxObjects       = 200_000
	maxInflatedBytes = 256 << 20
)

// openPack indexes a pack, which stays on disk.
func openPack(ctx context.Context, file *os.File) (objects, error) {
	pack := packFile{file, ctx}
	if err := weigh(pack); err != nil {
		return nil, err
	}
	if _, err := pack.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	var indexer idxfile.Writer
	parser, err := packfile.NewParser(packfile.NewScanner(pack), &indexer)
	if err == nil {
		_, err = parser.Parse()
	}
	if err != nil {
		return nil, damaged(err)
	}
	index, err := indexer.Index()
	if err != nil {
		return nil, damaged(err)
	}
	return packfile.NewPackfileWithCache(index, nil, pack, cache.NewObjectLRU(localCacheBytes), 0).Get, nil
}

// weigh refuses a pack by the sizes that its objects claim, before any memory is taken for them. The library holds them to those claims.
func weigh(pack io.ReadSeeker) error {
	if _, err := pack.Seek(0, io.SeekStart); err != nil {
		return err
	}
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	if err != nil {
		return damaged(err)
	} else if count > maxObjects {
		return tooLarge("it has over %d files and folders", maxObjects)
	}
	left := uint64(maxInflatedBytes)
	take := func(size uint64) error {
		if size > left {
			return tooLarge("its files come to over %d MiB", maxInflatedBytes>>20)
		}
		left -= size
		return nil
	}
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return damaged(err)
		}
		if err := take(uint64(header.Length)); err != nil {
			return err
		}
		var start deltaStart
		if _, _, err := scanner.NextObject(&start); err != nil {
			return damaged(err)
		}
		if header.Type.IsDelta() {
			if err := take(start.resultBytes()); err != nil {
				return err
			}
		}
	}
	return nil
}

// deltaStart keeps the sizes that a delta begins with: its base's, and its result's.
type deltaStart []byte

func (d *deltaStart) Write(p []byte) (int, error) {
	*d = append(*d, p[:min(len(p), 2*binary.MaxVarintLen64-len(*d))]...)
	return len(p), nil
}

// resultBytes is past any limit if it cannot be read.
func (d deltaStart) resultBytes() uint64 {
	if _, skip := binary.Uvarint(d); skip > 0 {
		if size, n := binary.Uvarint(d[skip:]); n > 0 {
			return size
		}
	}
	return maxInflatedBytes + 1
}

// packFile is a billy.File whose reads fail once a context has ended, which is how the library is stopped.
type packFile struct {
	*os.File
	ctx context.Context
}

func (f packFile) Read(p []byte) (int, error) {
	if err := f.ctx.Err(); err != nil {
		return 0, err
	}
	return f.File.Read(p)
}

func (packFile) Lock() error   { return nil }
func (packFile) Unlock() error { return nil }
