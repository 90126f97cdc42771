package kinds

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxGitURLBytes  = 2048
	maxGitPathBytes = 1024
	maxGitRefBytes  = 255
	maxPruneLimit   = 10_000
)

func admitGitSource(_ string, spec *schemas.GitSourceSpec, errs *FieldErrors) {
	address, err := ParseGitURL(spec.URL)
	errs.check("spec.url", err)
	if spec.Ref == "HEAD" {
		spec.Ref = ""
	}
	if len(spec.Ref) > maxGitRefBytes || notInRefs.MatchString(spec.Ref) {
		errs.add("spec.ref", fmt.Sprintf("%.80q is not the name of a branch or tag", spec.Ref), "write one such as main or v1.2")
	}
	admitGitPath("spec.path", &spec.Path, errs)
	admitDuration("spec.interval", &spec.Interval, time.Minute, 10*time.Millisecond, 24*time.Hour, errs)
	if spec.SecretRef != nil {
		errs.check("spec.secretRef.name", CheckConfigName(spec.SecretRef.Name))
	} else if err == nil && address.Scheme == "ssh" {
		errs.add("spec.secretRef", "is required for SSH", "name a Secret with the keys "+schemas.GitKeyPrivateKey+" and "+schemas.GitKeyKnownHosts)
	}
	errs.checkRange("spec.pruneLimit", spec.PruneLimit, 0, maxPruneLimit)
	admitScope(&spec.Scope, errs)
	if spec.PolicyPath == "" {
		return
	}
	switch admitGitPath("spec.policyPath", &spec.PolicyPath, errs); {
	case spec.Scope == "":
		errs.add("spec.policyPath", "would set the policy of the whole fleet", "add scope: fleet, which takes an admin")
	case spec.PolicyPath == "" || strings.HasPrefix(spec.Path+"/", spec.PolicyPath+"/"):
		errs.add("spec.policyPath", "holds the manifests too", "give the policy a folder of its own")
	}
}

func admitScope(scope *string, errs *FieldErrors) {
	switch *scope {
	case "", schemas.ScopeFleet:
	case schemas.ScopeTenant:
		*scope = ""
	default:
		errs.add("spec.scope", fmt.Sprintf("%.80q is not known", *scope), "use one of: tenant, fleet")
	}
}

// notInRefs is what git check-ref-format refuses.
var notInRefs = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^/|[/.]$|(^|/)\.|\.lock(/|$)`)

// admitGitPath leaves the top of the repository as "".
func admitGitPath(field Path, text *string, errs *FieldErrors) {
	clean := path.Clean(strings.TrimLeft(*text, "/"))
	switch {
	case len(clean) > maxGitPathBytes || strings.ContainsFunc(clean, unicode.IsControl) || strings.Contains(clean, `\`):
		errs.add(field, fmt.Sprintf("%.80q is not a path in a repository", *text), "write one such as deploy/production")
	case clean == ".." || strings.HasPrefix(clean, "../"):
		errs.add(field, fmt.Sprintf("%.80q leads out of the repository", *text), "write it from the top, such as deploy/production")
	case clean == ".":
		*text = ""
	default:
		*text = clean
	}
}

// likeSCP is USER@HOST:PATH.
var likeSCP = regexp.MustCompile(`^([\w.+-]+)@([\w.-]+):([^@]+)$`)

// ParseGitURL reads an address with the scheme https, http, ssh or file. One in scp's form becomes ssh,
// with a Path that may be relative. No error quotes the text, which could hold a password.
func ParseGitURL(text string) (*url.URL, error) {
	const remedy = "write https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or file:///PATH"
	address, err := url.Parse(text)
	if parts := likeSCP.FindStringSubmatch(text); parts != nil {
		address, err = &url.URL{Scheme: "ssh", User: url.User(parts[1]), Host: parts[2], Path: parts[3]}, nil
	}
	switch {
	case text == "":
		return nil, errors.New("is required; " + remedy)
	case err != nil || len(text) > maxGitURLBytes || strings.ContainsFunc(address.Path, unicode.IsControl) || strings.TrimSpace(text) != text:
		return nil, errors.New("is not the address of a repository; " + remedy)
	}
	_, password := address.User.Password()
	port, _ := strconv.Atoi(address.Port()) // too many digits give the largest number
	switch scheme := address.Scheme; {
	case password || address.User != nil && scheme != "ssh":
		return nil, errors.New("holds a user name or password, which the log would keep as it is; " +
			"put them in a Secret, as username and password, and name that in spec.secretRef")
	case strings.ContainsAny(text, "?#"):
		return nil, errors.New("has a query or a fragment; leave that out, and use spec.ref, spec.path and spec.secretRef")
	case scheme == "file" && (address.Host != "" && address.Host != "localhost" || !path.IsAbs(address.Path)):
		return nil, errors.New("is not the whole path of a folder; write it with three slashes, as in file:///srv/git/shop.git")
	case scheme == "file":
		return address, nil
	case scheme != "https" && scheme != "http" && scheme != "ssh", address.Hostname() == "", port > 65535,
		scheme == "ssh" && (address.Path == "" || address.Path[0] == '-'):
		return nil, errors.New("is not the address of a repository; " + remedy)
	}
	return address, nil
}
