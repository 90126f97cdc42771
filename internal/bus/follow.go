package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	heartbeat    = time.Second
	retryWait    = 250 * time.Millisecond
	consumerIdle = 30 * time.Second
	// A limit in bytes alone would have the client make room for a million messages.
	followMessages = 1000
	followBytes    = 8 << 20
	handOver       = 16
)

// Message is one message of a stream.
type Message struct {
	Subject string
	Data    []byte
	Seq     uint64
	// Time is when NATS stored it.
	Time time.Time
	// Pending is how many more the reader has yet to see, as of its delivery.
	Pending uint64
}

// Source says what to read.
type Source struct {
	Stream string
	// Filter is a subject pattern; empty means all.
	Filter string
	// Reading starts after sequence After, or else at time Since, or else at the beginning.
	After uint64
	Since time.Time
	// Only makes it an ErrReplaced if the stream is made again, or loses its end, and an ErrGap if its last messages are missing.
	Only bool
	// CaughtUp, if set, is called whenever the reader has seen all that is
	// stored. Its error ends the reading.
	CaughtUp func() error
}

// Follow passes a stream's messages to handle, in order and once each, until
// ctx ends or handle fails. It outlasts outages of NATS. A stream that was
// lost and made again meanwhile is read from its beginning.
func (b *Bus) Follow(ctx context.Context, source Source, handle func(Message) error) error {
	f := follower{bus: b, source: source, handle: handle}
	for {
		err := f.follow(ctx)
		if f.failed != nil {
			return f.failed
		}
		b.Log.Debug("reading a stream again", "stream", source.Stream, "error", err)
		if !wake.Sleep(ctx, retryWait) {
			return ctx.Err()
		}
	}
}

// ErrReplaced says that a stream is no longer the one that was being read.
var ErrReplaced = errors.New("it was replaced or has lost its end")

// ErrGap says that a stream counts a message that it no longer has.
var ErrGap = errors.New("a message is missing")

var errEnd = errors.New("end of the stream")

// Read is Follow, but returns once it has passed on all that is stored.
func (b *Bus) Read(ctx context.Context, source Source, handle func(Message) error) error {
	source.CaughtUp = func() error { return errEnd }
	if err := b.Follow(ctx, source, handle); !errors.Is(err, errEnd) {
		return err
	}
	return nil
}

// Last returns the latest message on a subject, or nil if there is none.
func (b *Bus) Last(ctx context.Context, stream, subject string) (*Message, error) {
	ctx, cancel := context.WithTimeout(ctx, AckTimeout)
	defer cancel()
	reply, err := b.Conn.RequestWithContext(ctx, "$JS.API.DIRECT.GET."+stream+"."+subject, nil)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", subject, err)
	}
	switch status := reply.Header.Get("Status"); status {
	case "":
	case "404":
		return nil, nil
	default:
		return nil, fmt.Errorf("read %s: NATS answered %s %s", subject, status, reply.Header.Get("Description"))
	}
	message := &Message{Subject: subject, Data: reply.Data}
	if _, err := fmt.Sscan(reply.Header.Get(jetstream.SequenceHeader), &message.Seq); err != nil {
		return nil, fmt.Errorf("read the sequence of %s: %w", subject, err)
	}
	if message.Time, err = time.Parse(time.RFC3339Nano, reply.Header.Get(jetstream.TimeStampHeaer)); err != nil {
		return nil, fmt.Errorf("read the time of %s: %w", subject, err)
	}
	return message, nil
}

type follower struct {
	bus    *Bus
	source Source
	handle func(Message) error
	// created tells one life of the stream from the next.
	created time.Time
	// stream is as it was when the consumer was made.
	stream jetstream.Stream
	// failed is the caller's own error, which is not retried.
	failed error
}

// follow reads through one consumer, until anything is amiss with it.
func (f *follower) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	reconnects := f.bus.Conn.StatusChanged(nats.RECONNECTING, nats.CLOSED)
	defer f.bus.Conn.RemoveStatusListener(reconnects)
	go func() {
		select {
		case <-reconnects:
			cancel(nats.ErrDisconnected)
		case <-ctx.Done():
		}
	}()

	consumer, err := f.consumer(ctx)
	if err != nil {
		return err
	}
	info := consumer.CachedInfo()
	// An idle consumer goes by itself; this only saves the wait.
	defer func() { _ = f.bus.Conn.Publish("$JS.API.CONSUMER.DELETE."+info.Stream+"."+info.Name, nil) }()
	if info.NumPending == 0 && !f.caughtUp(ctx) {
		return f.failed
	}
	return f.consume(ctx, consumer)
}

func (f *follower) consume(ctx context.Context, consumer jetstream.Consumer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// Not Messages, whose queue has no room for a heartbeat once it is full, and drops what comes next.
	messages := make(chan jetstream.Msg, handOver)
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		select {
		case messages <- msg:
		case <-ctx.Done():
		}
	}, jetstream.PullMaxMessagesWithBytesLimit(followMessages, followBytes), jetstream.PullHeartbeat(heartbeat),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) { cancel(err) }))
	if err != nil {
		return err
	}
	defer consuming.Stop()
	var msg, next jetstream.Msg
	for delivered := uint64(1); ; delivered++ {
		if msg, next = next, nil; msg == nil {
			select {
			case msg = <-messages:
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if meta.Sequence.Consumer != delivered {
			return errors.New("a message went missing on the way")
		}
		// On a replica that was behind, NATS counts too many at first. Readers would hold back their last batch for those.
		if meta.NumPending > 0 {
			if next = expect(ctx, messages); next == nil && f.deliveredAll(ctx, meta) {
				meta.NumPending = 0
			}
		}
		f.failed = f.handle(Message{Subject: msg.Subject(), Data: msg.Data(), Seq: meta.Sequence.Stream, Time: meta.Timestamp, Pending: meta.NumPending})
		f.source.After = meta.Sequence.Stream
		if f.failed != nil || meta.NumPending == 0 && !f.caughtUp(ctx) {
			return f.failed
		}
	}
}

// expect returns nil if no message comes soon.
func expect(ctx context.Context, messages <-chan jetstream.Msg) jetstream.Msg {
	if len(messages) > 0 {
		return <-messages
	}
	select {
	case msg := <-messages:
		return msg
	case <-time.After(retryWait):
	case <-ctx.Done():
	}
	return nil
}

// deliveredAll asks NATS, which then counts again, whether a message was the last.
func (f *follower) deliveredAll(ctx context.Context, last *jetstream.MsgMetadata) bool {
	ctx, cancel := context.WithTimeout(ctx, heartbeat)
	defer cancel()
	consumer, err := f.stream.Consumer(ctx, last.Consumer)
	return err == nil && consumer.CachedInfo().NumPending == 0 && consumer.CachedInfo().Delivered.Consumer == last.Sequence.Consumer
}

func (f *follower) caughtUp(ctx context.Context) bool {
	// The consumer may also be on a replica that is behind, so the leader is asked.
	if end := f.stream.CachedInfo().State.LastSeq; f.source.Only && f.source.After < end {
		if _, err := f.stream.GetMsg(ctx, end); errors.Is(err, jetstream.ErrMsgNotFound) {
			f.failed = ErrGap
			return false
		}
	}
	if f.source.CaughtUp != nil {
		f.failed = f.source.CaughtUp()
	}
	return f.failed == nil
}

func (f *follower) consumer(ctx context.Context) (jetstream.Consumer, error) {
	ctx, cancel := f.bus.Attempt(ctx)
	defer cancel()
	stream, err := f.bus.Stream(ctx, f.source.Stream)
	if err != nil {
		return nil, err
	}
	info := stream.CachedInfo()
	switch replaced := !f.created.IsZero() && !info.Created.Equal(f.created); {
	case !replaced && info.State.LastSeq >= f.source.After:
	case !f.source.Only:
		f.source.After = 0
	case replaced || !f.bus.Clustered():
		f.failed = fmt.Errorf("the stream %s: %w", f.source.Stream, ErrReplaced)
		return nil, f.failed
	default:
		return nil, errors.New("a leader that has been cut off has answered")
	}
	f.created, f.stream = info.Created, stream

	config := jetstream.ConsumerConfig{
		FilterSubject: f.source.Filter, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: consumerIdle,
	}
	switch {
	case f.source.After > 0:
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, f.source.After+1
	case !f.source.Since.IsZero():
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &f.source.Since
	}
	return stream.CreateConsumer(ctx, config)
}
