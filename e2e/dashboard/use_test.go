package dashboard

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func start(t *testing.T) (*servertest.Centre, *tab) {
	t.Helper()
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	return c, openTab(t, "http://"+c.Config.Listen)
}

func awaitApp(t *testing.T, c *servertest.Centre, name, what string, check func(schemas.App) bool) {
	t.Helper()
	await.True(t, name+" "+what, func() (bool, schemas.App) {
		app := must(c.App(t.Context(), schemas.DefaultTenant, name))
		return check(app), app
	})
}

// Nothing here is clicked.
func TestAnOperatorWorksByKeyboard(t *testing.T) {
	c, b := start(t)
	b.signIn(c.Token(schemas.TokenRequest{Role: schemas.RoleOperator}).Token)
	if address := b.eval("location.href"); strings.Contains(address, "token") || b.eval("document.cookie + JSON.stringify(localStorage)") != "{}" {
		t.Errorf("the token is in the address %s, or outlasts the tab", address)
	}
	b.sees("No nodes yet")
	c.Join("harbour/a")
	c.Join("harbour/b")
	hill := c.Join("hill/c")
	c.Deploy("web", "replicas: 3, resources: {cpu: 8}")

	step := func(name string, run func()) {
		t.Run(name, func(sub *testing.T) {
			b.t = sub
			defer func() { b.t = t }()
			run()
		})
	}
	step("the fleet shows load and links as they change", func() {
		b.sees("2 sites, 3 nodes and 1 app", "25%", "linked")
		must(c.TimeSite(t.Context(), "hill", &schemas.Timings{OfferEveryMillis: 100, SilentAfterMillis: 500, LostAfterMillis: 3_600_000}))
		hill.Stop()
		b.sees("cut off", "1 silent", "node.silent")
		must(c.TimeSite(t.Context(), "hill", nil))
		hill.Start(t)
		c.AwaitNode("hill/c", schemas.NodeReady)
	})
	step("it scales", func() {
		b.keys("ga")
		b.sees("All apps")
		b.keys("j\r")
		b.press("Scale…")
		b.until(`document.activeElement.type === "number"`)
		b.keys("60\r")
		awaitApp(t, c, "web", "has 60 replicas", func(app schemas.App) bool { return app.Desired == 60 && app.Ready == 12 })
	})
	step("it draws why replicas are pending, and why the others are where they are", func() {
		b.press("Why pending?")
		b.sees("48 replicas without a node", "Not enough free cpu", "The nearest miss", "Scores, before their weights")
		const left = `[...document.querySelector(".funnel").querySelectorAll("strong")].map((e) => e.textContent)`
		if got := b.eval(left); got != "3,0,0" {
			b.t.Errorf("the funnel has %s nodes left", got)
		}
		why := must(c.Explain(t.Context(), schemas.DefaultTenant, "web")).Placed[0].Why
		for name, score := range why.Scores {
			b.until(js(`[...document.querySelectorAll(".scores li")].some((e) => e.textContent === %s)`, fmt.Sprint(name, score)))
		}
	})
	step("it undoes a rollout, but not when that is cancelled", func() {
		c.Deploy("web", "replicas: 3, env: {A: b}")
		b.press("Rollout")
		b.sees("Rollout of revision 2", "harbour", "complete")
		b.press("Undo…")
		b.sees("back to revision 1")
		b.keys(kb.Escape)
		b.until(`!document.querySelector("dialog[open]") && document.activeElement.textContent === "Undo…"`)
		if app := must(c.App(t.Context(), schemas.DefaultTenant, "web")); app.Revision != 2 {
			b.t.Errorf("the app is on revision %d", app.Revision)
		}
		b.keys("\r")
		b.confirm("Undo")
		awaitApp(t, c, "web", "is as it was", func(app schemas.App) bool {
			return app.Converged && !strings.Contains(string(app.Manifest.Spec), "env")
		})
	})
	step("it shows a policy's effect before applying it", func() {
		b.expectFailures()
		b.keys("gp")
		b.press("+ Add a file")
		b.tabTo("The text of rules.rego")
		b.run(chromedp.Evaluate("document.activeElement.select()", nil))
		b.keys(`package skerry.placement` + "\r" + `deny contains "no" if input.app.nome == "web"`)
		b.press("Show the effect")
		b.sees("rules.rego:2")
		b.tabTo("The text of rules.rego")
		b.keys(kb.End + strings.Repeat(kb.Backspace, len(`ome == "web"`)) + `ame == "web"`)
		b.until(`[...document.querySelectorAll("button:disabled")].some((e) => e.textContent === "Apply…")`)
		b.press("Show the effect")
		b.sees("It would refuse 3 of 3 running tasks")
		if files := must(c.Policy(t.Context())).Files; len(files) > 0 {
			b.t.Errorf("showing the effect has applied %v", files)
		}
		b.press("Apply…")
		b.confirm("Apply")
		if files := must(c.Policy(t.Context())).Files; len(files) != 1 || !strings.HasSuffix(files[0].Source, `input.app.name == "web"`) {
			b.t.Errorf("the policy is %v", files)
		}
		must(c.SetPolicy(t.Context(), []schemas.PolicyFile{}))
	})
	step("it drains a node, after showing what would move", func() {
		b.keys("gf")
		b.press("hill")
		b.sees("Round trip")
		b.keys("j\r")
		b.sees("cores reserved")
		b.press("Drain…")
		b.sees("Drain hill/c?", "Leave")
		b.confirm("Drain")
		b.sees("draining", "No tasks.", "Uncordon…")
	})
	step("the slider shows the past, and offers no change there", func() {
		before := time.Now()
		c.Deploy("later", "replicas: 1")
		b.visit("/apps", "later")
		b.keys("t" + kb.Home)
		b.sees("The past, read-only", "No apps yet")
		b.visit("/apps?at="+before.UTC().Format(time.RFC3339Nano), "default/web")
		b.lacks("later")
		b.press("default/web")
		b.sees("The past, read-only", "On revision")
		b.lacks("Scale…", "Undo…")
		b.keys("ge")
		b.sees("node.cordoned")
		b.lacks("later")
		b.press("Back to now")
		b.sees("Live", "default/later")
	})
	step("an update keeps the focus, the scroll and what is typed", func() {
		c.Deploy("many", "replicas: 60")
		b.visit("/apps/default/many", "1–48 of 60")
		b.keys("/" + kb.Backspace + "many") // the library types a key even if the page has taken it
		b.until(`location.hash.endsWith("q=many") && document.querySelector("main[aria-busy=false]")`)
		b.keys(kb.Escape + strings.Repeat("j", 30))
		// A new row above may shift the page by its own height.
		const place = `[scrollY > 200, document.activeElement.textContent, document.getElementById("filter").value]`
		before := b.eval(place)
		must(c.Scale(t.Context(), schemas.DefaultTenant, "many", 61))
		b.sees("1–48 of 61")
		b.until(`document.querySelector(".tile").textContent.includes("61 / 61")`)
		if after := b.eval(place); after != before || !strings.HasSuffix(after, ",many") || strings.HasPrefix(after, "false") {
			b.t.Errorf("it was at %s, and is at %s", before, after)
		}
		b.press("Next")
		b.sees("49–61 of 61")
	})
	step("the theme is the system's, or the other", func() {
		const ground = "getComputedStyle(document.body).backgroundColor"
		b.prefer("light")
		light := b.eval(ground)
		b.prefer("dark")
		dark := b.eval(ground)
		b.press("Light or dark")
		b.run(chromedp.Reload())
		b.sees("Live")
		if chosen := b.eval(ground); light == dark || chosen != light {
			b.t.Errorf("the ground is %s, then %s, and then %s", light, dark, chosen)
		}
	})
}

func TestEachRoleIsOfferedOnlyWhatItMayDo(t *testing.T) {
	c, b := start(t)
	c.Join("harbour/a")
	c.Deploy("acme/web", "replicas: 1")
	c.Deploy("acme/web", "replicas: 1, env: {A: b}")
	c.Deploy("rival/secret", "replicas: 1")
	for role, changes := range map[string]bool{schemas.RoleViewer: false, schemas.RoleDeployer: true} {
		b.signIn(c.Token(schemas.TokenRequest{Role: role, Tenant: "acme"}).Token)
		b.sees("acme/web", role+" of acme")
		b.lacks("Fleet", "Policy", "secret")
		// A request that is forbidden would show on the console.
		for address, text := range map[string]string{
			"/events": "app.applied", "/routes": "No routes yet", "/clusters": "No clusters", "/fleet": "Not for your role", "/policy": "Not for your role",
			"/apps/acme/web": "harbour/a", "/apps/acme/web?tab=why": "Why here", "/apps/acme/web?tab=logs": "No output yet",
		} {
			b.visit(address, text)
			b.lacks("rival", "secret")
		}
		if b.visit("/apps/acme/web?tab=rollout", "Revisions"); changes {
			b.sees("Scale…", "Undo…", "Go back to this…")
		} else {
			b.lacks("Scale…", "Undo…", "Go back to this…")
		}
	}
	b.expectFailures()
	b.visit("/apps/rival/secret", "forbidden")
	b.visit("/apps/%E0%A4/x", "There is no such page")
}

func TestSigningInAndLosingTheCentreOrTheToken(t *testing.T) {
	c, b := start(t)
	b.expectFailures()
	c.Put("{apiVersion: skerry/v1, kind: App, metadata: {name: web}, spec: {image: x}}")
	token := c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: schemas.DefaultTenant})
	b.run(chromedp.Navigate(b.origin + "/#/apps/default/web"))
	enter := func(text string) {
		b.until(`document.activeElement.name === "token"`)
		b.run(chromedp.Evaluate(js("document.activeElement.value = %s", text), nil))
		b.keys("\r")
	}
	enter("wrøng ✓")
	b.sees("The centre does not accept that token")
	enter(" " + token.Token + " ")
	b.sees("On revision 1", "Live")

	c.Stop()
	b.sees("Reconnecting", "This is how things stood", "On revision 1")
	c = servertest.Start(t, c.Config)
	b.sees("Live")
	b.lacks("This is how things stood")

	must(c.RevokeToken(t.Context(), token.ID))
	b.sees("Your token has expired or was revoked")
	if b.lacks("On revision 1"); b.eval("sessionStorage.length") != "0" {
		t.Error("the tab keeps a token that is revoked")
	}
	if status, _ := c.Plain(http.MethodGet, "/dashboard/api.d.ts", "", ""); status != http.StatusNotFound {
		t.Errorf("a file that is not served gives %d", status)
	}
}
