// Package dashboard tests the dashboard in Chromium, against a real centre.
package dashboard

import (
	"context"
	"os"
	"time"

	"github.com/chromedp/chromedp"
)

// Program is the browser, which is looked for on PATH.
const Program = "chromium"

// startTimeout allows for a busy machine.
const startTimeout = 90 * time.Second

// Launch returns a tab of a new browser that makes no request of its own. It starts with the first action.
func Launch(ctx context.Context) (tab context.Context, stop func()) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(Program), chromedp.DisableGPU, chromedp.WindowSize(1440, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("font-render-hinting", "none"), chromedp.Flag("disable-lcd-text", true), chromedp.WSURLReadTimeout(startTimeout))
	ctx, end := chromedp.NewExecAllocator(ctx, options...)
	// The library complains of each event that is newer than it is.
	tab, closeTab := chromedp.NewContext(ctx, chromedp.WithErrorf(func(string, ...any) {}))
	return tab, func() { closeTab(); end() }
}
