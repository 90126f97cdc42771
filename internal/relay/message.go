package relay

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
)

// packFrom is the size from which a message is compressed.
const packFrom = 8 << 10

// Encode returns a value as one message: its length in four bytes, high first, and then JSON, which may be gzipped.
func Encode[T any](value T) []byte {
	text, _ := json.Marshal(value) // messages are made of what always encodes
	message := bytes.NewBuffer(make([]byte, 4, 4+min(len(text), packFrom)))
	if len(text) < packFrom {
		message.Write(text)
	} else {
		packer, _ := gzip.NewWriterLevel(message, gzip.BestSpeed) // the level is valid
		_, _ = packer.Write(text)
		_ = packer.Close()
	}
	binary.BigEndian.PutUint32(message.Bytes(), uint32(message.Len()-4))
	return message.Bytes()
}

// Send writes one message.
func Send[T any](w io.Writer, value T) error {
	_, err := w.Write(Encode(value))
	return err
}

// Receive reads one message of up to so many bytes of JSON, and nothing beyond it.
func Receive[T any](r io.Reader, most int) (value T, err error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return value, err
	}
	size := int64(binary.BigEndian.Uint32(header[:]))
	if size > int64(most) {
		return value, fmt.Errorf("a message has %d bytes, and the limit is %d", size, most)
	}
	text, err := io.ReadAll(io.LimitReader(r, size))
	if err == nil && bytes.HasPrefix(text, []byte{0x1f, 0x8b}) {
		var unpacker *gzip.Reader
		if unpacker, err = gzip.NewReader(bytes.NewReader(text)); err == nil {
			text, err = io.ReadAll(io.LimitReader(unpacker, int64(most)))
		}
	}
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	return value, err
}
