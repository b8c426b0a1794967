// Package browsertest tests the page in headless Chromium. It is a module of
// its own, so that the main module's tests need only Go.
package browsertest

import (
	"context"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/ui"
	"github.com/inorder/inorder/ui/internal/scene"
)

var screenshots = flag.String("screenshots", "", "save screenshots in this `folder`")

func TestMain(m *testing.M) { testharness.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve mounts the scene's page under a prefix, inside wrap if that is given, and returns its URL.
func serve(t *testing.T, s *scene.Scene, wrap func(http.Handler) http.Handler) string {
	page, err := ui.New(s.Pool, ui.Config{Schema: s.Schema, ShowPayloads: true})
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

type browser struct {
	t   *testing.T
	ctx context.Context
	// complaints gets all that the console shows, such as exceptions and breaches of the policy.
	complaints chan string
}

func startBrowser(t *testing.T) *browser {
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

	b := &browser{t, ctx, make(chan string, 100)}
	b.do(chromedp.EmulateViewport(1150, 700))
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

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

// await waits until a JavaScript expression is truthy.
func (b *browser) await(expression string) {
	b.t.Helper()
	testharness.Eventually(b.t, expression, func() bool {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		return err == nil && holds // A navigation may cut it short.
	})
}

func (b *browser) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must(b.t, err)
}

func (b *browser) screenshot(name string) {
	b.t.Helper()
	if *screenshots != "" {
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
	}
}
