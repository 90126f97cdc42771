package proxy

import (
	"net"
	"net/http"
	"net/textproto"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// dropClaims removes what a client says of where its request comes from. Some servers read _ in a name as -.
func dropClaims(header http.Header) {
	for key := range header {
		if key[0] != 'X' && key[0] != 'F' {
			continue
		}
		name := key
		if strings.Contains(key, "_") {
			name = textproto.CanonicalMIMEHeaderKey(strings.ReplaceAll(key, "_", "-"))
		}
		if name == "Forwarded" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-") {
			delete(header, key)
		}
	}
}

func hopByHop(key string) bool {
	switch key {
	case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Transfer-Encoding", "Upgrade", "Http2-Settings":
		return true
	}
	return false
}

// named reports whether a Connection header makes another one hop by hop.
func named(connection []string, key string) bool {
	return len(connection) > 0 && httpguts.HeaderValuesContainsToken(connection, key)
}

// maxConnectionBytes bounds the work of named, which is done for each header.
const maxConnectionBytes = 256

func connectionOf(header http.Header) []string {
	connection := header["Connection"]
	if len(connection) > 1 || len(connection) == 1 && len(connection[0]) > maxConnectionBytes {
		all := strings.Join(connection, ",")
		return []string{all[:min(len(all), maxConnectionBytes)]}
	}
	return connection
}

// dropHopByHop is for the headers of a response.
func dropHopByHop(header http.Header) {
	connection := connectionOf(header)
	for key := range header {
		if hopByHop(key) || named(connection, key) {
			delete(header, key)
		}
	}
}

// prepareHeader finds what the task is to be asked beyond the client's own headers.
func (x *exchange) prepareHeader() {
	r := x.r
	if len(r.Trailer) > 0 && r.ContentLength < 0 {
		x.declared = x.trailer()
	}
	// After an upgrade to HTTP/2 a client could ask the task for anything, past every rule.
	if named(r.Header["Connection"], "Upgrade") && r.ProtoMajor == 1 && r.ProtoMinor == 1 && r.ContentLength == 0 {
		if upgrade := r.Header.Get("Upgrade"); !strings.Contains(strings.ToLower(upgrade), "h2") {
			x.upgrade = upgrade
		}
	}
}

// eachHeader gives those that the task gets. The client's stay as they are, to be matched again if the Routes change.
func (x *exchange) eachHeader(add func(key, value string)) {
	r := x.r
	connection := connectionOf(r.Header)
	for key, values := range r.Header {
		if !hopByHop(key) && key != "Content-Length" && key != "Host" && !named(connection, key) {
			for _, value := range values {
				add(key, value)
			}
		}
	}
	client, _, _ := net.SplitHostPort(r.RemoteAddr)
	client, _, _ = strings.Cut(client, "%")
	add("X-Forwarded-For", client)
	add("X-Forwarded-Host", r.Host)
	if r.TLS != nil {
		add("X-Forwarded-Proto", "https")
	} else {
		add("X-Forwarded-Proto", "http")
	}
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		add("Te", "trailers")
	}
	if x.upgrade != "" {
		add("Connection", "Upgrade")
		add("Upgrade", x.upgrade)
	}
}

// trailer is the request's. It has their names before the body is read, and their values once that has ended.
func (x *exchange) trailer() http.Header {
	trailer := http.Header{}
	for key, values := range x.r.Trailer {
		if httpguts.ValidHeaderFieldName(key) && httpguts.ValidTrailerHeader(key) && !hopByHop(key) {
			trailer[key] = values
		}
	}
	dropClaims(trailer)
	return trailer
}
