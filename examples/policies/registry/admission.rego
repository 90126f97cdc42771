# These refuse an app when it is applied, before any node is looked at.
package skerry.admission

deny contains sprintf("images come from %s, not %s", [concat(" or ", data.registries), input.app.registry]) if {
	not input.app.registry in data.registries
}

deny contains "only the tenant ops may set a priority over 1000" if {
	input.app.priority > 1000
	input.app.tenant != "ops"
}

deny contains "an app with more than 100 replicas must reserve memory" if {
	input.manifest.spec.replicas > 100
	input.app.resources.memoryBytes == 0
}
