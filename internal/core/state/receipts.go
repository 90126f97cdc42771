package state

import (
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// EventReceipt is the type of an Event that only carries a Receipt. It has no position, and no reader but the fold sees it.
const EventReceipt schemas.EventType = "receipt"

const (
	// MaxReceiptBytes bounds them all. Beyond it, the scope that holds the most loses its oldest.
	MaxReceiptBytes = 16 << 20
	// receiptBytes is about what one costs without its answer.
	receiptBytes = 256
)

// Receipt says that a request with an idempotency key was carried out, in the record that holds it.
type Receipt struct {
	// Scope is those who share keys. ID is a keyed hash of the scope and the key, and Request one of what was asked.
	Scope   string `json:"scope"`
	ID      string `json:"id"`
	Request string `json:"request"`
	// Answer is JSON, in gzip if that is long. It is empty if even that was too long to keep.
	Answer []byte `json:"answer,omitempty"`
	// Time is the fold's to set.
	Time time.Time `json:"time,omitzero"`
}

func (r *Receipt) cost() int { return receiptBytes + len(r.Answer) }

func (r *Receipt) expired(now time.Time) bool { return now.Sub(r.Time) >= schemas.KeyAge }

// receipts has those of the last schemas.KeyAge, and perhaps older ones until the next comes. Its zero value is empty.
type receipts struct {
	byID    map[string]*Receipt
	byScope map[string]*scopeReceipts
	bytes   int
}

type scopeReceipts struct {
	// all has the oldest first.
	all   []*Receipt
	bytes int
}

// Receipt returns the one with an ID, or nil.
func (s *State) Receipt(id string, now time.Time) *Receipt {
	if r := s.receipts.byID[id]; r != nil && !r.expired(now) {
		return r
	}
	return nil
}

func (k *receipts) put(r Receipt, at time.Time) {
	if old := k.byID[r.ID]; old != nil {
		k.drop(old)
	}
	r.Time = at
	k.add(&r)
	for _, scope := range k.byScope {
		for len(scope.all) > 0 && scope.all[0].expired(at) {
			k.drop(scope.all[0])
		}
	}
	for k.bytes > MaxReceiptBytes {
		var most *scopeReceipts
		for name, scope := range k.byScope {
			if most == nil || scope.bytes > most.bytes || scope.bytes == most.bytes && name < most.all[0].Scope {
				most = scope
			}
		}
		k.drop(most.all[0])
	}
}

func (k *receipts) add(r *Receipt) {
	if k.byID == nil {
		k.byID, k.byScope = map[string]*Receipt{}, map[string]*scopeReceipts{}
	}
	if k.byScope[r.Scope] == nil {
		k.byScope[r.Scope] = &scopeReceipts{}
	}
	scope := k.byScope[r.Scope]
	k.byID[r.ID], scope.all, scope.bytes, k.bytes = r, append(scope.all, r), scope.bytes+r.cost(), k.bytes+r.cost()
}

func (k *receipts) drop(r *Receipt) {
	scope := k.byScope[r.Scope]
	if at := slices.Index(scope.all, r); at == 0 {
		scope.all[0], scope.all = nil, scope.all[1:]
	} else {
		scope.all = slices.Delete(scope.all, at, at+1)
	}
	if scope.bytes, k.bytes = scope.bytes-r.cost(), k.bytes-r.cost(); len(scope.all) == 0 {
		delete(k.byScope, r.Scope)
	}
	delete(k.byID, r.ID)
}

// list has them in an order in which add makes the same again.
func (k *receipts) list() (all []*Receipt) {
	for _, name := range slices.Sorted(maps.Keys(k.byScope)) {
		all = append(all, k.byScope[name].all...)
	}
	return all
}
