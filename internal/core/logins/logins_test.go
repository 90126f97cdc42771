package logins

import "testing"

func TestAnImageGetsTheClosestLogin(t *testing.T) {
	logins, err := Parse([]byte(`{"credsStore": "desktop", "auths": {
		"https://index.docker.io/v1/": {"auth": "aHViOnBhOnNz"},
		"registry.example:5000": {"username": "port"},
		"https://Registry.example/v2/": {"username": "host"},
		"registry.example/team": {"username": "team"},
		"*.cloud.example": {"username": "any"},
		"z.cloud.example": {"identitytoken": "t", "username": "z"},
		"[::1]:5000": {"username": "six"},
		"stored.example": {}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for image, want := range map[string]string{
		"nginx": "hub", "docker.io/me/app:1": "hub", "registry-1.docker.io/me/app": "hub",
		"registry.example:5000/app": "port", "registry.example/app": "host", "registry.example:5001/app": "",
		"registry.example/team/app": "team", "registry.example/teammate/app": "host",
		"a.cloud.example/app": "any", "z.cloud.example/app": "z", "a.b.cloud.example/app": "",
		"[::1]:5000/app": "six", "stored.example/app": "", "registry.example.evil.test/app": "", "NOT AN IMAGE": "",
	} {
		if login, found := logins.For(image); login.Username != want || found != (want != "") {
			t.Errorf("%s gets %q, want %q", image, login.Username, want)
		}
	}
	if hub, _ := logins.For("nginx"); hub.Password != "pa:ss" {
		t.Errorf("the password in auth was read as %q", hub.Password)
	}
}
