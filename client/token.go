package client

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
)

// ParseToken returns the configuration in a token: the centre's addresses as they were when it was made, and its pin.
func ParseToken(token string) (Config, error) {
	var holds struct {
		URLs []string `json:"urls"`
		Pin  string   `json:"pin"`
	}
	token = strings.TrimSpace(token)
	encoded, ok := strings.CutPrefix(token, "skerry1.")
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil || json.Unmarshal(data, &holds) != nil || len(holds.URLs) == 0 || holds.Pin == "" {
		return Config{}, errors.New("this is not a Skerry token, or it was cut short; copy all that `skerry token create` printed")
	}
	return Config{Server: holds.URLs[0], Others: holds.URLs[1:], Token: token, Pin: holds.Pin}, nil
}

// FromToken is [New] with the configuration in a token.
func FromToken(token string) (*Client, error) {
	config, err := ParseToken(token)
	if err != nil {
		return nil, err
	}
	return New(config)
}
