package xds

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
)

const maxTroubleRunes = 300

// watch is what one client wants and has of one type. At most one response is unanswered.
//
// What was rejected counts as sent, so that it is not sent again until it changes.
type watch struct {
	typeURL, noun string
	// whole is set if a response deletes what it leaves out. Any other carries only what has changed.
	whole bool

	asked, wildcard bool
	names           map[string]bool

	sent  resources
	nonce int
	// pending is set until the last response, which had those in flight, is answered.
	pending  bool
	inFlight []string
	// owed are to be sent though they have not changed. suspects were rejected together, and are each tried once alone.
	owed, suspects map[string]bool
	// rejected has why, by name, or under "" for a whole response.
	rejected map[string]string
}

func newWatch(typeURL, noun string, whole bool) *watch {
	return &watch{typeURL: typeURL, noun: noun, whole: whole, sent: resources{}, owed: map[string]bool{}, suspects: map[string]bool{}, rejected: map[string]string{}}
}

func (w *watch) wants(name string) bool { return w.wildcard || w.names[name] }

// take notes a request, and reports whether it rejects the last response.
func (w *watch) take(request *discovery.DiscoveryRequest, mayWantAll bool) (rejects bool) {
	if w.pending && request.GetResponseNonce() == strconv.Itoa(w.nonce) {
		rejects = request.GetErrorDetail() != nil
		w.answer(rejects, request.GetErrorDetail().GetMessage())
	}
	// The names count even with an old nonce, as they are the client's latest word.
	names := request.GetResourceNames()
	w.wildcard = w.whole && mayWantAll && (slices.Contains(names, "*") || len(names) == 0 && (!w.asked || w.wildcard))
	w.asked, w.names = true, make(map[string]bool, len(names))
	for _, name := range names {
		w.names[name] = true
	}
	for name := range w.sent {
		if !w.wants(name) {
			delete(w.sent, name)
			delete(w.rejected, name)
			delete(w.suspects, name)
			delete(w.owed, name)
		}
	}
	// A client does not answer for a type of which it wants nothing more.
	w.pending = w.pending && (w.wildcard || len(names) > 0)
	return rejects
}

func (w *watch) answer(rejects bool, why string) {
	w.pending = false
	names := w.inFlight
	if w.whole {
		names = []string{""}
	}
	for _, name := range names {
		if !rejects {
			delete(w.rejected, name)
			continue
		}
		if len(names) > 1 {
			w.suspects[name] = true
		}
		if w.whole || w.sent[name] != nil {
			w.rejected[name] = w.trouble(name, why)
		}
	}
}

func (w *watch) trouble(name, why string) string {
	if w.typeURL == secretType {
		return fmt.Sprintf("it rejected the certificate %s; its own log says why", name) // its words may quote the key
	}
	return fmt.Sprintf("it rejected its %s: %s", w.noun, oneLine(why))
}

// firstTrouble is "" unless something stands rejected.
func (w *watch) firstTrouble() string {
	if len(w.rejected) == 0 {
		return ""
	}
	return w.rejected[slices.Min(slices.Collect(maps.Keys(w.rejected)))]
}

func oneLine(text string) string {
	words := strings.FieldsFunc(fmt.Sprintf("%.*s", maxTroubleRunes, text), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return strings.Join(words, " ")
}

// offer returns the response that brings the client to those that it wants of all, or nil if none is due.
// Changes for which later is true, if that is not nil, are left for another time.
func (w *watch) offer(all resources, later func(*resource) bool) *discovery.DiscoveryResponse {
	if !w.asked || w.pending || !w.wildcard && len(w.names) == 0 {
		return nil
	}
	var due []string
	for name, r := range all {
		if had := w.sent[name]; w.wants(name) && (w.owed[name] || !r.same(had) && (had == nil || later == nil || !later(r))) {
			due = append(due, name)
		}
	}
	if w.whole {
		return w.offerWhole(all, len(due) > 0)
	}
	for name := range w.suspects {
		if len(due) == 0 && all[name] != nil && w.wants(name) {
			due = []string{name}
		}
	}
	if len(due) == 0 {
		return nil
	}
	return w.respond(all, due)
}

func (w *watch) offerWhole(all resources, changed bool) *discovery.DiscoveryResponse {
	for name := range w.sent {
		changed = changed || all[name] == nil
	}
	if !changed && w.nonce > 0 {
		return nil
	}
	w.sent = resources{}
	return w.respond(all, slices.DeleteFunc(slices.Collect(maps.Keys(all)), func(name string) bool { return !w.wants(name) }))
}

func (w *watch) respond(all resources, names []string) *discovery.DiscoveryResponse {
	slices.Sort(names)
	w.nonce, w.pending, w.inFlight = w.nonce+1, true, names
	response := &discovery.DiscoveryResponse{TypeUrl: w.typeURL, Nonce: strconv.Itoa(w.nonce)}
	for _, name := range names {
		w.sent[name], response.Resources = all[name], append(response.Resources, all[name].body)
		delete(w.owed, name)
		delete(w.suspects, name)
	}
	// The version is a hash of all that the client then has, and so means the same to every server.
	var sum uint64
	for _, r := range w.sent {
		sum += r.hash
	}
	response.VersionInfo = fmt.Sprintf("%016x", sum)
	return response
}

// followed reports whether the client has asked next for all that those which it has here need.
func (w *watch) followed(next *watch) bool {
	for _, r := range w.sent {
		for _, name := range r.needs {
			if !next.wants(name) {
				return false
			}
		}
	}
	return true
}

func (w *watch) refused() bool { return len(w.rejected) > 0 }
