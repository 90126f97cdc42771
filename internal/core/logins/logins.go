// Package logins reads the registry credentials in a Docker config.json.
// Its errors never quote the file.
package logins

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// Login is the credentials for one registry.
type Login struct {
	Username, Password, IdentityToken string
}

// Logins are by HOST[:PORT][/PATH]. A part of the host's name may be *.
type Logins map[string]Login

type config struct {
	Auths map[string]entry `json:"auths"`
}

type entry struct {
	Username      string `json:"username,omitempty"`
	Password      string `json:"password,omitempty"`
	Auth          string `json:"auth,omitempty"`
	IdentityToken string `json:"identitytoken,omitempty"`
}

// Parse reads a config.json, which must hold some credentials.
func Parse(data []byte) (Logins, error) {
	var file config
	if json.Unmarshal(data, &file) != nil {
		return nil, errors.New(`is not a Docker config.json; give JSON such as {"auths": {"HOST": {"username": "…", "password": "…"}}}`)
	}
	logins := Logins{}
	for _, address := range slices.Sorted(maps.Keys(file.Auths)) {
		e := file.Auths[address]
		login := Login{Username: e.Username, Password: e.Password, IdentityToken: e.IdentityToken}
		if e.Auth != "" {
			pair, err := base64.StdEncoding.DecodeString(e.Auth)
			var paired bool
			if login.Username, login.Password, paired = strings.Cut(string(pair), ":"); err != nil || !paired {
				return nil, errors.New("has an auth field that is not USER:PASSWORD in base64; correct it, or give username and password")
			}
		}
		if login != (Login{}) {
			logins[scope(address)] = login
		}
	}
	if len(logins) == 0 {
		return nil, errors.New("has no credentials under auths, as when Docker keeps them in a credential store; use skerry create secret NAME --registry HOST")
	}
	return logins, nil
}

// Encode returns a config.json with one login.
func Encode(registry, username, password string) []byte {
	data, _ := json.Marshal(config{Auths: map[string]entry{registry: {Username: username, Password: password}}}) // strings always encode
	return data
}

// CheckRegistry says why no image could get a login that is stored under an address.
func CheckRegistry(address string) error {
	image := strings.ReplaceAll(scope(address), "*", "any") + "/image"
	if _, found := (Logins{scope(address): {}}).For(image); !found {
		return fmt.Errorf("%.80q is not how an image names its registry; write HOST[:PORT], such as ghcr.io or docker.io", address)
	}
	return nil
}

// scope reduces an address to the form that images have. Docker writes some as URLs, with the version of the API.
func scope(address string) string {
	_, rest, isURL := strings.Cut(address, "://")
	host, within, _ := strings.Cut(cmp.Or(rest, address), "/")
	within = strings.Trim(within, "/")
	if version, after, _ := strings.Cut(within, "/"); (version == "v1" || version == "v2") && (isURL || after == "") {
		within = after
	}
	return strings.TrimSuffix(Registry(host)+"/"+within, "/")
}

// Registry is a HOST[:PORT] as images have it: in lower case, and with one name for Docker Hub.
func Registry(host string) string {
	switch host = strings.ToLower(host); host {
	case "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com":
		return "docker.io"
	}
	return host
}

// For returns the login whose scope fits an image most closely.
func (l Logins) For(image string) (login Login, found bool) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return Login{}, false
	}
	host, best := scope(reference.Domain(named)), -1
	for _, address := range slices.Sorted(maps.Keys(l)) {
		pattern, within, _ := strings.Cut(address, "/")
		if within != "" && !strings.HasPrefix(reference.Path(named)+"/", within+"/") {
			continue
		}
		// With slashes for dots, a * stands for one part of the name.
		matched, _ := path.Match(strings.ReplaceAll(pattern, ".", "/"), strings.ReplaceAll(host, ".", "/"))
		fit := 2 * len(within)
		if pattern == host {
			fit++
		} else if !matched || !strings.Contains(pattern, "*") {
			continue
		}
		if fit > best {
			login, best = l[address], fit
		}
	}
	return login, best >= 0
}
