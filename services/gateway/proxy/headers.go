package proxy

import (
	"maps"
	"net/http"
	"net/textproto"
	"slices"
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

// prepareHeader makes the headers for the task. The client's stay as they are, to be matched again if the Routes change.
func (x *exchange) prepareHeader() {
	r := x.r
	x.header = make(http.Header, len(r.Header)+3)
	connection := connectionOf(r.Header)
	for key, values := range r.Header {
		if !hopByHop(key) && key != "Content-Length" && key != "Host" && !named(connection, key) {
			x.header[key] = values
		}
	}
	own := []string{x.entry.Client.WithZone("").String(), "http", r.Host}
	if r.TLS != nil {
		own[1] = "https"
	}
	x.header["X-Forwarded-For"], x.header["X-Forwarded-Proto"], x.header["X-Forwarded-Host"] = own[:1:1], own[1:2:2], own[2:]
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		x.header["Te"] = []string{"trailers"}
	}
	if len(r.Trailer) > 0 && r.ContentLength < 0 {
		x.declared = x.trailer()
		x.header["Trailer"] = slices.Sorted(maps.Keys(x.declared))
	}
	// After an upgrade to HTTP/2 a client could ask the task for anything, past every rule.
	if named(connection, "Upgrade") && r.ProtoMajor == 1 && r.ProtoMinor == 1 && r.ContentLength == 0 {
		if upgrade := r.Header.Get("Upgrade"); upgrade != "" && !strings.Contains(strings.ToLower(upgrade), "h2") {
			x.upgrade, x.header["Connection"], x.header["Upgrade"] = upgrade, []string{"Upgrade"}, []string{upgrade}
		}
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
