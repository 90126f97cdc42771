package kinds_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// march is a time in UTC. The 2nd is a Monday, and Oslo's clocks skip from 02:00 to 03:00 on the 29th.
func march(day, hour int) time.Time { return time.Date(2026, time.March, day, hour, 0, 0, 0, time.UTC) }

func TestAWindowOpensAndCloses(t *testing.T) {
	night := &schemas.Window{Days: []string{"Mon"}, From: "22:00", To: "02:00"}
	for i, c := range []struct {
		window  *schemas.Window
		now     time.Time
		open    bool
		changes time.Time
	}{
		{nil, march(2, 0), true, time.Time{}},
		{night, march(2, 1), false, march(2, 22)},
		{night, march(2, 22), true, march(3, 2)},
		{night, march(3, 1), true, march(3, 2)},
		{night, march(3, 2), false, march(9, 22)},
		{&schemas.Window{From: "00:00", To: "00:00"}, march(2, 5), true, time.Time{}},
		{&schemas.Window{Days: []string{"Sat", "Sun"}, From: "00:00", To: "00:00"}, march(7, 5), true, march(9, 0)},
		{&schemas.Window{From: "02:00", To: "04:00", TimeZone: "Europe/Oslo"}, march(2, 1), true, march(2, 3)},
		{&schemas.Window{Days: []string{"Sun"}, From: "02:00", To: "03:00", TimeZone: "Europe/Oslo"}, march(23, 0), false, march(29+7, 0)},
	} {
		open, changes := kinds.Open(c.window, c.now)
		assert.True(t, open == c.open && changes.Equal(c.changes), "case %d: %v until %v", i, open, changes)
	}
	for _, bad := range []schemas.Window{{From: "2:00", To: "04:00"}, {From: "02:00", To: "24:00"}, {From: "02:00", To: "04:00", Days: []string{"Monday"}}, {From: "02:00", To: "04:00", TimeZone: "../x"}} {
		assert.Error(t, kinds.CheckWindow(&bad), bad)
	}
}

func TestAScheduleIsInUTCUnlessItHasAZone(t *testing.T) {
	for job, want := range map[schemas.JobSpec]time.Time{
		{Schedule: "0 5 * * *"}:                          march(2, 5),
		{Schedule: "0 5 * * *", TimeZone: "Europe/Oslo"}: march(2, 4),
		{Schedule: "@daily"}:                             march(3, 0),
		{Schedule: "@every 2h"}:                          march(2, 3),
	} {
		next, err := kinds.Schedule(&job)
		require.NoError(t, err)
		assert.Equal(t, want, next(march(2, 1).In(time.FixedZone("", 7200))).UTC(), job.Schedule)
	}
}
