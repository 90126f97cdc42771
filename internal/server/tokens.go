package server

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/schemas"
)

// writeTokens writes the admin's settings and any join token, and returns their
// secrets for the API to make valid. A file that is there keeps its secret, and
// gets today's addresses.
func (s *Server) writeTokens(template identity.Token) (map[string]schemas.TokenRequest, error) {
	renew := func(old string) identity.Token {
		token := template
		if kept, err := identity.ParseToken(old); err == nil && kept.Pin == template.Pin {
			token.Secret = kept.Secret
		} else {
			token.Secret = identity.NewSecret()
		}
		return token
	}

	path := filepath.Join(s.config.DataDir, settings.FileName)
	old, err := settings.Read(path)
	if errors.Is(err, atomicfile.ErrNewer) {
		return nil, err
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.config.Log.Warn("writing the admin's settings afresh, with a new token", "error", err)
	}
	admin := renew(old.Token)
	s.Admin = client.Config{Server: s.URL, Token: admin.String(), Pin: admin.Pin}
	if err := settings.Write(path, s.Admin); err != nil {
		return nil, err
	}
	tokens := map[string]schemas.TokenRequest{admin.Secret: {Role: schemas.RoleAdmin}}
	if s.config.JoinTokenFile == "" {
		return tokens, nil
	}
	text, _ := os.ReadFile(s.config.JoinTokenFile) // absent at the first start
	join := renew(string(text))
	tokens[join.Secret] = schemas.TokenRequest{Role: schemas.RoleNode}
	return tokens, atomicfile.Write(s.config.JoinTokenFile, []byte(join.String()+"\n"))
}
