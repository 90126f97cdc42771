package skerry.placement

on(site, labels) := {"app": {"labels": labels}, "node": {"site": site}}

test_an_app_runs_in_its_region if count(deny) == 0 with input as on("eu-paris", {"residency": "eu"})

test_it_does_not_leave if deny == {"eu data stays in the eu"} with input as on("us-ashburn", {"residency": "eu"})

test_a_mistyped_region_runs_nowhere if count(deny) == 1 with input as on("eu-paris", {"residency": "ue"})

test_other_apps_run_anywhere if count(deny) == 0 with input as on("us-ashburn", {})
