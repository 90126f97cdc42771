package report_test

import (
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

func TestPeersAreCheckedAndBounded(t *testing.T) {
	const peer = `{"kind":"node","host":"b.lan","address":"10.0.0.2:179","state":"connecting","since":"2030-01-01T00:00:00Z","accepted":1,"trouble":"none"}`
	decode := func(peers string) error {
		_, err := report.Decode(schemas.ReportPeers, []byte(`{"v":1,"peers":{"peers":[`+peers+`]}}`))
		return err
	}
	most := strings.Repeat(peer+",", report.MaxPeers-1) + peer
	for _, valid := range []string{"", `{"kind":"router","address":"10.0.0.1:179","state":"established"}`, strings.ReplaceAll(most, "none", strings.Repeat("x", report.MaxTextBytes))} {
		if err := decode(valid); err != nil {
			t.Errorf("%.100s: %v", valid, err)
		}
	}
	for _, edit := range [][2]string{
		{`"node"`, `"switch"`}, {`"node"`, `"router"`}, {"b.lan", "B >"}, {":179", ""}, {"10.0.0.2", `[fe80::1%\u001b]`}, {"connecting", "up"},
		{"2030-01-01", "9999-01-01"}, {`"accepted":1`, `"refused":-1`}, {"none", `\u001b[2J`}, {"none", strings.Repeat("x", report.MaxTextBytes+1)}, {peer, most + "," + peer},
	} {
		if decode(strings.Replace(peer, edit[0], edit[1], 1)) == nil {
			t.Errorf("%.100s was accepted", edit[1])
		}
	}
}
