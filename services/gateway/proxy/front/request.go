package front

import (
	"context"
	"net/http"
	"net/textproto"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// parse takes a head without its last line end. It returns nil for any that net/http might read otherwise, or would do more for.
func parse(ctx context.Context, head []byte) *http.Request {
	line, rest, _ := strings.Cut(string(head), "\r\n")
	target, get := strings.CutPrefix(line, "GET ")
	target, current := strings.CutSuffix(target, " HTTP/1.1")
	if !get || !current || !strings.HasPrefix(target, "/") || strings.Contains(target, " ") {
		return nil
	}
	address, err := url.ParseRequestURI(target)
	if err != nil {
		return nil
	}
	fields := strings.Count(rest, "\n") + 1
	header, values, host := make(http.Header, fields), make([]string, 0, fields), ""
	for field := range strings.SplitSeq(rest, "\r\n") {
		name, value, colon := strings.Cut(field, ":")
		if !colon || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil
		}
		name, value = textproto.CanonicalMIMEHeaderKey(name), strings.Trim(value, " \t")
		switch name {
		case "Content-Length", "Transfer-Encoding", "Trailer", "Expect", "Upgrade", "Pragma":
			return nil
		case "Connection":
			if !strings.EqualFold(value, "keep-alive") {
				return nil
			}
		case "Host":
			if host != "" || value == "" || !httpguts.ValidHostHeader(value) {
				return nil
			}
			host = value
			continue
		}
		if values = append(values, value); header[name] == nil {
			header[name] = values[len(values)-1 : len(values) : len(values)]
		} else {
			header[name] = append(header[name], value)
		}
	}
	if host == "" {
		return nil
	}
	r := http.Request{Method: http.MethodGet, URL: address, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: header, Body: http.NoBody, Host: host, RequestURI: target}
	return r.WithContext(ctx)
}
