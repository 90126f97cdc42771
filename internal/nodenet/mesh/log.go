package mesh

import (
	"context"
	"log/slog"
	"net/netip"
	"strings"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

// BGPLogger passes on all that GoBGP logs at the debug level. It also tells failed why an attempt at a session
// failed, which GoBGP says in no other way. failureIn reads that from a record, and is empty for any other.
func BGPLogger(next *slog.Logger, failureIn func(slog.Record) string, failed func(peer netip.Addr, why string)) *slog.Logger {
	return slog.New(&bgpLog{next: next.Handler(), failureIn: failureIn, failed: failed})
}

type bgpLog struct {
	next      slog.Handler
	peer      netip.Addr
	failureIn func(slog.Record) string
	failed    func(peer netip.Addr, why string)
}

func (h *bgpLog) Enabled(context.Context, slog.Level) bool { return true }

func (h *bgpLog) Handle(ctx context.Context, record slog.Record) error {
	if why := h.failureIn(record); why != "" {
		h.failed(h.peer, why)
	}
	if record.Level = slog.LevelDebug; !h.next.Enabled(ctx, record.Level) {
		return nil
	}
	return h.next.Handle(ctx, record)
}

func (h *bgpLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	with := &bgpLog{h.next.WithAttrs(attrs), h.peer, h.failureIn, h.failed}
	for _, a := range attrs {
		if a.Key == "Key" {
			with.peer, _ = netip.ParseAddr(a.Value.String()) // any other key names no peer
		}
	}
	return with
}

func (h *bgpLog) WithGroup(name string) slog.Handler {
	return &bgpLog{h.next.WithGroup(name), h.peer, h.failureIn, h.failed}
}

func failureIn(record slog.Record) string {
	var why string
	var code, subcode uint8
	record.Attrs(func(a slog.Attr) bool {
		switch {
		case a.Key == "Error" && record.Message == "failed to connect":
			text := a.Value.String()
			why = "cannot connect: " + strings.TrimSpace(text[strings.LastIndex(text, ":")+1:])
		case a.Key == "Code" && a.Value.Kind() == slog.KindInt64:
			code = uint8(a.Value.Int64())
		case a.Key == "Subcode" && a.Value.Kind() == slog.KindInt64:
			subcode = uint8(a.Value.Int64())
		}
		return true
	})
	if record.Message == "sent notification" && code == bgp.BGP_ERROR_OPEN_MESSAGE_ERROR {
		why = disagreed + ": " + bgp.NewNotificationErrorCode(code, subcode).String()
	} else if record.Message == "outgoing connection IO error" {
		why = hungUp
	}
	return why
}
