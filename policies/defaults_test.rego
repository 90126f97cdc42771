package skerry.defaults_test

import data.skerry.defaults

lines := [{"isp": "telecom", "reservedPercent": 0, "usedPercent": 10}, {"isp": "unicom", "reservedPercent": 0, "usedPercent": 70}]

test_an_idle_node_scores_full if {
	defaults.scores.load == 100 with input.node.load as {"cpuPercent": 0, "memoryPercent": 0, "loadPercent": 0}
}

test_the_scarcest_resource_counts_for_half if {
	defaults.scores.load == 50 with input.node.load as {"cpuPercent": 10, "memoryPercent": 90, "loadPercent": 20}
}

test_a_long_run_queue_counts_as_full if {
	defaults.scores.load == 0 with input.node.load as {"cpuPercent": 100, "memoryPercent": 5, "loadPercent": 900}
}

test_unknown_load_is_not_idle if {
	defaults.scores.load == 50 with input.node as {}
}

test_an_app_without_isps_uses_the_first_line if {
	defaults.scores.bandwidth == 90 with input as {"app": {"isps": []}, "node": {"lines": lines}}
}

test_the_busiest_named_line_counts if {
	defaults.scores.bandwidth == 30 with input as {"app": {"isps": ["telecom", "unicom"]}, "node": {"lines": lines}}
}

test_unknown_traffic_is_not_idle if {
	defaults.scores.bandwidth == 50 with input as {"app": {"isps": []}, "node": {"lines": [{"isp": "a", "reservedPercent": 0}]}}
}

test_a_node_at_its_thresholds_is_not_overloaded if {
	count(defaults.overloaded) == 0 with input.node.load as {"cpuPercent": 85, "memoryPercent": 90, "diskPercent": 95, "loadPercent": 200}
}

test_each_threshold_is_named if {
	count(defaults.overloaded) == 4 with input.node.load as {"cpuPercent": 86, "memoryPercent": 91, "diskPercent": 96, "loadPercent": 201}
}

test_only_the_lines_that_the_app_needs_can_overload_it if {
	full := [{"isp": "telecom", "usedPercent": 10}, {"isp": "unicom", "usedPercent": 95}]
	count(defaults.overloaded) == 0 with input as {"app": {"isps": []}, "node": {"lines": full}}
	defaults.overloaded == {"the line unicom is over 90%"} with input as {"app": {"isps": ["unicom"]}, "node": {"lines": full}}
}
