package skerry.defaults

weights["bandwidth"] := 10

# The free share of the busiest line that the app would use. Unknown traffic counts as half of the line.
scores["bandwidth"] := 100 - max({used |
	some i, line in input.node.lines
	uses_line(i, line)
	used := object.get(line, "usedPercent", max([50, line.reservedPercent]))
})

uses_line(_, line) if line.isp in input.app.isps

uses_line(0, _) if count(input.app.isps) == 0
