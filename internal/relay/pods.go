package relay

import "net/url"

// PathPods is where a cluster's agent connects gateways to Pods. Its stream begins with a Verdict, and is then framed as a Conn is.
const PathPods = "/ingresses/v1/pods"

// PodPath asks for one, by the fields of a routing.Pod.
func PodPath(group, name, port string, udp bool) string {
	query := url.Values{"group": {group}, "name": {name}, "port": {port}, "network": {"tcp"}}
	if udp {
		query.Set("network", "udp")
	}
	return PathPods + "?" + query.Encode()
}
