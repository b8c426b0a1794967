// Package browsertest tests the page in headless Chromium. It is a module of
// its own, so that the main module's tests need only Go.
package browsertest

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/ui"
	"github.com/inorder/inorder/ui/internal/scene"
)

var screenshots = flag.String("screenshots", "", "save screenshots in this `folder`")

func TestMain(m *testing.M) { testharness.Main(m) }

// TestInChromium runs each test in a tab of one browser.
func TestInChromium(t *testing.T) {
	browser := startBrowser(t)
	for name, test := range map[string]func(*testing.T, *tab){
		"trouble appears live and markup stays text": troubleAppearsLive,
		"not healthy while the server is away":       notHealthyWhileTheServerIsAway,
		"commands are copied by keyboard":            commandsAreCopiedByKeyboard,
		"the focus stays through updates":            focusStays,
		"every screen is accessible":                 everyScreenIsAccessible,
		"outages are accessible":                     outagesAreAccessible,
		"the audit finds faults":                     auditFindsFaults,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, openTab(t, browser))
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, s *scene.Scene) string { return serveFrom(t, s.Pool, s.Schema, nil) }

// serveFrom mounts a schema's page under a prefix, inside wrap if that is given, and returns its URL.
func serveFrom(t *testing.T, pool *pgxpool.Pool, schema string, wrap func(http.Handler) http.Handler) string {
	page, err := ui.New(pool, ui.Config{Schema: schema, ShowPayloads: true})
	must(t, err)
	if wrap != nil {
		page = wrap(page)
	}
	mux := http.NewServeMux()
	mux.Handle("/ops/inorder", page)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	// Close waits for every request, and the browser may leave one open to a silent server.
	t.Cleanup(server.CloseClientConnections)
	return server.URL + "/ops/inorder"
}

type tab struct {
	t   *testing.T
	ctx context.Context
	// complaints gets all that the console shows, such as exceptions and breaches of the policy.
	complaints chan string
}

func startBrowser(t *testing.T) context.Context {
	path, err := exec.LookPath("chromium")
	if setting := os.Getenv("CHROMIUM"); setting != "" {
		path, err = exec.LookPath(setting)
	}
	if err != nil {
		t.Fatalf("install Chromium, or name it in CHROMIUM: %v", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(testharness.Patience))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	must(t, chromedp.Do(ctx))
	return ctx
}

// The widths of a desktop's window, and of the narrowest screen that WCAG asks for.
const desktop, narrow = 1150, 320

func openTab(t *testing.T, browser context.Context) *tab {
	ctx, cancel := chromedp.NewContext(browser)
	t.Cleanup(cancel)
	b := &tab{t, ctx, make(chan string, 100)}
	b.do(chromedp.EmulateViewport(desktop, 700))
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	must(t, err)
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err != nil || len(b.complaints) == cap(b.complaints) {
				return
			}
			b.complaints <- message.String()
		}
	}()
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

// await waits until a JavaScript expression is truthy.
func (b *tab) await(expression string) {
	b.t.Helper()
	testharness.Eventually(b.t, expression, func() bool {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		return err == nil && holds // A navigation may cut it short.
	})
}

// evaluate returns the value of an expression, or of the promise that it makes.
func evaluate[T any](b *tab, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	must(b.t, err)
	return value
}

// awaitUpdate waits until the page has a later reading.
func (b *tab) awaitUpdate() {
	b.t.Helper()
	const read = `document.querySelector("#read").textContent`
	b.await(fmt.Sprintf("%s !== %q", read, evaluate[string](b, read)))
}

func (b *tab) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must(b.t, err)
}

func (b *tab) screenshot(name string) {
	b.t.Helper()
	if *screenshots != "" {
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
	}
}
