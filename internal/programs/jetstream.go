package programs

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxCallBytes = 8 << 10
	// A tenant has up to maxConsumers, and gets no more once programs have maxAllConsumers. NATS allows a
	// stream 1,000, and the rest is left for the operators' and the centre's own.
	maxConsumers    = 64
	maxAllConsumers = 640
	// JetStream's code for an error that has none of its own.
	codeGeneral jetstream.ErrorCode = 10003
)

func refuse(status int, format string, args ...any) *jetstream.APIError {
	return &jetstream.APIError{Code: status, ErrorCode: codeGeneral, Description: fmt.Sprintf(format, args...)}
}

// The answers of JetStream's API that the client library has no types for.
type (
	failure struct {
		Error *jetstream.APIError `json:"error"`
	}
	success struct {
		Success bool `json:"success"`
	}
	page struct {
		Total  int `json:"total"`
		Offset int `json:"offset"`
		Limit  int `json:"limit"`
	}
	streamList[T any] struct {
		page
		Streams []T `json:"streams"`
	}
	consumerList[T any] struct {
		page
		Consumers []T `json:"consumers"`
	}
	creation struct {
		Stream string                   `json:"stream_name"`
		Config jetstream.ConsumerConfig `json:"config"`
		Action string                   `json:"action,omitempty"`
	}
)

func whole(count int) page { return page{Total: count, Limit: max(count, maxConsumers)} }

func encode[T any](answer T, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(answer)
}

// call answers a request of JetStream's API.
func (c *session) call(ctx context.Context, call string, data []byte) []byte {
	answer, err := c.dispatch(ctx, call, data)
	if err != nil {
		told := refuse(http.StatusServiceUnavailable, "the feed is out of reach; try again")
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
			*told = *refusal
			told.Description = strings.ReplaceAll(told.Description, c.tenant.prefix(), "")
		}
		answer, _ = json.Marshal(failure{told}) // a string and numbers always encode
	}
	return answer
}

// dispatch has all of that API that is served.
func (c *session) dispatch(ctx context.Context, call string, data []byte) ([]byte, error) {
	if len(data) > maxCallBytes {
		return nil, refuse(http.StatusBadRequest, "the request is over %d bytes", maxCallBytes)
	}
	if err := c.tenant.calls.Wait(ctx); err != nil {
		return nil, err
	}
	// A consumer that is being made when the connection ends is still noted, and so deleted.
	ctx, cancel := context.WithTimeout(c.life, bus.AckTimeout)
	defer cancel()
	// A call is two words, a stream, a consumer, and a filter that the request has too.
	words := append(strings.SplitN(strings.Replace(call, "CONSUMER.DURABLE.", "CONSUMER.", 1), ".", 5), "", "", "")
	verb, stream, name := words[0]+"."+words[1], words[2], words[3]
	if stream == schemas.StreamFeed {
		switch verb {
		case "STREAM.INFO":
			return encode(c.describeFeed(ctx))
		case "CONSUMER.CREATE":
			return encode(c.create(ctx, name, data))
		case "CONSUMER.INFO":
			return encode(c.describe(ctx, name))
		case "CONSUMER.DELETE":
			return encode(c.delete(ctx, name))
		case "CONSUMER.NAMES":
			names, _, err := c.names(ctx)
			return encode(consumerList[string]{whole(len(names)), names}, err)
		case "CONSUMER.LIST":
			return encode(c.list(ctx))
		}
	}
	switch call {
	case "INFO":
		return json.Marshal(jetstream.AccountInfo{Tier: jetstream.Tier{Streams: 1, Limits: jetstream.AccountLimits{MaxConsumers: maxConsumers}}})
	case "STREAM.NAMES":
		return json.Marshal(streamList[string]{whole(1), []string{schemas.StreamFeed}})
	case "STREAM.LIST":
		info, err := c.describeFeed(ctx)
		return encode(streamList[jetstream.StreamInfo]{whole(1), []jetstream.StreamInfo{info}}, err)
	}
	return nil, refuse(http.StatusForbidden, "%.100q is not served; a token may only describe the stream %s, and use pull consumers of it", subjectAPI+call, schemas.StreamFeed)
}

// ask makes a request of JetStream's API on the centre's NATS.
func ask[T any](ctx context.Context, c *session, call string, request []byte) (answer T, err error) {
	conn, err := c.dial()
	if err != nil {
		return answer, err
	}
	m, err := conn.RequestWithContext(ctx, subjectAPI+call, request)
	if err != nil {
		return answer, err
	}
	var failed failure
	if json.Unmarshal(m.Data, &failed) == nil && failed.Error != nil {
		return answer, failed.Error
	}
	err = json.Unmarshal(m.Data, &answer)
	return answer, err
}

// askOf is ask about one of the tenant's consumers.
func askOf[T any](ctx context.Context, c *session, verb, name string) (answer T, err error) {
	if !namePattern.MatchString(name) {
		return answer, jetstream.ErrConsumerNotFound.APIError()
	}
	return ask[T](ctx, c, "CONSUMER."+verb+"."+schemas.StreamFeed+"."+c.tenant.stored(name), nil)
}

// describeFeed counts only the tenant's events, and names no other's subjects.
func (c *session) describeFeed(ctx context.Context) (jetstream.StreamInfo, error) {
	request, _ := json.Marshal(map[string]string{"subjects_filter": c.tenant.subjects()}) // strings always encode
	all, err := ask[jetstream.StreamInfo](ctx, c, "STREAM.INFO."+schemas.StreamFeed, request)
	own := jetstream.StreamInfo{
		Created: all.Created, TimeStamp: all.TimeStamp,
		Config: jetstream.StreamConfig{
			Name: schemas.StreamFeed, Subjects: []string{c.tenant.subjects()}, MaxAge: all.Config.MaxAge, MaxMsgs: all.Config.MaxMsgs,
			MaxConsumers: maxConsumers, Storage: all.Config.Storage, Replicas: all.Config.Replicas,
		},
		State: jetstream.StreamState{FirstSeq: all.State.FirstSeq, FirstTime: all.State.FirstTime, LastSeq: all.State.LastSeq, LastTime: all.State.LastTime},
	}
	for _, count := range all.State.Subjects {
		own.State.Msgs += count
	}
	return own, err
}

// names returns those of the tenant's consumers, and counts the consumers of all programs.
func (c *session) names(ctx context.Context) (own []string, all int, err error) {
	own = []string{}
	for offset := 0; ; {
		list, err := ask[consumerList[string]](ctx, c, "CONSUMER.NAMES."+schemas.StreamFeed, fmt.Appendf(nil, `{"offset":%d}`, offset))
		for _, name := range list.Consumers {
			if strings.HasPrefix(name, namePrefix) {
				all++
			}
			if strings.HasPrefix(name, c.tenant.prefix()) {
				own = append(own, c.tenant.shown(name))
			}
		}
		if offset += len(list.Consumers); len(list.Consumers) == 0 || offset >= list.Total {
			return own, all, err
		}
	}
}

func (c *session) create(ctx context.Context, name string, data []byte) (*jetstream.ConsumerInfo, error) {
	request := creation{Config: jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy}} // as NATS reads one that names none
	if err := json.Unmarshal(data, &request); err != nil {
		return nil, refuse(http.StatusBadRequest, "this is not a request for a consumer: %.200s", err.Error())
	}
	name = cmp.Or(name, request.Config.Durable, request.Config.Name, rand.Text())
	config, err := c.tenant.confine(name, request.Config)
	if err != nil {
		return nil, err
	}
	c.tenant.creating.Lock()
	defer c.tenant.creating.Unlock()
	own, all, err := c.names(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(own, name) && (len(own) >= maxConsumers || c.tenant.scope != "" && all >= maxAllConsumers) {
		full := refuse(http.StatusBadRequest, "a tenant may have %d consumers, and all together %d; delete one, or let it expire", maxConsumers, maxAllConsumers)
		full.ErrorCode = jetstream.JSErrCodeMaximumConsumersLimit
		return nil, full
	}
	data, _ = json.Marshal(creation{Stream: schemas.StreamFeed, Config: config, Action: request.Action}) // it came from JSON
	info, err := ask[jetstream.ConsumerInfo](ctx, c, "CONSUMER.CREATE."+schemas.StreamFeed+"."+config.Name, data)
	if err == nil {
		c.centre.note(config.Name, config.Durable == "" && config.AckPolicy == jetstream.AckNonePolicy && config.MemoryStorage)
	}
	return c.tenant.show(&info), err
}

func (c *session) describe(ctx context.Context, name string) (*jetstream.ConsumerInfo, error) {
	info, err := askOf[jetstream.ConsumerInfo](ctx, c, "INFO", name)
	return c.tenant.show(&info), err
}

func (c *session) delete(ctx context.Context, name string) (success, error) {
	c.centre.note(c.tenant.stored(name), false)
	return askOf[success](ctx, c, "DELETE", name)
}

func (c *session) list(ctx context.Context) (consumerList[*jetstream.ConsumerInfo], error) {
	names, _, err := c.names(ctx)
	list := consumerList[*jetstream.ConsumerInfo]{Consumers: []*jetstream.ConsumerInfo{}}
	for _, name := range names {
		if info, err := c.describe(ctx, name); err == nil {
			list.Consumers = append(list.Consumers, info)
		} else if !errors.Is(err, jetstream.ErrConsumerNotFound.APIError()) {
			return list, err
		}
	}
	list.page = whole(len(list.Consumers))
	return list, err
}
