// Package browser gives a test a headless Chromium that can reach only this host.
package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/reprise/reprise/internal/await"
	"github.com/reprise/reprise/internal/need"
)

// Browser is one window. Its methods fail the test on any error.
type Browser struct {
	t         testing.TB
	ctx       context.Context
	downloads string
}

// Start opens a window that lasts as long as the test.
func Start(t testing.TB) *Browser {
	t.Helper()
	need.Programs(t, "chromium")
	ctx, stop := context.WithTimeout(context.WithoutCancel(t.Context()), 10*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.DisableGPU, chromedp.WSURLReadTimeout(90*time.Second),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	ctx, stopWindow := chromedp.NewContext(ctx)
	b := &Browser{t, ctx, t.TempDir()}
	t.Cleanup(func() { stopWindow(); stopBrowser(); stop() })
	b.Resize(1200, 800)
	if _, err := chromedp.CallBrowser(ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: b.downloads}); err != nil {
		t.Fatal(err)
	}
	return b
}

func run[T any](b *Browser, action chromedp.Action[T]) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

// Resize sets the size of the page.
func (b *Browser) Resize(width, height int64) { run(b, chromedp.EmulateViewport(width, height)) }

// Open loads a page afresh.
func (b *Browser) Open(url string) {
	b.t.Helper()
	run(b, chromedp.Steps(chromedp.Navigate("about:blank"), chromedp.Navigate(url)))
}

// Eval gives the value of a script, as text.
func (b *Browser) Eval(script string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string]("String("+script+")"))
}

// See waits until the page has loaded and shows all the texts, and returns all that it shows.
func (b *Browser) See(texts ...string) (shown string) {
	b.t.Helper()
	missing := true
	defer func() {
		if missing {
			b.t.Logf("the page shows:\n%s", shown)
		}
	}()
	await.That(b.t, fmt.Sprintf("%q on the page", texts), func() bool {
		// There is no page to ask while the browser goes from one to the next.
		shown, _ = chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.querySelector("[aria-busy=true]") ? "" : document.body.innerText`))
		missing = false
		for _, text := range texts {
			missing = missing || !strings.Contains(shown, text)
		}
		return !missing
	})
	return shown
}

// Press works by keyboard the first link or button whose text holds the given one.
func (b *Browser) Press(text string) {
	b.t.Helper()
	b.See(text)
	b.Eval(fmt.Sprintf(`[...document.querySelectorAll("a, button")].find(e => e.innerText.includes(%q)).focus()`, text))
	run(b, chromedp.KeyEvent("\r"))
}

// Enter types over the text of a named field, and presses the enter key.
func (b *Browser) Enter(name, text string) {
	b.t.Helper()
	b.Eval(fmt.Sprintf(`(e => { e.focus(); e.select() })(document.getElementsByName(%q)[0])`, name))
	run(b, chromedp.KeyEvent(text+"\r"))
}

// Downloaded waits for a file to arrive, and returns its content.
func (b *Browser) Downloaded(name string) string {
	b.t.Helper()
	var content []byte
	await.That(b.t, "the download of "+name, func() bool { content, _ = os.ReadFile(filepath.Join(b.downloads, name)); return len(content) > 0 })
	return string(content)
}

// Photograph saves what the window shows as a PNG file.
func (b *Browser) Photograph(path string) {
	b.t.Helper()
	if err := os.WriteFile(path, run(b, chromedp.CaptureScreenshot()), 0o644); err != nil {
		b.t.Fatal(err)
	}
}
