package skerry.admission

app := {"tenant": "acme", "registry": "registry.example.com", "priority": 0, "resources": {"memoryBytes": 0}}

test_a_plain_app_is_admitted if count(deny) == 0 with input.app as app

test_another_registry_is_refused if {
	deny == {"images come from registry.example.com, not docker.io"} with input.app as object.union(app, {"registry": "docker.io"})
}

test_high_priority_is_for_ops if {
	count(deny) == 1 with input.app as object.union(app, {"priority": 2000})
	count(deny) == 0 with input.app as object.union(app, {"priority": 2000, "tenant": "ops"})
}

test_a_large_app_reserves_memory if count(deny) == 1 with input as {"app": app, "manifest": {"spec": {"replicas": 101}}}
