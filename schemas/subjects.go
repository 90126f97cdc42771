package schemas

import "strings"

// The JetStream streams of a fleet.
const (
	StreamEvents   = "EVENTS"
	StreamReports  = "REPORTS"
	StreamLatest   = "LATEST"
	StreamOffers   = "OFFERS"
	StreamUsage    = "USAGE"
	StreamAudit    = "AUDIT"
	StreamCommands = "COMMANDS"
	StreamFeed     = "FEED"
)

// Subject prefixes. All but the feed's go on with a node's site and host.
const (
	SubjectReport  = "skerry.report"  // then a ReportKind; a request, answered with an Ack
	SubjectLatest  = "skerry.latest"  // then a ReportKind; where the centre keeps the last of each but updates
	SubjectOffer   = "skerry.offer"   // an Offer
	SubjectUsage   = "skerry.usage"   // a UsageReport; a request, answered with an Ack
	SubjectFetch   = "skerry.fetch"   // a request, with what is Held, for the node's Command; the answer is empty if there is none
	SubjectLease   = "skerry.lease"   // a request for the node's Leases, which only the reconciler answers
	SubjectSecrets = "skerry.secrets" // a request, with a list of SecretValue, for a list of SecretAnswer; it ends at the door
	SubjectNetwork = "skerry.network" // a NetworkRequest, for a NetworkPage or, if there is none at present, nothing; it ends at the door
	SubjectCommand = "skerry.command" // where the centre keeps a Command
	SubjectNode    = "skerry.node"    // then a Signal, or SignalInbox and more
	SubjectFeed    = "skerry.feed"    // then a tenant or FleetTenant, and an EventType
)

// FleetTenant stands in a feed subject for events that belong to no tenant.
const FleetTenant = "_fleet"

// Signal is a message from the centre to a node.
type Signal string

// The signals.
const (
	SignalNudge   Signal = "nudge"   // your new Command or, if empty, fetch it
	SignalRelist  Signal = "relist"  // send your reports again
	SignalRenew   Signal = "renew"   // your key is due for renewal
	SignalNetwork Signal = "network" // fetch your SiteNetwork
	SignalOpen    Signal = "open"    // an OpenStream
	SignalInbox   Signal = "inbox"   // prefix of the reply subjects that a node may use
)

// Subject returns the node's subject under a prefix. A dot in the host name
// becomes '_', which no name holds.
func (n NodeID) Subject(prefix string) string {
	return prefix + "." + n.Site + "." + strings.ReplaceAll(n.Host, ".", "_")
}

// ReportSubject is where the node sends one kind of report.
func (n NodeID) ReportSubject(kind ReportKind) string {
	return n.Subject(SubjectReport) + "." + string(kind)
}

// LatestSubject is where the last such report is kept.
func (n NodeID) LatestSubject(kind ReportKind) string {
	return n.Subject(SubjectLatest) + "." + string(kind)
}

// SignalSubject is where the node hears one signal.
func (n NodeID) SignalSubject(signal Signal) string {
	return n.Subject(SubjectNode) + "." + string(signal)
}

// ParseSubject returns the node in a subject and the tokens that follow it.
func ParseSubject(subject string) (node NodeID, rest string, ok bool) {
	tokens := strings.SplitN(subject, ".", 5)
	if len(tokens) < 4 {
		return NodeID{}, "", false
	}
	if len(tokens) == 5 {
		rest = tokens[4]
	}
	node = NodeID{Site: tokens[2], Host: strings.ReplaceAll(tokens[3], "_", ".")}
	return node, rest, node.Check() == nil
}

// FeedSubject is where an event is published.
func FeedSubject(tenant string, t EventType) string {
	if tenant == "" {
		tenant = FleetTenant
	}
	return SubjectFeed + "." + tenant + "." + string(t)
}
