// Package identity makes and reads tokens, and holds the centre's certificate authority.
package identity

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/url"
	"strings"
)

const (
	tokenPrefix   = "skerry1."
	maxTokenBytes = 4096
)

// Token is all that its holder needs: where the centre is, how to know it, and a secret to show it.
type Token struct {
	// URLs are the centre's addresses, to be tried in turn.
	URLs []string `json:"urls"`
	// Pin is the hash of the centre's certificate authority, as client.PinnedTLS takes it.
	Pin    string `json:"pin"`
	Secret string `json:"secret"`
	// Site is the only site that a join token admits, if it is so limited.
	Site string `json:"site,omitempty"`
	// Tenant is that of a deployer or viewer, for the command line to go by. The centre knows it itself.
	Tenant string `json:"tenant,omitempty"`
}

// NewSecret returns 128 random bits as text.
func NewSecret() string { return rand.Text() }

// Hash is what the centre keeps of a secret.
func Hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

func (t Token) String() string {
	encoded, _ := json.Marshal(t)
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(encoded)
}

// ErrMalformed is ParseToken's only error. It never quotes the token.
var ErrMalformed = errors.New("this is not a Skerry token, or it was cut short; copy all that `skerry token create` printed")

// ParseToken reads what Token.String writes.
func ParseToken(s string) (Token, error) {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(s), tokenPrefix)
	if !ok || len(s) > maxTokenBytes {
		return Token{}, ErrMalformed
	}
	var token Token
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(data, &token) != nil || token.Secret == "" || token.Pin == "" || len(token.URLs) == 0 {
		return Token{}, ErrMalformed
	}
	for _, address := range token.URLs {
		if parsed, err := url.Parse(address); err != nil || parsed.Scheme != "https" || parsed.Host == "" {
			return Token{}, ErrMalformed
		}
	}
	return token, nil
}
