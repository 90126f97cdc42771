package kinds

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxWaves        = 32
	maxSurgePercent = 1000
)

// Amount is the number of tasks that an admitted maxSurge or maxUnavailable comes to, of so many. It is 0 if v is not set.
func Amount(v schemas.IntOrString, of int, roundUp bool) int {
	digits, percent := strings.CutSuffix(string(v), "%")
	n, _ := strconv.Atoi(digits)
	switch {
	case !percent:
		return n
	case roundUp:
		return (n*of + 99) / 100
	}
	return n * of / 100
}

func admitStrategy(spec *schemas.AppSpec, errs *FieldErrors) {
	const path Path = "spec.strategy"
	s, budget := &spec.Strategy, path.Field("rollingUpdate")
	switch s.Type {
	case "", "RollingUpdate":
		s.Type = ""
	case schemas.StrategyRecreate:
		if s.RollingUpdate != (schemas.RollingUpdate{}) {
			errs.add(budget, "has no effect with type: Recreate", "remove one of them")
		}
	default:
		errs.add(path.Field("type"), fmt.Sprintf("%.80q is not known", s.Type), "use RollingUpdate or Recreate")
	}
	admitAmount(budget.Field("maxSurge"), &s.RollingUpdate.MaxSurge, maxSurgePercent, errs)
	admitAmount(budget.Field("maxUnavailable"), &s.RollingUpdate.MaxUnavailable, 100, errs)
	if s.RollingUpdate.MaxSurge == "0" && s.RollingUpdate.MaxUnavailable == "0" {
		errs.add(budget.Field("maxUnavailable"), "cannot be 0 when maxSurge is 0, as no task could be replaced", "raise one of them")
	}
	admitWaves(path.Field("waves"), s, errs)
	errs.admitNumber(path.Field("maxPulls"), &s.MaxPulls, schemas.DefaultMaxPulls, MaxReplicas)
	dropDefault(&s.AutoRollback, true)

	const deadline Path = "spec.progressDeadlineSeconds"
	errs.checkRange("spec.minReadySeconds", spec.MinReadySeconds, 0, daySeconds)
	if n := spec.ProgressDeadlineSeconds; errs.checkRange(deadline, n, 0, math.MaxInt32) && n > 0 && n <= spec.MinReadySeconds {
		errs.add(deadline, fmt.Sprintf("%d leaves no time for minReadySeconds", n), fmt.Sprintf("use more than %d", spec.MinReadySeconds))
	}
}

func admitAmount(path Path, v *schemas.IntOrString, mostPercent int, errs *FieldErrors) {
	digits, percent := strings.CutSuffix(string(*v), "%")
	switch n, err := strconv.Atoi(digits); {
	case *v == "":
	case err != nil || n < 0 || n > MaxReplicas || percent && n > mostPercent:
		errs.add(path, fmt.Sprintf("%.80q is not a number of tasks", *v), fmt.Sprintf("write a whole number from 0 to %d, or a share from 0%% to %d%%", MaxReplicas, mostPercent))
	case percent && n > 0:
		*v = schemas.IntOrString(strconv.Itoa(n) + "%")
	default:
		*v = schemas.IntOrString(strconv.Itoa(n))
	}
}

func admitWaves(list Path, s *schemas.Strategy, errs *FieldErrors) {
	if len(s.Waves) == 0 || !errs.checkCount(list, len(s.Waves), maxWaves) {
		s.Waves = nil
	}
	for i := range s.Waves {
		path, wave := list.Index(i), &s.Waves[i]
		if len(wave.Sites)+len(wave.SiteSelector) == 0 {
			errs.add(path, "has no sites", "add sites or siteSelector, and leave out the last wave, which is of all other sites")
		}
		admitSites(path.Field("sites"), &wave.Sites, errs)
		checkLabels(path.Field("siteSelector"), wave.SiteSelector, errs)
		errs.checkRange(path.Field("soakSeconds"), wave.SoakSeconds, 0, 7*daySeconds)
	}
}
