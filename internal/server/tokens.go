package server

import (
	"errors"
	"io/fs"
	"os"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/schemas"
)

// writeTokens writes the admin's settings and any tokens for joining, and returns their
// secrets for the API to make valid. A file that is there keeps its secret, and
// gets today's addresses.
func (l *life) writeTokens() (map[string]schemas.TokenRequest, error) {
	template := identity.Token{URLs: l.urls, Pin: l.authority.Pin()}
	renew := func(old string) identity.Token {
		token := template
		if kept, err := identity.ParseToken(old); err == nil && kept.Pin == template.Pin {
			token.Secret = kept.Secret
		} else {
			token.Secret = identity.NewSecret()
		}
		return token
	}

	old, err := settings.Read(l.path(settings.FileName))
	if errors.Is(err, atomicfile.ErrNewer) {
		return nil, err
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.Log.Warn("writing the admin's settings afresh, with a new token", "error", err)
	}
	admin := renew(old.Token)
	l.admin = client.Config{Server: l.url, Token: admin.String(), Pin: admin.Pin}
	if err := l.writeSettings(l.place); err != nil {
		return nil, err
	}
	tokens := map[string]schemas.TokenRequest{admin.Secret: {Role: schemas.RoleAdmin}}
	keep := func(path string, request schemas.TokenRequest) (string, error) {
		text, _ := os.ReadFile(path) // absent at the first start
		token := renew(string(text))
		tokens[token.Secret] = request
		return token.String(), atomicfile.Write(path, []byte(token.String()+"\n"))
	}
	if l.JoinTokenFile != "" {
		if _, err := keep(l.JoinTokenFile, schemas.TokenRequest{Role: schemas.RoleNode}); err != nil {
			return nil, err
		}
	}
	if !l.hasGateway() {
		return tokens, nil
	}
	l.gatewayToken, err = keep(l.path(gatewayTokenFile), schemas.TokenRequest{Role: schemas.RoleGateway, Name: "the centre's own"})
	return tokens, err
}

func (l *life) writeSettings(p place) error {
	admin := l.admin
	for _, other := range p.others() {
		admin.Others = append(admin.Others, other.URL)
	}
	return settings.Write(l.path(settings.FileName), admin)
}
