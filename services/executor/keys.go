package executor

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

// keptSeeds reach four months back, with the usual life of a key.
const keptSeeds = 12

func (m *membership) useSeed(seed string) {
	former := slices.DeleteFunc(append([]string{m.Seed}, m.FormerSeeds...), func(other string) bool { return other == seed })
	m.Seed, m.NextSeed, m.FormerSeeds = seed, "", former[:min(len(former), keptSeeds)]
}

// renewal has the centre take next in place of seed. With both the same, it only asks whether that is the node's.
func (a *Agent) renewal(ctx context.Context, url, seed, next string) (schemas.JoinResponse, error) {
	pair, public, err := keyOf(seed)
	_, nextPublic, nextErr := keyOf(next)
	if err := cmp.Or(err, nextErr); err != nil {
		return schemas.JoinResponse{}, err
	}
	request := schemas.Renewal{Key: public, NextKey: nextPublic}
	if request.Signature, err = pair.Sign(request.Signed()); err != nil {
		return schemas.JoinResponse{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return client.Post[schemas.JoinResponse](ctx, a.httpClient(), url+schemas.PathRenew, request)
}

// renewKey stores the new key before the centre hears of it, so that no crash locks the node out.
func (a *Agent) renewKey(ctx context.Context, url string) (err error) {
	self := a.self
	if self.NextSeed == "" {
		if self.NextSeed, err = newSeed(); err != nil {
			return err
		}
	}
	if err := a.saveMembership(self); err != nil {
		return err
	}
	if _, err := a.renewal(ctx, url, self.Seed, self.NextSeed); err != nil {
		return err
	}
	self.useSeed(self.NextSeed)
	a.log.Info("renewed the node's key")
	return a.saveMembership(self)
}

// findKey is for a key that does not sign in. It takes another of the node's that the centre knows, or else says why there is none.
func (a *Agent) findKey(ctx context.Context, url string) (first error) {
	self := a.self
	for _, seed := range append([]string{self.Seed, self.NextSeed}, self.FormerSeeds...) {
		if seed == "" {
			continue
		}
		joined, err := a.renewal(ctx, url, seed, seed)
		refusal, _ := errors.AsType[*schemas.Problem](err)
		if refusal != nil && refusal.Status == http.StatusNotFound {
			first = cmp.Or(first, err)
			continue
		}
		if seed != self.Seed && (err == nil || refusal != nil && refusal.Status == http.StatusForbidden) {
			self.useSeed(seed)
		}
		self.Join = cmp.Or(joined.Join, self.Join)
		return cmp.Or(a.saveMembership(self), err)
	}
	return first
}
