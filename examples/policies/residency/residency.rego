# An app labelled residency: REGION runs only in the sites that data.yaml lists for that region.
package skerry.placement

deny contains sprintf("%s data stays in the %s", [region, region]) if {
	region := input.app.labels.residency
	not input.node.site in object.get(data.regions, region, [])
}
