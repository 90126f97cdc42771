package skerry.defaults

# A node over a threshold takes no new tasks while another node fits. To change
# one, write thresholds["cpuPercent"] := 70 in the package skerry.placement.
usual_thresholds := {"cpuPercent": 85, "memoryPercent": 90, "diskPercent": 95, "loadPercent": 200, "bandwidthPercent": 90}

threshold(name) := data.skerry.placement.thresholds[name]

threshold(name) := usual_thresholds[name] if not data.skerry.placement.thresholds[name]

over(what, name, percent) := sprintf("%s is over %v%%", [what, threshold(name)]) if percent > threshold(name)

overloaded contains over("cpu", "cpuPercent", input.node.load.cpuPercent)

overloaded contains over("memory", "memoryPercent", input.node.load.memoryPercent)

overloaded contains over("disk", "diskPercent", input.node.load.diskPercent)

overloaded contains over("the load average", "loadPercent", input.node.load.loadPercent)

overloaded contains over(sprintf("the line %s", [line.isp]), "bandwidthPercent", line.usedPercent) if {
	some i, line in input.node.lines
	true in {line.isp in input.app.isps, [i, input.app.isps] == [0, []]}
}
