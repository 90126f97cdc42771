package convert

import (
	"cmp"
	"slices"
)

// loss is what to say of something that is left out.
type loss struct {
	// refused is set if its loss would change safety or data.
	refused bool
	// instead is what happens without it.
	instead, remedy string
	// usual are the values that ask for nothing more than happens anyway.
	usual []string
}

const noProfiles = "remove it, if Docker's default profile will do"

// losses are by a field's name, or by PARENT.NAME. A field that is not here gets a plain warning.
var losses = map[string]loss{
	"seccompProfile":           {refused: true, instead: "Docker's default seccomp profile would apply", remedy: noProfiles},
	"appArmorProfile":          {refused: true, instead: "Docker's default AppArmor profile would apply", remedy: noProfiles},
	"seLinuxOptions":           {refused: true, instead: "Docker's default SELinux label would apply", remedy: noProfiles},
	"seccompProfile.type":      {usual: []string{"RuntimeDefault"}},
	"appArmorProfile.type":     {usual: []string{"RuntimeDefault"}},
	"runtimeClassName":         {refused: true, instead: "the task would run under Docker's default runtime, without that one's isolation", remedy: "remove it, if that will do"},
	"supplementalGroupsPolicy": {refused: true, instead: "the user would keep the groups that the image gives it", remedy: "remove it, if that will do", usual: []string{"Merge"}},
	"schedulingGates":          {refused: true, instead: "the task would start at once", remedy: "remove them when it may start"},
	"resourceClaims":           {refused: true, instead: "the task would share or lack the device", remedy: "ask for an extended resource, such as nvidia.com/gpu"},
	"postStart":                {refused: true, instead: "the container would serve without what the hook sets up", remedy: "move it to an init container, or into the container's command"},
	"volumeDevices":            {refused: true, instead: "the data would not be on that device", remedy: "use a volume with a file system"},
	"recursiveReadOnly":        {refused: true, instead: "mounts under it could be written to", remedy: "remove it, if readOnly will do", usual: []string{"Disabled", "IfPossible"}},
	"bindMountOptions":         {refused: true, instead: "the volume would be mounted without them", remedy: "remove them, if that will do"},
	"paused":                   {refused: true, instead: "the change would roll out at once", remedy: "remove it, and use skerry rollout pause"},
	"partition":                {refused: true, instead: "every replica would be updated", remedy: "remove it, and use skerry rollout pause", usual: []string{"0"}},
	"ordinals":                 {refused: true, instead: "the replicas would take the names of others", remedy: "remove it, so that they count from 0"},
	"ordinals.start":           {usual: []string{"0"}},
	"podFailurePolicy":         {refused: true, instead: "work that must not be repeated would be", remedy: "remove it, and set backoffLimit: 0 if a failure is final"},
	"loadBalancerSourceRanges": {refused: true, instead: "the ports would be open to every address", remedy: noNetworks},
	"volumeName":               {refused: true, instead: "the volume would start empty, without that one's data", remedy: "remove it and copy the data in, or use a hostPath volume"},
	"dataSource":               {refused: true, instead: "the volume would start empty, without that data", remedy: "remove it and copy the data in"},
	"dataSourceRef":            {refused: true, instead: "the volume would start empty, without that data", remedy: "remove it and copy the data in"},
	"volumeMode":               {refused: true, instead: "the volume would be a folder", remedy: "use Filesystem", usual: []string{"Filesystem"}},

	"serviceAccountName":      {instead: "the task gets no token", remedy: noAPI, usual: []string{"default"}},
	"serviceAccount":          {instead: "the task gets no token", remedy: noAPI, usual: []string{"default"}},
	"hostPID":                 {instead: "the task sees only its own processes", remedy: "to read the node's, mount its /proc with a hostPath volume"},
	"hostIPC":                 {instead: "the task shares no memory with the node"},
	"shareProcessNamespace":   {instead: "each container sees only its own processes"},
	"hostAliases":             {instead: "these names are looked up as any other", remedy: "give the app addresses in its variables"},
	"dnsConfig":               {instead: "the task finds its site's names, and asks its node's resolver for the rest"},
	"dnsPolicy":               {instead: "the task finds its site's names, and asks its node's resolver for the rest", usual: []string{"ClusterFirst", "ClusterFirstWithHostNet", "Default"}},
	"subdomain":               {instead: "a task's own name is APP-0.SERVICE, with its replica's number, whatever its hostname", remedy: "use that name"},
	"sysctls":                 {instead: "the task has Docker's settings"},
	"stdin":                   {instead: "the container has no input", remedy: "use skerry exec -it"},
	"tty":                     {instead: "the container has no terminal", remedy: "use skerry exec -it"},
	"ephemeralContainers":     {instead: "they are not started", remedy: "use skerry exec"},
	"httpGet.host":            {instead: "the request goes to the task itself"},
	"tcpSocket.host":          {instead: "the connection goes to the task itself"},
	"immutable":               {instead: "a later apply can change the values"},
	"ttlSecondsAfterFinished": {instead: "the job stays when it has ended", remedy: "remove it with skerry delete app"},
	"ownerReferences":         {instead: "the object stands by itself, and nothing else keeps it up to date", remedy: "apply its owner instead, if that is a workload"},
	"storageClassName":        {instead: "the volume is on its node's own disk, with no other copy", remedy: "back it up from there"},
	"sessionAffinity":         {instead: "the name gives every ready task's address, and the client picks one", usual: []string{"None"}},
	"clusterIP":               {instead: "the name gives the tasks' own addresses, and the Service has none", remedy: "use its name"},
	"externalIPs":             {instead: "nothing is published at these addresses", remedy: "use type: NodePort, or hostPort"},
	"mountPropagation":        {instead: "what the node mounts there later is not seen", usual: []string{"None"}},
	"whenDeleted":             {usual: []string{"Retain"}},
	"whenScaled":              {usual: []string{"Retain"}},

	"persistentVolumeClaimRetentionPolicy": {instead: "the volumes stay", remedy: "remove them with skerry delete volume"},

	"schedulerName":              {usual: []string{"default-scheduler"}},
	"enableServiceLinks":         {usual: []string{"true"}},
	"terminationMessagePath":     {usual: []string{"/dev/termination-log"}},
	"terminationMessagePolicy":   {usual: []string{"File", "FallbackToLogsOnError"}},
	"revisionHistoryLimit":       {usual: []string{"10", "2147483647"}},
	"successfulJobsHistoryLimit": {usual: []string{"3"}},
	"failedJobsHistoryLimit":     {usual: []string{"1"}},
	"podReplacementPolicy":       {usual: []string{"TerminatingOrFailed", "Failed"}},
	"fsGroupChangePolicy":        {usual: []string{"Always", "OnRootMismatch"}},
	"procMount":                  {usual: []string{"Default"}},
	"internalTrafficPolicy":      {usual: []string{"Cluster", "Local"}},
	"externalTrafficPolicy":      {usual: []string{"Cluster", "Local"}},
	"ipFamilyPolicy":             {usual: []string{"SingleStack"}},
}

func (f *field) loss() loss {
	if l, ok := losses[f.parent.name+"."+f.name]; ok {
		return l
	}
	return losses[f.name]
}

// asks reports whether f has anything but empty and usual values.
func (f *field) asks() bool {
	if len(f.parts) > 0 {
		return slices.ContainsFunc(f.parts, (*field).asks)
	}
	return f.value != "" && f.value != "false" && !slices.Contains(f.loss().usual, f.value)
}

// reportUnread names each part of f that asks for something, and that no conversion has read.
func (f *field) reportUnread() {
	switch {
	case f.read:
	case f.entered:
		for _, part := range f.parts {
			part.reportUnread()
		}
	case f.asks():
		f.lose(f.loss())
	}
}

func (f *field) lose(l loss) {
	switch {
	case l.refused:
		f.refuse("cannot be honoured: "+l.instead, l.remedy)
	case l.instead != "":
		f.warn("is left out: "+l.instead, cmp.Or(l.remedy, "remove it, if the app can do without"))
	default:
		f.warn("is left out, as it has no meaning in Skerry", "remove it, if the app can do without")
	}
}
