package programs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/schemas"
)

func (c *session) intend(ctx context.Context, operation string, m *nats.Msg) []byte {
	var reply schemas.IntentReply
	if intent, err := readIntent(m); err != nil {
		const status = http.StatusBadRequest
		reply = schemas.IntentReply{Status: status, Problem: &schemas.Problem{Status: status, Title: http.StatusText(status), Detail: err.Error()}}
	} else {
		reply = c.Submit(ctx, c.token, string(c.tenant.scope), operation, intent)
	}
	encoded, _ := json.Marshal(reply) // its body is the API's own JSON
	return encoded
}

// readIntent is strict, as a key that is misspelt would otherwise protect nothing.
func readIntent(m *nats.Msg) (intent schemas.Intent, err error) {
	decoder := json.NewDecoder(bytes.NewReader(m.Data))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&intent); err == nil && len(bytes.TrimSpace(m.Data[decoder.InputOffset():])) > 0 {
		err = errors.New("it goes on after its end")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return intent, fmt.Errorf(`this is not an intent (%.200s); send {"key": "…", "params": {"NAME": "VALUE"}, "body": …}`, err.Error())
	}
	for name, keys := range m.Header {
		if !strings.EqualFold(name, schemas.HeaderIdempotencyKey) && !strings.EqualFold(name, nats.MsgIdHdr) {
			continue
		}
		for _, key := range keys {
			if intent.Key != "" && intent.Key != key {
				return intent, errors.New("the intent has several idempotency keys; give one")
			}
			intent.Key = key
		}
	}
	return intent, nil
}
