package process

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
)

// keyFile, in a task's folder, has the key to its secret variables. Commands that
// are run in the task need those for longer than the agent keeps its own copy.
const (
	keyFile  = "setting.key"
	keyBytes = 32
)

func newCipher(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// seal encrypts variables, none of which can hold a zero byte, under a new key.
func (f folder) seal(env []string) ([]byte, error) {
	if len(env) == 0 {
		return nil, nil
	}
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // it never fails
	aead, err := newCipher(key)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, []byte(strings.Join(env, "\x00")), nil), os.WriteFile(f.path(keyFile), key, 0o600)
}

func (f folder) unseal(box []byte) ([]string, error) {
	if len(box) == 0 {
		return nil, nil
	}
	key, err := os.ReadFile(f.path(keyFile))
	if err != nil {
		return nil, err
	}
	aead, err := newCipher(key)
	if err == nil {
		box, err = aead.Open(nil, nil, box, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("%s does not open the task's secret variables; restart its app", f.path(keyFile))
	}
	return strings.Split(string(box), "\x00"), nil
}
