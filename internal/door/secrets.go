package door

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxAskedBytes has room for MaxSecretsAsked of the longest names.
	maxAskedBytes = 160 << 10
	// No more secrets are opened for one request once their boxes come to openedBytes. With the largest
	// secret on top of that, and the names, an answer still fits a NATS message.
	openedBytes = 128 << 10
)

// granted is a version that a node's templates name.
type granted struct {
	tenant string
	sealed schemas.Sealed
	values keyring.Values
	err    error
}

// secrets answers with the values that the node's own templates name. They go no further than this door's server.
func (d *Door) secrets(ctx context.Context, r *request) []byte {
	if r.guest.secrets.Tokens() < 0 {
		d.dropped.WithLabelValues(dropTooMany).Inc()
		return nil
	}
	cost := 0
	defer func() { r.guest.secrets.ReserveN(time.Now(), max(cost, leastFetchBytes)) }()
	var asked []schemas.SecretValue
	if len(r.Data) > maxAskedBytes || json.Unmarshal(r.Data, &asked) != nil || len(asked) > schemas.MaxSecretsAsked {
		d.drop(r.node, r.guest, errors.New("it is not a request for secrets"))
		return nil
	}
	grants := d.grants(r.node, asked)
	answers := []schemas.SecretAnswer{}
	for _, value := range asked {
		grant, named := grants[value]
		answer := schemas.SecretAnswer{SecretValue: value}
		if named && grant == nil {
			continue
		}
		if grants[value] = nil; named && grant.values == nil && grant.err == nil {
			if cost >= openedBytes {
				continue
			}
			grant.values, grant.err = d.Keys.Open(ctx, grant.tenant, value.Secret, grant.sealed)
			cost += len(grant.sealed.Box) + 1
		}
		switch {
		case !named:
			answer.Error = "none of this node's tasks uses it"
		case errors.Is(grant.err, keyring.ErrLost):
			answer.Error = grant.err.Error() + "; apply the secret again"
		case grant.err != nil:
			answer.Error = grant.err.Error()
		default:
			answer.Data = grant.values[value.Key]
		}
		answers = append(answers, answer)
	}
	encoded, _ := json.Marshal(answers) // strings and bytes always encode
	return encoded
}

// grants has those of the values that the node may have. The values of one version share theirs.
func (d *Door) grants(id schemas.NodeID, asked []schemas.SecretValue) map[schemas.SecretValue]*granted {
	wanted := map[schemas.SecretValue]bool{}
	for _, value := range asked {
		wanted[value] = true
	}
	grants, versions := map[schemas.SecretValue]*granted{}, map[string]*granted{}
	d.View.Read(func(s *state.State) {
		node := s.LiveNode(id)
		if node == nil {
			return
		}
		for tenant, value := range s.Granted(node) {
			if !wanted[value] {
				continue
			}
			if versions[value.Version] == nil {
				versions[value.Version] = &granted{tenant: tenant}
				if sealed, kept := s.Sealed(value.Version); kept {
					versions[value.Version].sealed = sealed
				} else {
					versions[value.Version].err = keyring.ErrLost
				}
			}
			grants[value] = versions[value.Version]
		}
	})
	return grants
}
