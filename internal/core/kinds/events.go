package kinds

import (
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// namedEvents has every constant of schemas.EventType. A test of internal/apidoc/generate holds it to the source.
var namedEvents = []schemas.EventType{
	schemas.EventAppApplied, schemas.EventAppCounted, schemas.EventAppDeleted, schemas.EventAppDivided, schemas.EventAppHalted, schemas.EventAppObserved, schemas.EventAppPaused,
	schemas.EventAppPending, schemas.EventAppRebalanced, schemas.EventAppRebalancing, schemas.EventAppResolved, schemas.EventAppResumed, schemas.EventAppRolledBack, schemas.EventAppRolledOut,
	schemas.EventAppScaled,
	schemas.EventCertificateChallenged, schemas.EventCertificateFailed, schemas.EventCertificateIssued, schemas.EventCertificateOrdered,
	schemas.EventClusterAhead, schemas.EventClusterBound, schemas.EventClusterLost, schemas.EventClusterReady, schemas.EventClusterSilent, schemas.EventClusterSwitched,
	schemas.EventGrantFailing, schemas.EventGrantRecovered,
	schemas.EventEndpointsChanged,
	schemas.EventFleetBackedUp, schemas.EventFleetConfigured, schemas.EventFleetCreated, schemas.EventFleetHeld, schemas.EventFleetReleased, schemas.EventFleetRestored, schemas.EventFleetResumed,
	schemas.EventGatewayJoined, schemas.EventGatewayRemoved,
	schemas.EventGitDrifted, schemas.EventGitFailed, schemas.EventGitSynced,
	schemas.EventImageReleased, schemas.EventImageRequested,
	schemas.EventIngressChecked, schemas.EventIngressFound, schemas.EventIngressRemoved,
	schemas.EventJobFailed, schemas.EventJobStarted, schemas.EventJobSucceeded,
	schemas.EventLeaderElected,
	schemas.EventLogArchived,
	schemas.EventMetricChecked, schemas.EventMetricClusterChecked, schemas.EventMetricMeasured,
	schemas.EventNodeAwaited, schemas.EventNodeCordoned, schemas.EventNodeDescribed, schemas.EventNodeExpired, schemas.EventNodeJoined, schemas.EventNodeLabelled, schemas.EventNodeLost,
	schemas.EventNodeOverdue, schemas.EventNodeReady, schemas.EventNodeRemoved, schemas.EventNodeRenewed, schemas.EventNodeRevoked, schemas.EventNodeSilent, schemas.EventNodeTainted,
	schemas.EventNodeUncordoned,
	schemas.EventPolicyApplied,
	schemas.EventPropagationChosen, schemas.EventPropagationDelivered, schemas.EventPropagationFailed, schemas.EventPropagationRemoved,
	schemas.EventServerJoined,
	schemas.EventSiteConfigured, schemas.EventSiteEvacuated, schemas.EventSiteHeld, schemas.EventSiteLabelled, schemas.EventSiteReleased, schemas.EventSiteSet,
	schemas.EventTaskBlocked, schemas.EventTaskCrashing, schemas.EventTaskDrained, schemas.EventTaskEnded, schemas.EventTaskEntered, schemas.EventTaskExited, schemas.EventTaskForwarded,
	schemas.EventTaskMissing, schemas.EventTaskOverdue, schemas.EventTaskPlaced, schemas.EventTaskPulledAhead, schemas.EventTaskPulling, schemas.EventTaskPullingAhead, schemas.EventTaskReady,
	schemas.EventTaskStarted, schemas.EventTaskStopping, schemas.EventTaskSuspended, schemas.EventTaskUnready,
	schemas.EventTokenCreated, schemas.EventTokenRevoked,
	schemas.EventVolumeDeleted, schemas.EventVolumeRemoved,
	schemas.EventZombieFound, schemas.EventZombieRemoved,
}

// eventTypes is set by init, as the registry's functions refer to it.
var eventTypes []schemas.EventType

func init() {
	all := namedEvents
	for _, kind := range registry {
		subject := schemas.EventType(strings.ToLower(kind.Name))
		all = append(all, subject+".applied", subject+".deleted")
	}
	eventTypes = asSet(all)
}

// EventTypes lists every type of event, in order.
func EventTypes() []schemas.EventType { return asSet(eventTypes) }
