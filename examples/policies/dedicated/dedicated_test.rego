package skerry.placement

on(tenant, labels) := {"app": {"tenant": tenant}, "node": {"labels": labels}}

test_the_owner_prefers_it if {
	count(deny) == 0 with input as on("acme", {"dedicated": "acme"})
	scores.dedicated == 100 with input as on("acme", {"dedicated": "acme"})
}

test_others_are_refused if count(deny) == 1 with input as on("initech", {"dedicated": "acme"})

test_other_nodes_are_shared if count(deny) == 0 with input as on("initech", {})
