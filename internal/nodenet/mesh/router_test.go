package mesh

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestParseRouter(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"good": "open sesame\r\n", "empty": "\n", "long": strings.Repeat("x", 81), "lines": "a\nb\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for text, want := range map[string]Router{
		"10.0.0.1,as=65000": {netip.MustParseAddrPort("10.0.0.1:179"), 65000, 64512, ""},
		"10.0.0.1,port=1179,local-as=7,as=4200000000,password-file=" + dir + "/good": {netip.MustParseAddrPort("10.0.0.1:1179"), 4200000000, 7, "open sesame"},
	} {
		if got, err := ParseRouter(text); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	const file = "10.0.0.1,as=1,password-file="
	for text, want := range map[string]string{
		"":                              "not a router's IPv4 address",
		"gateway,as=1,password=secret":  "not a router's IPv4 address",
		"fd00::1,as=1":                  "not a router's IPv4 address",
		"0.0.0.0,as=1":                  "not a router's IPv4 address",
		"10.0.0.1":                      "write 10.0.0.1,as=N",
		"10.0.0.1,as=0":                 `as: "0" is not a number from 1 to 4294967294`,
		"10.0.0.1,as=4294967296":        "not a number",
		"10.0.0.1,as=1,port=65536":      "from 1 to 65535",
		"10.0.0.1,as=1,as=2":            "as: it is given twice",
		"10.0.0.1,as=1,password=secret": `no setting "password"; write ADDRESS,as=N`,
		file + dir + "/none":            "no such file",
		file + dir + "/empty":           "one line of 1 to 80 bytes",
		file + dir + "/long":            "one line of 1 to 80 bytes",
		file + dir + "/lines":           "one line of 1 to 80 bytes",
	} {
		if _, err := ParseRouter(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	router, _ := ParseRouter("10.0.0.1,as=1")
	if err := CheckRouters([]Router{router, router}); err == nil || !strings.Contains(err.Error(), "given twice") {
		t.Errorf("one router twice: %v", err)
	}
}
