// Package bus is the centre's connection to NATS: an embedded server or an
// external one, and the streams on it. Agents never reach this NATS; they talk
// to the API's door, which checks what they say and passes it on.
package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Subjects that only the centre's services use.
const (
	// SubjectEvents goes on with a writer's name.
	SubjectEvents = "skerry.events"
	// SubjectLead goes on with a writer's name. Its leader answers requests there.
	SubjectLead = "skerry.lead"
	// SubjectProbe asks any door to publish on SubjectProbeEcho, which takes the way that offers take.
	SubjectProbe     = "skerry.probe"
	SubjectProbeEcho = "skerry.offer._probe"
	// SubjectFence goes on with a writer's name or a server's. Storing there proves that a quorum is in reach.
	SubjectFence = "skerry.fence"
	// SubjectServer goes on with a server's name. It answers there, with nothing once it has caught up.
	SubjectServer = "skerry.server"
	// SubjectWitness asks the other servers of a cluster how far they have read the log.
	SubjectWitness = "skerry.witness"
	// SubjectSnapshot goes on with what describes one. Its messages are the snapshot's chunks.
	SubjectSnapshot = "skerry.snapshot"
	// SubjectKey goes on with the version of a secret, whose key is stored there.
	SubjectKey = "skerry.key"
	// SubjectGateways is where each server passes on what its gateways report.
	SubjectGateways = "skerry.gateways"
	// SubjectTunnels is where each server says which agents of clusters it has, and SubjectAudit where it stores the requests made to those.
	SubjectTunnels = "skerry.tunnels"
	SubjectAudit   = "skerry.audit"
	// SubjectRebuild asks ingest to rebuild the projection.
	SubjectRebuild = "skerry.control.rebuild"
)

const (
	pingEvery     = 2 * time.Second
	reconnectWait = 250 * time.Millisecond
	// maxPendingPublishes bounds the asynchronous publishes that await an ack.
	maxPendingPublishes = 20_000
	// AckTimeout is how long a publish waits for its acknowledgement.
	AckTimeout = 5 * time.Second
	// clusterTimeout is shorter, as a request to a server that has just failed is never answered.
	clusterTimeout = 1500 * time.Millisecond
)

// Bus is one connection to the centre's NATS.
type Bus struct {
	Conn *nats.Conn
	JS   jetstream.JetStream
	Log  *slog.Logger
	// Free, if set, returns the bytes that are left on the disk of NATS.
	Free func() uint64
	// Joining keeps EnsureStreams from making a log, as another server brings it.
	Joining bool
	// options are those that Conn was made with.
	options nats.Options
}

// Clustered reports whether NATS is a cluster, in which every stream has three replicas.
func (b *Bus) Clustered() bool { return b.Conn.ConnectedClusterName() != "" }

// Attempt bounds one try at something that is safe to try again.
func (b *Bus) Attempt(ctx context.Context) (context.Context, context.CancelFunc) {
	if b.Clustered() {
		return context.WithTimeout(ctx, clusterTimeout)
	}
	return context.WithTimeout(ctx, AckTimeout)
}

// Writes stop short of a full disk, from which NATS does not recover by itself: first
// what can wait, so that there is still room to record what becomes of nodes and tasks.
const (
	RoomForUsage       = 256 << 20
	RoomForChanges     = 24 << 20
	RoomForConclusions = 4 << 20
)

// ErrDiskFull says that nothing was written, for want of room.
var ErrDiskFull = errors.New("the centre's disk is full")

// Room returns ErrDiskFull unless so many bytes are free.
func (b *Bus) Room(bytes uint64) error {
	if b.Free != nil && b.Free() < bytes {
		return fmt.Errorf("%w; free %d MiB or more there, and it goes on by itself", ErrDiskFull, max(bytes, 2*RoomForChanges)>>20)
	}
	return nil
}

// Connect returns at once, and keeps trying for as long as NATS is away. While
// it is, publishing fails: nothing old is sent after a reconnect.
func Connect(url string, log *slog.Logger, options ...nats.Option) (*Bus, error) {
	options = append([]nats.Option{
		nats.Name("skerry"),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectBufSize(-1),
		nats.PingInterval(pingEvery),
		nats.MaxPingsOutstanding(3),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			log.Warn("lost the connection to NATS", "error", err)
		}),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("connected to NATS") }),
		nats.ErrorHandler(func(_ *nats.Conn, subscription *nats.Subscription, err error) {
			if subscription != nil {
				err = fmt.Errorf("%s: %w", subscription.Subject, err)
			}
			log.Warn("NATS reported an error", "error", err)
		}),
	}, options...)
	var made nats.Options
	conn, err := nats.Connect(url, append(options, func(o *nats.Options) error { made = *o; return nil })...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	js, err := jetstream.New(conn,
		jetstream.WithPublishAsyncMaxPending(maxPendingPublishes), jetstream.WithPublishAsyncTimeout(AckTimeout))
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("use JetStream: %w", err)
	}
	return &Bus{Conn: conn, JS: js, Log: log, options: made}, nil
}

// Options make a further connection to the same NATS.
func (b *Bus) Options() nats.Options { return b.options }

// Close ends the connection.
func (b *Bus) Close() { b.Conn.Close() }

// IsConflict reports whether a publish was refused because its expected sequence was wrong.
func IsConflict(err error) bool {
	var api *jetstream.APIError
	const wrongLastSequenceConstant = 10164
	return errors.As(err, &api) &&
		(api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || api.ErrorCode == wrongLastSequenceConstant)
}

// Await returns the outcome of an asynchronous publish.
func Await(ctx context.Context, publish jetstream.PubAckFuture) (*jetstream.PubAck, error) {
	select {
	case ack := <-publish.Ok():
		return ack, nil
	case err := <-publish.Err():
		return nil, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
