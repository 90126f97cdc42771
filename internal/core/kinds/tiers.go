package kinds

import (
	"fmt"

	"github.com/skerry-edge/skerry/schemas"
)

// maxTiers leaves placement a bit of one word for each.
const maxTiers = 16

func admitTiers(spec *schemas.AppSpec, errs *FieldErrors) {
	const list Path = "spec.tiers"
	if len(spec.Tiers) == 0 {
		return
	}
	for _, field := range given([]string{"perSite", "everyNode"}, spec.PerSite != nil, spec.EveryNode) {
		errs.add(list, "cannot be set together with "+field+", which says itself where the tasks run", "give the app replicas, or remove the tiers")
	}
	named := map[string]Path{}
	eachOf(list, spec.Tiers, maxTiers, errs, func(path Path, tier *schemas.Tier) {
		if len(tier.Sites)+len(tier.SiteSelector) == 0 {
			errs.add(path, "has no sites", "add sites or siteSelector, and leave out the last tier, which is of all other sites")
		}
		for i, site := range tier.Sites[:min(len(tier.Sites), maxSites)] {
			if first, known := named[site]; !known {
				named[site] = path
			} else if first != path {
				errs.add(path.Field("sites").Index(i), fmt.Sprintf("%.80q is already in %s", site, first), "keep it in one tier")
			}
		}
		admitSites(path.Field("sites"), &tier.Sites, errs)
		checkLabels(path.Field("siteSelector"), tier.SiteSelector, errs)
		if tier.MaxReplicas != nil {
			errs.checkRange(path.Field("maxReplicas"), *tier.MaxReplicas, 0, MaxReplicas)
		}
	})
}
