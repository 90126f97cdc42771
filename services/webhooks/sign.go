package webhooks

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// The form of a key is that of the Standard Webhooks specification.
const (
	keyPrefix   = "whsec_"
	minKeyBytes = 24
	maxKeyBytes = 64
	maxKeys     = 4
)

// keys each sign a delivery, so that an endpoint can move from one to the next.
type keys [][]byte

// parseKeys quotes no part of the text in its error.
func parseKeys(text string) (all keys, _ error) {
	const remedy = "make one with: echo " + keyPrefix + "$(openssl rand -base64 32)"
	for field := range strings.FieldsSeq(text) {
		encoded, prefixed := strings.CutPrefix(field, keyPrefix)
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
		if !prefixed || err != nil || len(key) < minKeyBytes || len(key) > maxKeyBytes {
			return nil, fmt.Errorf("its %s is not %s and %d to %d bytes in base64; %s", schemas.WebhookKey, keyPrefix, minKeyBytes, maxKeyBytes, remedy)
		}
		all = append(all, key)
	}
	switch {
	case len(all) == 0:
		return nil, fmt.Errorf("it has no entry named %s; %s", schemas.WebhookKey, remedy)
	case len(all) > maxKeys:
		return nil, fmt.Errorf("its %s has %d keys; keep up to %d", schemas.WebhookKey, len(all), maxKeys)
	}
	return all, nil
}

// sign returns the header webhook-signature.
func (all keys) sign(id, timestamp string, body []byte) string {
	signatures := make([]string, len(all))
	for i, key := range all {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		signatures[i] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	return strings.Join(signatures, " ")
}
