// Package backup writes the log to files, and loads it from them.
//
// A file is a gzipped tar. Its first entry is the Header; then come the centre's key, the keys
// of secrets and some snapshots, unless it is an archive; and then the records, in entries of many lines:
// SEQUENCE WRITER JSON.
package backup

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	formatVersion = 2

	headerEntry    = "skerry.json"
	keyEntry       = "ca.key"
	secretPrefix   = "keys/"
	snapshotPrefix = "snapshots/"
	logPrefix      = "log/"

	batchBytes    = 4 << 20
	maxEntryBytes = 1 << 30
)

// Header says what a file holds: the records from First to Last, which are none if First is the greater.
type Header struct {
	Version int       `json:"v"`
	Fleet   string    `json:"fleet"`
	Taken   time.Time `json:"taken"`
	First   uint64    `json:"first"`
	Last    uint64    `json:"last"`
	// Archive is set if it holds nothing else.
	Archive bool `json:"archive,omitempty"`
}

// sink takes what a file holds, in its order. Any of its functions may be nil.
type sink struct {
	header   func(Header) error
	key      func([]byte) error
	secret   func(version string, wrapped []byte) error
	snapshot func(seq uint64, record string, data []byte) error
	record   func(seq uint64, writer state.Writer, data []byte) error
}

// write makes a file of what fill gives to a sink.
func write(w io.Writer, header Header, fill func(sink) error) error {
	zip, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // that is a level
	entries := tar.NewWriter(zip)
	put := func(name string, data []byte) error {
		if err := entries.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(data)), ModTime: header.Taken}); err != nil {
			return err
		}
		_, err := entries.Write(data)
		return err
	}
	header.Version = formatVersion
	encoded, _ := json.Marshal(header) // numbers and strings always encode
	if err := put(headerEntry, encoded); err != nil {
		return err
	}
	var lines []byte
	err := fill(sink{
		key:    func(data []byte) error { return put(keyEntry, data) },
		secret: func(version string, wrapped []byte) error { return put(secretPrefix+version, wrapped) },
		snapshot: func(seq uint64, record string, data []byte) error {
			return put(fmt.Sprintf("%s%d.%s.gz", snapshotPrefix, seq, record), data)
		},
		record: func(seq uint64, writer state.Writer, data []byte) (err error) {
			if lines = fmt.Appendf(lines, "%d %s %s\n", seq, writer, data); len(lines) >= batchBytes || seq == header.Last {
				err, lines = put(logPrefix+strconv.FormatUint(seq, 10), lines), lines[:0]
			}
			return err
		},
	})
	if err != nil {
		return err
	}
	return cmp.Or(entries.Close(), zip.Close())
}

var errEnough = errors.New("the rest is not wanted")

// read passes a file to a sink, and returns nil only if it was whole and undamaged.
func read(path string, to sink) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	damaged := func(cause error) error {
		return fmt.Errorf("%s is damaged, or is not from skerry backup (%w); use another copy", path, cause)
	}
	zip, err := gzip.NewReader(file)
	if err != nil {
		return damaged(err)
	}
	r := reader{to: to}
	for entries := tar.NewReader(zip); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		var data []byte
		if err == nil {
			data, err = io.ReadAll(io.LimitReader(entries, maxEntryBytes))
		}
		if err == nil {
			err = r.take(entry.Name, data)
		}
		switch {
		case r.Version > formatVersion:
			return fmt.Errorf("%s has format %d, and this program reads up to %d; run a newer skerry", path, r.Version, formatVersion)
		case err != nil:
			return damaged(err)
		case r.refusal != nil:
			return r.refusal
		}
	}
	if _, err := io.Copy(io.Discard, zip); err != nil || r.Version == 0 || r.next != r.Last+1 {
		return damaged(cmp.Or(err, errors.New("it ends before its last record")))
	}
	return nil
}

type reader struct {
	Header
	to   sink
	next uint64
	// refusal is the sink's own error.
	refusal error
}

func (r *reader) take(name string, data []byte) error {
	switch {
	case r.Version == 0:
		if name != headerEntry || json.Unmarshal(data, &r.Header) != nil || r.Version == 0 {
			return errors.New("it has no header")
		}
		if r.next = r.First; r.to.header != nil {
			r.refusal = r.to.header(r.Header)
		}
	case name == keyEntry && r.to.key != nil:
		r.refusal = r.to.key(data)
	case strings.HasPrefix(name, secretPrefix) && r.to.secret != nil:
		if schemas.CheckName(name[len(secretPrefix):]) != nil {
			return fmt.Errorf("it has a key named %.80q", name)
		}
		r.refusal = r.to.secret(name[len(secretPrefix):], data)
	case strings.HasPrefix(name, snapshotPrefix) && r.to.snapshot != nil:
		var seq uint64
		var record string
		if _, err := fmt.Sscan(strings.ReplaceAll(name[len(snapshotPrefix):], ".", " "), &seq, &record); err != nil || schemas.CheckName(record) != nil {
			return fmt.Errorf("it has a snapshot named %.80q", name)
		}
		r.refusal = r.to.snapshot(seq, record, data)
	case strings.HasPrefix(name, logPrefix):
		for line := range bytes.Lines(data) {
			fields := bytes.SplitN(bytes.TrimSuffix(line, []byte("\n")), []byte(" "), 3)
			if len(fields) != 3 || string(fields[0]) != strconv.FormatUint(r.next, 10) || schemas.CheckName(string(fields[1])) != nil {
				return fmt.Errorf("record %d is missing", r.next)
			}
			if r.to.record != nil && r.refusal == nil {
				r.refusal = r.to.record(r.next, state.Writer(fields[1]), fields[2])
			}
			r.next++
		}
	}
	return nil
}

func readHeader(path string) (header Header, err error) {
	err = read(path, sink{header: func(h Header) error {
		header = h
		return errEnough
	}})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return header, err
}
