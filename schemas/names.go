package schemas

import (
	"fmt"
	"regexp"
	"strings"
)

// DefaultTenant owns every manifest that names no namespace.
const DefaultTenant = "default"

// Labels that every node has.
const (
	LabelHostname = "kubernetes.io/hostname"
	LabelArch     = "kubernetes.io/arch"
	LabelSite     = "skerry/site"
)

// CheckOwnLabel says why a node cannot be given a label.
func CheckOwnLabel(key, value string) error {
	if key == LabelHostname || key == LabelArch || key == LabelSite {
		return fmt.Errorf("every node has the label %s, which cannot be changed; use another key", key)
	}
	return CheckLabel(key, value)
}

// MaxNameLength bounds the name of a site, host, tenant or app.
const MaxNameLength = 63

const dnsLabel = `[a-z0-9]([-a-z0-9]*[a-z0-9])?`

var (
	namePattern       = regexp.MustCompile(`^` + dnsLabel + `$`)
	hostPattern       = regexp.MustCompile(`^` + dnsLabel + `(\.` + dnsLabel + `)*$`)
	labelValuePattern = regexp.MustCompile(`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`)
)

// CheckName says why s cannot name a site, tenant, app or ISP.
func CheckName(s string) error {
	if len(s) > MaxNameLength || !namePattern.MatchString(s) {
		return fmt.Errorf("%.80q is not a valid name; use 1 to %d lower-case letters, digits and '-', with a letter or digit at each end", s, MaxNameLength)
	}
	return nil
}

// CheckHost says why s cannot be a node's host name, which may also hold dots.
func CheckHost(s string) error {
	if len(s) > MaxNameLength || !hostPattern.MatchString(s) {
		return fmt.Errorf("%.80q is not a valid host name; use 1 to %d lower-case letters, digits, '-' and '.', with a letter or digit at each end", s, MaxNameLength)
	}
	return nil
}

// CheckLabel says why key and value are not a label by Kubernetes' rules.
func CheckLabel(key, value string) error {
	prefix, name, prefixed := strings.Cut(key, "/")
	if !prefixed {
		name = key
	}
	if len(name) > MaxNameLength || !labelValuePattern.MatchString(name) ||
		prefixed && (len(prefix) > 253 || !hostPattern.MatchString(prefix)) {
		return fmt.Errorf("%.80q is not a valid label key; use up to %d letters, digits, '-', '_' and '.', after an optional prefix such as example.com/", key, MaxNameLength)
	}
	if value != "" && (len(value) > MaxNameLength || !labelValuePattern.MatchString(value)) {
		return fmt.Errorf("%.80q is not a valid label value; use up to %d letters, digits, '-', '_' and '.', with a letter or digit at each end", value, MaxNameLength)
	}
	return nil
}

// NodeID identifies a node. Two sites may each have a host of the same name.
type NodeID struct {
	Site string `json:"site"`
	Host string `json:"host"`
}

// ParseNodeID reads the form SITE/HOST.
func ParseNodeID(s string) (NodeID, error) {
	site, host, ok := strings.Cut(s, "/")
	if !ok {
		return NodeID{}, fmt.Errorf("%.80q does not name a node; write SITE/HOST", s)
	}
	id := NodeID{Site: site, Host: host}
	return id, id.Check()
}

func (n NodeID) String() string { return n.Site + "/" + n.Host }

// Check says why the site or host is not a valid name.
func (n NodeID) Check() error {
	if err := CheckName(n.Site); err != nil {
		return fmt.Errorf("site: %w", err)
	}
	if err := CheckHost(n.Host); err != nil {
		return fmt.Errorf("host: %w", err)
	}
	return nil
}

// Compare orders nodes by site, then host.
func (n NodeID) Compare(other NodeID) int {
	if c := strings.Compare(n.Site, other.Site); c != 0 {
		return c
	}
	return strings.Compare(n.Host, other.Host)
}
