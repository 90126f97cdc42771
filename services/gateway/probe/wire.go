package probe

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

// A probe is a GET whose header has a nonce, the digest of what the asker last heard, and a signature over
// those and the ID of the gateway that it is meant for. The answer is a signature over that ID, the probe
// and the rest of the answer: the digest of what the gateway serves and, unless the asker has that, its tags.
const (
	header      = "Skerry-Probe"
	nonceBytes  = 16
	digestBytes = 16
	tagBytes    = 8
	probeBytes  = nonceBytes + digestBytes
	// maxAnswerBytes is room for 130,000 Routes.
	maxAnswerBytes = 1 << 20
)

var errStranger = errors.New("what answers there is not that gateway")

// tag stands for a Route, so that whoever overhears or repeats a probe learns no name.
type tag uint64

func tagOf(key []byte, route string) tag {
	return tag(binary.BigEndian.Uint64(sign(key, "route", route)))
}

// sign takes parts of which only the last varies in length.
func sign(key []byte, purpose, id string, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, key)
	_, _ = io.WriteString(mac, purpose+"\x00"+id+"\x00") // a hash does not fail
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

// served is the Routes that a gateway can serve in its own site. It does not change.
type served struct {
	tags   []tag
	digest [digestBytes]byte
}

func newServed(tags []tag) *served {
	slices.Sort(tags)
	s := &served{tags: tags}
	sum := sha256.Sum256(s.appendTags(nil))
	copy(s.digest[:], sum[:])
	return s
}

func (s *served) appendTags(data []byte) []byte {
	for _, t := range s.tags {
		data = binary.BigEndian.AppendUint64(data, uint64(t))
	}
	return data
}

// ServeHTTP answers a probe that is meant for this gateway. To all else there is nothing here.
func (p *Prober) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.RLock()
	key, local := p.routes.Fleet.ProbeKey, p.local
	p.mu.RUnlock()
	probe, err := base64.RawURLEncoding.DecodeString(r.Header.Get(header))
	if err != nil || len(key) == 0 || len(probe) != probeBytes+sha256.Size || !hmac.Equal(probe[probeBytes:], sign(key, "probe", p.self, probe[:probeBytes])) {
		http.NotFound(w, r)
		return
	}
	if local == nil {
		http.Error(w, "the gateway is starting", http.StatusServiceUnavailable)
		return
	}
	body := slices.Clone(local.digest[:])
	if [digestBytes]byte(probe[nonceBytes:]) != local.digest {
		body = local.appendTags(body)
	}
	body = append(sign(key, "answer", p.self, probe[:probeBytes], body), body...)
	w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // the asker sees that it failed
}

// newTransport lets a dial outlast its probe, so that a far gateway is reached by the next one.
func newTransport(keepAlive bool) *http.Transport {
	return &http.Transport{
		DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext, DisableKeepAlives: !keepAlive, DisableCompression: true,
		IdleConnTimeout: 10 * time.Second, MaxResponseHeaderBytes: 4096, ReadBufferSize: 1024, WriteBufferSize: 512,
	}
}

// ask probes a gateway at one address. known, which may be nil, is returned if it still holds. The round trip leaves out the dial.
func (p *Prober) ask(ctx context.Context, of *peer, at netip.AddrPort, known *served) (*served, time.Duration, error) {
	probe := make([]byte, probeBytes)
	_, _ = rand.Read(probe[:nonceBytes]) // it does not fail
	if known != nil {
		copy(probe[nonceBytes:], known.digest[:])
	}
	var began time.Time
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { began = time.Now() }})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+at.String()+"/", nil)
	if err != nil {
		return nil, 0, err
	}
	request.Host = Host
	request.Header.Set("User-Agent", "")
	request.Header.Set(header, base64.RawURLEncoding.EncodeToString(slices.Concat(probe, sign(of.key, "probe", of.id, probe))))
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = response.Body.Close() }()
	trip := time.Since(began)
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return nil, 0, err
	}
	if len(answer) < sha256.Size+digestBytes || !hmac.Equal(answer[:sha256.Size], sign(of.key, "answer", of.id, probe, answer[sha256.Size:])) {
		return nil, 0, fmt.Errorf("%w (status %d)", errStranger, response.StatusCode)
	}
	if known != nil && [digestBytes]byte(answer[sha256.Size:]) == known.digest {
		return known, trip, nil
	}
	var tags []tag
	for rest := answer[sha256.Size+digestBytes:]; len(rest) >= tagBytes; rest = rest[tagBytes:] {
		tags = append(tags, tag(binary.BigEndian.Uint64(rest)))
	}
	return newServed(tags), trip, nil
}
