package skerry.defaults

weights["load"] := 40

# CPU use comes and goes, so it makes up only half of how busy a node is. The
# other half is whatever the node is shortest of.
scores["load"] := 100 - round((cpu + shortest) / 2) if {
	cpu := input.node.load.cpuPercent
	shortest := max([cpu, input.node.load.memoryPercent, min([input.node.load.loadPercent, 100])])
}

# A node without a fresh offer is neither idle nor busy.
scores["load"] := 50 if not input.node.load.cpuPercent
