package generate

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// The parts of AsyncAPI 3.0 that are used.
type (
	document struct {
		AsyncAPI           string               `json:"asyncapi"`
		Info               info                 `json:"info"`
		DefaultContentType string               `json:"defaultContentType"`
		Servers            map[string]server    `json:"servers"`
		Channels           map[string]channel   `json:"channels"`
		Operations         map[string]operation `json:"operations"`
		Components         components           `json:"components"`
	}
	info struct {
		Title       string `json:"title"`
		Version     string `json:"version"`
		Description string `json:"description"`
	}
	server struct {
		Host        string     `json:"host"`
		Protocol    string     `json:"protocol"`
		Pathname    string     `json:"pathname,omitempty"`
		Description string     `json:"description"`
		Security    []security `json:"security,omitempty"`
	}
	security struct {
		Type   string `json:"type"`
		In     string `json:"in,omitempty"`
		Scheme string `json:"scheme,omitempty"`
	}
	channel struct {
		// Address is nil where the other side chooses it.
		Address     *string              `json:"address"`
		Description string               `json:"description,omitempty"`
		Servers     []reference          `json:"servers"`
		Parameters  map[string]parameter `json:"parameters,omitempty"`
		Messages    map[string]reference `json:"messages"`
	}
	parameter struct {
		Description string   `json:"description"`
		Enum        []string `json:"enum,omitempty"`
	}
	operation struct {
		Action  string    `json:"action"`
		Channel reference `json:"channel"`
		Reply   *reply    `json:"reply,omitempty"`
	}
	reply struct {
		Channel reference `json:"channel"`
	}
	components struct {
		Messages map[string]message      `json:"messages"`
		Schemas  map[string]*huma.Schema `json:"schemas"`
	}
	message struct {
		Name        string       `json:"name"`
		Summary     string       `json:"summary,omitempty"`
		ContentType string       `json:"contentType,omitempty"`
		Payload     *huma.Schema `json:"payload"`
	}
	reference struct {
		Ref string `json:"$ref"`
	}
)

func (d *document) MarshalJSON() ([]byte, error) {
	type plain document
	return json.Marshal((*plain)(d))
}

// What the centre does on a channel.
const (
	sends    = "send"
	receives = "receive"
)

// empty names the message that has no payload.
const empty = "empty"

// exchange is one channel. Its messages and answers are names of roots, or empty.
type exchange struct {
	id, action, server, address, description string
	messages, answers                        []string
}

func list(names ...string) []string { return names }

func exchanges(events []string) []exchange {
	const node = ".{site}.{host}"
	signal := func(s schemas.Signal, description string, messages ...string) exchange {
		return exchange{string(s), sends, "agents", schemas.SubjectNode + node + "." + string(s), description, messages, nil}
	}
	request := func(id, subject, description, message string, answers ...string) exchange {
		return exchange{id, receives, "agents", subject, description, list(message), answers}
	}
	return []exchange{
		{"feed", sends, "programs", schemas.SubjectFeed + ".{tenant}.{subject}.{verb}", "Each event once, in order. It is read with a pull consumer of the stream FEED.", events, nil},
		{"events", sends, "api", "/api/v1/events", "The same events, one to a line or, with Accept: text/event-stream, as server-sent events. /openapi.json has the parameters.", events, nil},
		{"webhook", sends, "endpoint", "", "The same events, each posted to a Webhook's URL with the headers webhook-id, webhook-timestamp and webhook-signature of Standard Webhooks.", events, nil},
		{"intent", receives, "programs", schemas.SubjectIntent + ".{operation}", "A request of the HTTP API.", list("intent"), list("intent-reply")},
		request("offer", schemas.SubjectOffer+node, "A node's load, and its heartbeat.", "offer"),
		request("report", schemas.SubjectReport+node+".{kind}", "What a node has, runs and holds.", "report", "ack"),
		request("usage", schemas.SubjectUsage+node, "What a node's tasks and lines have used.", "usage", "ack"),
		request("fetch", schemas.SubjectFetch+node, "A node asks for its command. An empty answer never means to stop anything.", "held", "command", empty),
		request("lease", schemas.SubjectLease+node, "A node asks for the leases of its tasks.", empty, "leases"),
		request("secrets", schemas.SubjectSecrets+node, "A node asks for the secret values of its tasks.", "secrets-request", "secrets-answer"),
		request("network", schemas.SubjectNetwork+node, "A node asks for a page of its site's network, which is /schemas/site-network.json in gzip.", "network-request", "network-page", empty),
		signal(schemas.SignalNudge, "The node's new command or, if empty, word to fetch it.", "command", empty),
		signal(schemas.SignalRelist, "The node is to send its reports again.", empty),
		signal(schemas.SignalRenew, "The node's key is due for renewal.", empty),
		{"network-changed", sends, "agents", schemas.SubjectNode + node + "." + string(schemas.SignalNetwork), "The node is to fetch its site's network.", list(empty), nil},
		signal(schemas.SignalOpen, "The node is to dial the relay, and serve one stream.", "open-stream"),
	}
}

func (s *Source) asyncAPI() *document {
	const centre = "localhost:7400"
	d := &document{
		AsyncAPI: "3.0.0", DefaultContentType: "application/json", Channels: map[string]channel{}, Operations: map[string]operation{},
		Info: info{"Skerry", "1", "What a Skerry centre sends and receives, apart from the requests of /openapi.json. Expect new fields, and new types of event."},
		Servers: map[string]server{
			"programs": {centre, "nats", schemas.PathPrograms, "NATS over WebSocket with TLS. A Skerry token is the NATS token.", []security{{Type: "apiKey", In: "user"}}},
			"agents":   {centre, "nats", schemas.PathNATS, "NATS over WebSocket with TLS. A node signs in with the nkey that it joined with.", []security{{Type: "asymmetricEncryption"}}},
			"api":      {centre, "https", "", "The HTTP API.", []security{{Type: "http", Scheme: "bearer"}}},
			"endpoint": {"hooks.example.com", "https", "", "Your own server, as a Webhook names it.", nil},
		},
	}
	set := s.newSet("#/components/schemas/")
	d.Components.Messages = set.eventMessages()
	for _, e := range exchanges(slices.Sorted(maps.Keys(d.Components.Messages))) {
		op := operation{Action: e.action, Channel: d.addChannel(set, e.id, e.server, e.address, e.description, e.messages)}
		if e.answers != nil {
			op.Reply = &reply{d.addChannel(set, e.id+"-reply", e.server, "", "The request's reply subject.", e.answers)}
		}
		d.Operations[e.id] = op
	}
	d.Components.Schemas = set.registry.Map()
	return d
}

// eventMessages has one for each type, and one for all later types, so that an event fits just one.
func (s *set) eventMessages() map[string]message {
	event, messages := s.add(roots["event"]), map[string]message{}
	add := func(name, summary string, types *huma.Schema) {
		typed := &huma.Schema{Type: huma.TypeObject, Properties: map[string]*huma.Schema{"type": types}}
		messages[name] = message{name, summary, "application/cloudevents+json", &huma.Schema{AllOf: []*huma.Schema{event, typed}}}
	}
	known := &huma.Schema{}
	for _, kind := range kinds.EventTypes() {
		name := schemas.CloudEventPrefix + string(kind)
		add(name, s.Events[kind], &huma.Schema{Const: name})
		known.Enum = append(known.Enum, name)
	}
	add("later-event", "An event of a type that a later version has added.", &huma.Schema{Not: known})
	return messages
}

func (d *document) addChannel(set *set, id, server, address, description string, messages []string) reference {
	c := channel{Description: description, Servers: []reference{{"#/servers/" + server}}, Parameters: set.parametersOf(address), Messages: map[string]reference{}}
	if address != "" {
		c.Address = &address
	}
	for _, name := range messages {
		c.Messages[name] = reference{"#/components/messages/" + name}
		if name == empty {
			d.Components.Messages[name] = message{Name: name, Summary: "A message of no bytes.", Payload: &huma.Schema{Type: "null"}}
		} else if root := roots[name]; root != nil {
			d.Components.Messages[name] = message{Name: name, Summary: cmp.Or(set.comments[root.Name()], description), Payload: set.add(root)}
		}
	}
	d.Channels[id] = c
	return reference{"#/channels/" + id}
}

func (s *set) parametersOf(address string) map[string]parameter {
	all := map[string]parameter{
		"tenant":    {Description: "The event's tenant, or " + schemas.FleetTenant + " for none."},
		"subject":   {Description: "The first part of the event's type, such as task."},
		"verb":      {Description: "The second part of the event's type, such as placed."},
		"operation": {Description: "The operationId of a route that takes an idempotency key, such as apply or scale-app."},
		"site":      {Description: "The node's site."},
		"host":      {Description: "The node's host name, with _ for each dot."},
		"kind":      {Description: "The one part of the report that is set.", Enum: s.Constants["ReportKind"]},
	}
	maps.DeleteFunc(all, func(name string, _ parameter) bool { return !strings.Contains(address, "{"+name+"}") })
	return all
}
