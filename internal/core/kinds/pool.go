package kinds

import (
	"fmt"
	"net/netip"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	leastPoolBits = 8
	maxPoolSites  = 1000
)

// unroutable has the ranges in which no task can have an address.
var unroutable = []struct {
	netip.Prefix
	what string
}{
	{netip.MustParsePrefix("0.0.0.0/8"), "reserved"},
	{netip.MustParsePrefix("127.0.0.0/8"), "loopback"},
	{netip.MustParsePrefix("169.254.0.0/16"), "link-local"},
	{netip.MustParsePrefix("224.0.0.0/4"), "multicast"},
	{netip.MustParsePrefix("240.0.0.0/4"), "reserved"},
}

func admitAddressPool(_ string, spec *schemas.AddressPoolSpec, errs *FieldErrors) {
	errs.check("spec.cidr", checkPoolRange(spec.CIDR))
	eachOf("spec.sites", spec.Sites, maxPoolSites, errs, func(path Path, site *string) { errs.check(path, schemas.CheckName(*site)) })
	spec.Sites = asSet(spec.Sites)
}

func checkPoolRange(cidr string) error {
	const remedy = "write a private range that nothing at the sites uses, such as 10.96.0.0/16"
	pool, err := netip.ParsePrefix(cidr)
	switch {
	case cidr == "":
		return fmt.Errorf("is required; %s", remedy)
	case err != nil || !pool.Addr().Is4():
		return fmt.Errorf("%.80q is not a range of IPv4 addresses; %s", cidr, remedy)
	case pool.Bits() < leastPoolBits || pool.Bits() > schemas.BlockBits:
		return fmt.Errorf("/%d is out of range; use a length from /%d to /%d, which is one node's block", pool.Bits(), leastPoolBits, schemas.BlockBits)
	case pool != pool.Masked():
		return fmt.Errorf("%s is not the start of a /%d; write %s", pool.Addr(), pool.Bits(), pool.Masked())
	}
	for _, other := range unroutable {
		if other.Overlaps(pool) {
			return fmt.Errorf("%s overlaps the %s addresses %s; %s", pool, other.what, other.Prefix, remedy)
		}
	}
	return nil
}
