package skerry.placement

on(isp) := {"app": {"labels": {"audience": "telecom"}}, "node": {"lines": [{"isp": isp}]}}

test_the_own_isp_is_best if {
	count(deny) == 0 with input as on("telecom")
	scores["own-isp"] == 100 with input as on("telecom")
}

test_a_peer_will_do if {
	count(deny) == 0 with input as on("bgp")
	not scores["own-isp"] with input as on("bgp")
}

test_another_will_not if deny == {"no line reaches the users of telecom"} with input as on("unicom")
