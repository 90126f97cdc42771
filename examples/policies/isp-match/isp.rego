# An app labelled audience: ISP is served from a line to that ISP or to one that
# peers well with it, and preferably its own. For a plain requirement, use isps in the manifest.
package skerry.placement

lines := {line.isp | some line in input.node.lines}

deny contains sprintf("no line reaches the users of %s", [audience]) if {
	audience := input.app.labels.audience
	count(lines & ({audience} | {peer | some peer in data.peers[audience]})) == 0
}

scores["own-isp"] := 100 if input.app.labels.audience in lines
