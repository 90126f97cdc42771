package skerry.placement

test_the_lower_threshold_counts if {
	data.skerry.defaults.overloaded == {"cpu is over 70%"} with input.node.load as {"cpuPercent": 75}
}

test_a_measured_label_counts if count(overloaded) == 1 with input.node.labels as {"monitor-mem": "81"}

test_an_expired_label_does_not if count(overloaded) == 0 with input.node.labels as {}

test_a_full_node_is_refused if count(deny) == 1 with input.node.load as {"memoryPercent": 98}
