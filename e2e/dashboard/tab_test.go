package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
)

// tab fails its test on any exception, message on the console, alert, or request to another origin.
type tab struct {
	t      *testing.T
	ctx    context.Context
	origin string

	mu        sync.Mutex
	incidents []string
	// failing is set once the test has made requests fail, which the browser notes on its console.
	failing bool
}

func openTab(t *testing.T, origin string) *tab {
	t.Helper()
	need.Programs(t, Program)
	ctx, stop := Launch(context.WithoutCancel(t.Context()))
	b := &tab{t: t, ctx: ctx, origin: origin}
	t.Cleanup(func() {
		stop()
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, incident := range b.incidents {
			t.Error(incident)
		}
	})
	chromedp.ListenTarget(ctx, b.hear)
	b.run(emulation.SetFocusEmulationEnabled(true))
	return b
}

func (b *tab) hear(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	note := func(format string, args ...any) { b.incidents = append(b.incidents, fmt.Sprintf(format, args...)) }
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		note("an exception: %v", e.ExceptionDetails)
	case *runtime.EventConsoleAPICalled:
		note("a script wrote on the console: %s", e.Args[0].Value)
	case *log.EventEntryAdded:
		if e.Entry.Level != log.LevelVerbose && (e.Entry.Source != log.SourceNetwork || !b.failing) {
			note("the console says: %s (%s)", e.Entry.Text, e.Entry.URL)
		}
	case *page.EventJavascriptDialogOpening:
		note("a script opened a dialog: %s", e.Message)
		go func() { _ = chromedp.Run(b.ctx, page.HandleJavaScriptDialog(true)) }()
	case *network.EventRequestWillBeSent:
		// The browser's own controls have their icons as data.
		if !strings.HasPrefix(e.Request.URL, b.origin+"/") && !strings.HasPrefix(e.Request.URL, "data:image/svg+xml") {
			note("a request went to %s", e.Request.URL)
		}
	}
}

func (b *tab) expectFailures() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failing = true
}

func (b *tab) run(actions ...chromedp.Action) {
	b.t.Helper()
	if err := chromedp.Run(b.ctx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

// js puts each value into a script as JSON.
func js(format string, values ...string) string {
	var quoted []any
	for _, value := range values {
		text, _ := json.Marshal(value)
		quoted = append(quoted, text)
	}
	return fmt.Sprintf(format, quoted...)
}

func (b *tab) eval(script string) (result string) {
	b.t.Helper()
	b.run(chromedp.Evaluate("String("+script+")", &result))
	return result
}

func (b *tab) until(script string) {
	b.t.Helper()
	await.True(b.t, script, func() (bool, string) {
		if b.eval("!!("+script+")") == "true" {
			return true, ""
		}
		return false, b.eval("document.body?.innerText")
	})
}

// sees waits until the page shows all of some texts.
func (b *tab) sees(texts ...string) {
	b.t.Helper()
	await.True(b.t, fmt.Sprintf("the page shows %q", texts), func() (bool, string) {
		shown := b.eval("document.body?.innerText")
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(shown, text) }), shown
	})
}

func (b *tab) lacks(texts ...string) {
	b.t.Helper()
	shown := b.eval("document.body.innerText")
	for _, text := range texts {
		if strings.Contains(shown, text) {
			b.t.Errorf("%s shows %q:\n%s", b.eval("location.hash"), text, shown)
		}
	}
}

// signIn follows a link as skerry dashboard prints it.
func (b *tab) signIn(token string) {
	b.t.Helper()
	b.run(chromedp.Navigate("about:blank"), chromedp.Navigate(b.origin+"/#token="+url.QueryEscape(token)))
	b.until(`document.querySelector(".stage main[aria-busy=false]")`)
}

// visit goes to a page, and waits until that shows some texts.
func (b *tab) visit(address string, texts ...string) {
	b.t.Helper()
	b.run(chromedp.Evaluate(js(`location.hash = %s; new Promise((done) => setTimeout(() => requestAnimationFrame(() => requestAnimationFrame(done))))`, address), nil,
		func(p *runtime.EvaluateParams) *runtime.EvaluateParams { return p.WithAwaitPromise(true) }))
	b.until(`document.querySelector(".stage main[aria-busy=false]")`)
	b.sees(texts...)
}

func (b *tab) keys(keys string) {
	b.t.Helper()
	b.run(chromedp.KeyEvent(keys))
}

// tabTo presses Tab until what has some text or label has the focus, which must then be visible.
func (b *tab) tabTo(text string) {
	b.t.Helper()
	b.until(js(`[...document.querySelectorAll("a, button:enabled, input, textarea, select")].some((e) => e.checkVisibility() && (e.ariaLabel ?? e.textContent).startsWith(%s))`, text))
	for range 200 {
		if b.eval(js(`(document.activeElement.ariaLabel ?? document.activeElement.textContent).startsWith(%s) && document.activeElement.matches("a, button, input, textarea, select")`, text)) == "true" {
			if b.eval(`getComputedStyle(document.activeElement.closest(".card") ?? document.activeElement).outlineStyle`) == "none" {
				b.t.Errorf("the focus on %q cannot be seen", text)
			}
			return
		}
		b.keys("\t")
	}
	b.t.Fatalf("Tab does not reach %q", text)
}

// press reaches a button or link by Tab, and presses Enter.
func (b *tab) press(text string) {
	b.t.Helper()
	b.tabTo(text)
	b.keys("\r")
}

// confirm presses the button of a dialog, and waits until that has gone.
func (b *tab) confirm(verb string) {
	b.t.Helper()
	b.until(`document.querySelector("dialog[open] .confirm:enabled")`)
	b.press(verb)
	b.until(`!document.querySelector("dialog[open]")`)
}

func (b *tab) prefer(scheme string) {
	b.t.Helper()
	b.run(emulation.SetEmulatedMedia().WithFeatures([]*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}))
}

// must is for the steps that set a test up.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
