package skerry.defaults

weights["bandwidth"] := 10

# The free share of the busiest line that the app would use.
scores["bandwidth"] := 100 - max({line.usedPercent | some line in app_lines})

app_lines contains line if {
	some line in input.node.lines
	line.isp in input.app.isps
}

app_lines contains input.node.lines[0] if count(input.app.isps) == 0
