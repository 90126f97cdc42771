package anycast

import (
	"log/slog"
	"strings"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

const (
	// greeted is no failure unless it happens again before a session is up. GoBGP does not log a refusal that follows the greeting.
	greeted   = "it is being greeted"
	hungUp    = "it hangs up; check that it has this machine as a neighbour, with the same AS numbers, and that no agent here has taken that session"
	disagreed = "the two disagree; compare their AS numbers, and have it allow a hold time of 3 s"
	refused   = "it refuses the connection; check that it runs BGP on that port"
	silent    = "it does not answer; check the way to it, and that it has the same password"
)

// failureIn says why a session failed, if that is what GoBGP has logged.
func failureIn(record slog.Record) string {
	var cause string
	var code, subcode uint8
	for a := range record.Attrs {
		switch {
		case a.Key == "Error":
			cause = a.Value.String()
		case a.Key == "Code" && a.Value.Kind() == slog.KindInt64:
			code = uint8(a.Value.Int64())
		case a.Key == "Subcode" && a.Value.Kind() == slog.KindInt64:
			subcode = uint8(a.Value.Int64())
		}
	}
	switch dialling := record.Message == "failed to connect"; {
	case dialling && strings.HasSuffix(cause, "refused"):
		return refused
	case dialling && strings.HasSuffix(cause, "timeout"):
		return silent
	case dialling:
		return "cannot connect: " + strings.TrimSpace(cause[strings.LastIndex(cause, ":")+1:])
	case record.Message == "outgoing connection IO error":
		return hungUp
	case record.Message == "open message received on outgoing connection":
		return greeted
	case !strings.HasSuffix(record.Message, " notification"):
	case code == bgp.BGP_ERROR_OPEN_MESSAGE_ERROR:
		return disagreed + ": " + bgp.NewNotificationErrorCode(code, subcode).String()
	case code == bgp.BGP_ERROR_CEASE && subcode == bgp.BGP_ERROR_SUB_MAXIMUM_NUMBER_OF_PREFIXES_REACHED:
		return "one side has sent too many prefixes; have it export none to this machine, and accept the anycast addresses"
	}
	return ""
}
