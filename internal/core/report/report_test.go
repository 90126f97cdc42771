package report_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	update   = `{"v":1,"update":{"tasks":[{"task":"t","state":"running","time":"2030-01-01T00:00:00Z"}]}}`
	resource = `{"v":1,"resource":{"runtime":"sim","arch":"arm64","capacity":{"cpuMillis":1},"lines":[{"isp":"a","address":"::1","bandwidthBits":1,"ports":[{"first":1,"last":2}]}]}}`
)

func TestWhatAnAgentMustNotSayIsRefused(t *testing.T) {
	for kind, cases := range map[schemas.ReportKind]struct {
		valid string
		edits [][2]string
	}{
		schemas.ReportUpdate: {update, [][2]string{
			{`"v":1`, `"v":2`}, {`"running"`, `"lost"`}, {`"t"`, `"t\u0000"`}, {`"t"`, `"\u001b[2J"`}, {"2030-01-01T00:00:00Z", "0001-01-01T00:00:00+10:00"},
			{`"task"`, `"restarts":-1,"task"`}, {`"running"`, `"stopped","ready":true`}, {`"update"`, `"images":{},"update"`}, {`"update"`, `"images"`}, {`}}`, `}`},
		}},
		schemas.ReportImages: {`{"v":1,"images":{"ahead":[{"template":"h","error":"no"}],"digests":[{"template":"h","image":"web","digest":"sha256:` + strings.Repeat("a", 64) + `"}]}}`, [][2]string{
			{`"no"`, `"\n"`}, {"sha256:a", "sha256:"}, {"sha256:a", "sha256:/"}, {`"web"`, `"` + strings.Repeat("w", report.MaxTextBytes+1) + `"`},
		}},
		schemas.ReportContainers: {`{"v":1,"containers":{"containers":[{"task":"t","state":"completed"}],"dropped":[{"tenant":"a","name":"db"}]}}`, [][2]string{
			{`"db"`, `"\u0000"`}, {`"completed"`, `"completed","ready":true`},
		}},
		schemas.ReportResource: {resource, [][2]string{
			{`"cpuMillis":1`, `"cpuMillis":-1`}, {`"::1"`, `"host"`}, {`"last":2`, `"last":65536`}, {`"isp":"a"`, `"isp":"a.>"`},
			{`"lines"`, `"other"`}, {`"arch"`, `"labels":{"a b":""},"arch"`}, {`"bandwidthBits":1`, `"bandwidthBits":0`},
		}},
	} {
		if _, err := report.Decode(kind, []byte(cases.valid)); err != nil {
			t.Fatal(err)
		}
		for _, edit := range cases.edits {
			if _, err := report.Decode(kind, []byte(strings.Replace(cases.valid, edit[0], edit[1], 1))); err == nil {
				t.Errorf("%s with %s was accepted", kind, edit[1])
			}
		}
	}
	if _, err := report.DecodeOffer([]byte(`{"v":1,"cpu":101}`)); err == nil {
		t.Error("a CPU of 101% was accepted")
	}
	if _, err := report.Decode(schemas.ReportUpdate, []byte(update+strings.Repeat(" ", report.MaxBytes))); !errors.Is(err, report.ErrOversized) {
		t.Errorf("got %v", err)
	}
}

func TestAnOfferHoldsTheUseOfAsManyAppsAsANodeMayMeter(t *testing.T) {
	offer := schemas.Offer{Version: 1, Apps: map[string]schemas.Use{}}
	decode := func() error {
		data, _ := json.Marshal(offer)
		_, err := report.DecodeOffer(data)
		return err
	}
	for i := range report.MaxApps {
		offer.Apps[fmt.Sprintf("%063d/%063d", i, i)] = schemas.Use{Tasks: report.MaxContainers, CPUMillis: 1 << 30, Bits: 1 << 44}
	}
	if err := decode(); err != nil {
		t.Error(err)
	}
	if offer.Apps["one/more"] = (schemas.Use{}); !errors.Is(decode(), report.ErrOversized) {
		t.Error("one more was accepted")
	}
	for name, use := range map[string]schemas.Use{"web": {}, "a/b/c": {}, "a/b": {CPUMillis: -1}} {
		if offer.Apps = map[string]schemas.Use{name: use}; decode() == nil {
			t.Errorf("%+v was accepted", offer.Apps)
		}
	}
}

func FuzzAReportIsOfItsKindOrRefused(f *testing.F) {
	f.Add("update", update)
	f.Add("resource", resource)
	f.Add("containers", "\xff\x00é")
	f.Fuzz(func(t *testing.T, kind, data string) {
		if r, err := report.Decode(schemas.ReportKind(kind), []byte(data)); err == nil && string(r.Kind()) != kind {
			t.Errorf("a %s report was taken for %s", r.Kind(), kind)
		}
		if text := report.Text(data, 3); len(text) > 3 || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
			t.Errorf("Text gave %q", text)
		}
	})
}
