package xds

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

// The fields of a node's metadata.
const (
	keyToken     = "token"
	keyAddress   = "address"
	keyHTTPPort  = "httpPort"
	keyHTTPSPort = "httpsPort"
	keyAdminPort = "adminPort"
	// keyRegexSize repeats the Envoy's re2.max_program_size.error_level.
	keyRegexSize = "regexProgramSize"
)

// Where an Envoy listens unless its node says otherwise.
const (
	DefaultHTTPPort  = 8080
	DefaultHTTPSPort = 8443
)

const (
	lastPort     = 65535
	maxNameBytes = 253
)

// place is all about a client that its resources depend on.
type place struct {
	vantage routing.Vantage
	// library is set for one of gRPC's own clients, which listens nowhere and asks for hosts by name.
	library                        bool
	address                        netip.Addr
	httpPort, httpsPort, adminPort int
	regexSize                      int
}

var nodeNameForm = regexp.MustCompile(`^[_a-zA-Z0-9][-._a-zA-Z0-9]*$`)

func isName(text string) bool { return len(text) <= maxNameBytes && nodeNameForm.MatchString(text) }

// checkNode keeps what is not a name out of logs and reports. The site may be left to the token.
func checkNode(site, name string) error {
	if !isName(name) {
		return fmt.Errorf("the node's id %.80q is not a name; use letters, digits, dots and dashes, as in edge-1", name)
	}
	if site != "" && !isName(site) {
		return fmt.Errorf("the node's zone %.80q is not the name of a site; use letters, digits and dashes, as in harbour", site)
	}
	return nil
}

// placeOf leaves out the vantage, which is not the node's to say.
func placeOf(node *core.Node) (place, error) {
	if strings.HasPrefix(node.GetUserAgentName(), "gRPC") {
		return place{library: true, regexSize: raisedRegexSize}, nil
	}
	var first error
	fields := node.GetMetadata().GetFields()
	number := func(key string, usual, most int) int {
		if fields[key] == nil {
			return usual
		}
		text := cmp.Or(fields[key].GetStringValue(), strconv.FormatFloat(fields[key].GetNumberValue(), 'f', -1, 64))
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > most {
			first = cmp.Or(first, fmt.Errorf("the node's metadata.%s is %.20q; use a whole number from 1 to %d", key, text, most))
		}
		return n
	}
	at := place{
		httpPort: number(keyHTTPPort, DefaultHTTPPort, lastPort), httpsPort: number(keyHTTPSPort, DefaultHTTPSPort, lastPort),
		adminPort: number(keyAdminPort, 0, lastPort), regexSize: min(number(keyRegexSize, usualRegexSize, 1<<30), raisedRegexSize),
	}
	text := cmp.Or(fields[keyAddress].GetStringValue(), "0.0.0.0")
	var err error
	if at.address, err = netip.ParseAddr(text); err != nil {
		return at, fmt.Errorf("the node's metadata.%s is %.80q; use an IP address, such as :: or 0.0.0.0", keyAddress, text)
	}
	return at, cmp.Or(first, checkPorts(at.httpPort, at.httpsPort, at.adminPort))
}

// checkPorts takes 0 for an admin port that there is not.
func checkPorts(http, https, admin int) error {
	if min(http, https) < 1 || max(http, https) > lastPort {
		return fmt.Errorf("the ports for HTTP and HTTPS are %d and %d; use ones from 1 to %d", http, https, lastPort)
	}
	if http == https || admin == http || admin == https {
		return fmt.Errorf("two of the ports for HTTP (%d), HTTPS (%d) and the admin interface are the same; give each its own", http, https)
	}
	return nil
}
