# A node labelled dedicated: TENANT runs only that tenant's tasks, and they prefer it.
# Unlike a taint, no manifest can opt out of this.
package skerry.placement

deny contains sprintf("it is dedicated to the tenant %s", [owner]) if {
	owner := input.node.labels.dedicated
	owner != input.app.tenant
}

scores["dedicated"] := 100 if input.node.labels.dedicated == input.app.tenant
