// Package keyring encrypts secrets for the log, which forgets nothing.
//
// Each version of a secret has a random key of its own. That is kept in the stream KEYS,
// wrapped under a key derived from the centre's authority, and is erased once the version is out of use.
package keyring

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// format is the first byte of a box and of a wrapped key. The rest is a nonce and AES-256-GCM.
	format   = 1
	keyBytes = 32
)

// ErrLost says that a version can never be read.
var ErrLost = errors.New("the centre has no key that opens it")

// Values are a secret's, by key.
type Values map[string][]byte

// Ring seals and opens secrets.
type Ring struct {
	bus     *bus.Bus
	wrapper []byte
	// recent has the keys that were read since the last sweep, by version.
	recent sync.Map
	// decided has the versions whose apply is known to be over, until a sweep notes that.
	decided sync.Map
	changed wake.Signal
}

// New returns the ring of a centre.
func New(b *bus.Bus, authority *identity.Authority) (*Ring, error) {
	wrapper, err := authority.Derive("skerry: the keys of secrets")
	return &Ring{bus: b, wrapper: wrapper, changed: wake.New()}, err
}

// Seal makes a new version of a secret. Nothing can open it until its wrapped key has been given to Store.
func (r *Ring) Seal(tenant, name string, values Values) (sealed schemas.Sealed, wrapped []byte) {
	sealed = schemas.Sealed{Version: strings.ToLower(rand.Text()), Keys: slices.AppendSeq([]string{}, maps.Keys(values))}
	slices.Sort(sealed.Keys)
	var plain []byte
	for _, key := range sealed.Keys {
		plain = append(binary.AppendUvarint(plain, uint64(len(values[key]))), values[key]...)
	}
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // it never fails
	sealed.Box = base64.StdEncoding.EncodeToString(encrypt(key, plain, binding(tenant, name, sealed)))
	return sealed, encrypt(r.wrapper, key, sealed.Version)
}

// Open returns the values of one version.
func (r *Ring) Open(ctx context.Context, tenant, name string, sealed schemas.Sealed) (Values, error) {
	key, err := r.key(ctx, sealed.Version)
	if err != nil {
		return nil, err
	}
	box, _ := base64.StdEncoding.DecodeString(sealed.Box) // what does not decode does not decrypt
	plain, err := decrypt(key, box, binding(tenant, name, sealed))
	if err != nil {
		return nil, err
	}
	values := make(Values, len(sealed.Keys))
	for _, key := range sealed.Keys {
		size, n := binary.Uvarint(plain)
		values[key], plain = plain[n:n+int(size)], plain[n+int(size):]
	}
	return values, nil
}

func (r *Ring) key(ctx context.Context, version string) ([]byte, error) {
	cached, _ := r.recent.Load(version)
	if key, found := cached.([]byte); found {
		return key, nil
	}
	_, stored, err := find(ctx, r.bus, version)
	if err != nil {
		return nil, err
	}
	key, err := decrypt(r.wrapper, stored.Data, version)
	if err == nil {
		r.recent.Store(version, key)
	}
	return key, err
}

// binding keeps a box from being opened as another secret's, or with other names for its values.
func binding(tenant, name string, sealed schemas.Sealed) string {
	return strings.Join(append([]string{tenant, name, sealed.Version}, sealed.Keys...), "/")
}

func gcm(key []byte) cipher.AEAD {
	block, _ := aes.NewCipher(key)                 // it has keyBytes
	aead, _ := cipher.NewGCMWithRandomNonce(block) // the block is AES
	return aead
}

func encrypt(key, plain []byte, bound string) []byte {
	return gcm(key).Seal([]byte{format}, nil, plain, []byte(bound))
}

func decrypt(key, box []byte, bound string) ([]byte, error) {
	if len(box) == 0 {
		return nil, ErrLost
	}
	if box[0] > format {
		return nil, fmt.Errorf("it has format %d, and this program reads up to %d; run a newer skerry", box[0], format)
	}
	plain, err := gcm(key).Open(nil, nil, box[1:], []byte(bound))
	if err != nil {
		return nil, ErrLost
	}
	return plain, nil
}
