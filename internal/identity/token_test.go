package identity_test

import (
	"encoding/base64"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/identity"
)

func FuzzToken(f *testing.F) {
	f.Add(`{"urls":["https://centre.example.com:7400"],"pin":"p","secret":"s","site":"harbour"}`)
	f.Add(`{"urls":["http://x"],"pin":"p","secret":"s"}`)
	f.Add("skerry1.")
	f.Fuzz(func(t *testing.T, text string) {
		for _, candidate := range []string{text, "skerry1." + base64.RawURLEncoding.EncodeToString([]byte(text))} {
			token, err := identity.ParseToken(candidate)
			if err != nil {
				if !errors.Is(err, identity.ErrMalformed) {
					t.Fatal(err)
				}
				continue
			}
			if token.Secret == "" || token.Pin == "" || !strings.HasPrefix(strings.ToLower(token.URLs[0]), "https://") {
				t.Fatalf("%+v was accepted", token)
			}
			// Escaping may take one past the limit.
			if again, err := identity.ParseToken(token.String()); len(token.String()) <= 4096 && (err != nil || !reflect.DeepEqual(again, token)) {
				t.Fatalf("%+v came back as %+v, %v", token, again, err)
			}
		}
	})
}
