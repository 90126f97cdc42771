package schemas

// An Ingress of an attached cluster is served by the gateways if it has AnnotationGlobal with the value "true", or IngressClass.
const (
	AnnotationGlobal = "skerry/global"
	IngressClass     = "skerry"
)

// AnnotationStatus is written on such an Ingress. It says whether it is served, and why not.
const AnnotationStatus = "skerry/status"

// AnnotationIngressHost has the host of a Route that the centre keeps for such Ingresses.
const AnnotationIngressHost = "skerry/ingress-host"

// What attached clusters offer to gateways. The Name of an Ingress is NAMESPACE/NAME.
const (
	EventIngressFound   EventType = "ingress.found" // also when it has changed
	EventIngressRemoved EventType = "ingress.removed"
	EventIngressChecked EventType = "ingress.checked" // its Reason is an IngressState
	// EventEndpointsChanged says which Pods of a Service or an app have come into traffic, or left it.
	EventEndpointsChanged EventType = "endpoints.changed"
)

// IngressState is how much of an Ingress the gateways serve.
type IngressState string

// The states of an Ingress.
const (
	IngressServed  IngressState = "served"
	IngressPartial IngressState = "partial"
	IngressRefused IngressState = "refused"
)
