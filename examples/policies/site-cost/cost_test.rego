package skerry.placement

test_a_cheap_site_scores_high if scores.cost == 75 with input.node.site as "site-1"

test_the_dearest_scores_nothing if scores.cost == 0 with input.node.site as "cloud"

test_an_unknown_site_is_not_free if scores.cost == 0 with input.node.site as "new"
