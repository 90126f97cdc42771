package skerry.placement

deny contains "eu data stays in the eu" if {
	input.app.labels.residency == "eu"
	not startswith(input.node.site, "eu-")
}

scores["cheap"] := 100 if input.node.labels.tariff == "flat"

weights["cheap"] := 30
