package executor

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/schemas"
)

// The secrets are stored under a key of their own, which renewing the node's leaves alone. A node without any has neither file.
const (
	secretsFile     = "secrets.json"
	secretsKeyFile  = "secrets.key"
	secretsVersion  = 1
	secretsKeyBytes = 32
)

func secretsCipher(dataDir string) (cipher.AEAD, error) {
	key, err := os.ReadFile(filepath.Join(dataDir, secretsKeyFile))
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", secretsKeyFile, err)
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func loadSecrets(dataDir string) (secretValues, error) {
	box, found, err := atomicfile.Load[[]byte](filepath.Join(dataDir, secretsFile), secretsVersion)
	if !found {
		return nil, err
	}
	aead, err := secretsCipher(dataDir)
	if err != nil {
		return nil, err
	}
	var stored []schemas.SecretAnswer
	if plain, err := aead.Open(nil, nil, box, nil); err != nil || json.Unmarshal(plain, &stored) != nil {
		return nil, fmt.Errorf("%s is damaged, or does not go with %s", secretsFile, secretsKeyFile)
	}
	values := secretValues{}
	for _, value := range stored {
		values[value.SecretValue] = value.Data
	}
	return values, nil
}

func saveSecrets(dataDir string, values secretValues) error {
	if len(values) == 0 {
		return removeSecrets(dataDir)
	}
	aead, err := secretsCipher(dataDir)
	if err != nil {
		key := make([]byte, secretsKeyBytes)
		_, _ = rand.Read(key) // it never fails
		if err = atomicfile.Write(filepath.Join(dataDir, secretsKeyFile), key); err == nil {
			aead, err = secretsCipher(dataDir)
		}
	}
	if err != nil {
		return err
	}
	var stored []schemas.SecretAnswer
	for value, data := range values {
		stored = append(stored, schemas.SecretAnswer{SecretValue: value, Data: data})
	}
	plain, _ := json.Marshal(stored) // strings and bytes always encode
	return atomicfile.Save(filepath.Join(dataDir, secretsFile), secretsVersion, aead.Seal(nil, nil, plain, nil))
}

func removeSecrets(dataDir string) error { return removeFiles(dataDir, secretsKeyFile, secretsFile) }
