package browsertest

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/ui/internal/scene"
)

const axeVersion = "4.14.1"

// auditScript defines audit(). On first use npm puts axe-core in the user's cache.
var auditScript = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "inorder", "axe-core-"+axeVersion)
	path := filepath.Join(dir, "node_modules", "axe-core", "axe.min.js")
	if _, err := os.Stat(path); err != nil {
		install := exec.Command("npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "axe-core@"+axeVersion)
		if output, err := install.CombinedOutput(); err != nil {
			return "", fmt.Errorf("install axe-core, which needs npm: %w\n%s", err, output)
		}
	}
	axe, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	audit, err := os.ReadFile("testdata/audit.js")
	return string(axe) + ";\n" + string(audit), err
})

func (b *tab) faults() []string {
	b.t.Helper()
	if !evaluate[bool](b, `"axe" in window`) {
		script, err := auditScript()
		must(b.t, err)
		evaluate[bool](b, script+"true")
	}
	return evaluate[[]string](b, "audit()")
}

// audit checks what the tab shows, in both themes and at both widths.
func (b *tab) audit(name string) {
	b.t.Helper()
	for _, width := range []int64{narrow, desktop} {
		b.do(chromedp.EmulateViewport(width, 700))
		for _, theme := range []string{"dark", "light"} {
			b.prefer(theme)
			variant := fmt.Sprintf("%s-%d-%s", name, width, theme)
			b.screenshot(variant)
			for _, fault := range b.faults() {
				b.t.Errorf("%s: %s", variant, fault)
			}
		}
	}
}

func troubled(t *testing.T) *scene.Scene {
	s := scene.New(t)
	s.Append("order-1042", "Placed", 0)
	s.Append("order-1042", "Oversized", 0)
	s.Append(strings.Repeat("long", 30), "Placed", 3)
	s.Park("billing", "order-1042", consumer.Failed)
	s.Park("search", "order-1043", consumer.Gap)
	s.Stick("checkout-1044", 3)
	s.Read("mail")
	s.FallBehind()
	s.Relay()
	return s
}

func everyScreenIsAccessible(t *testing.T, b *tab) {
	calm, agency := scene.New(t), scene.NewAgency(t)
	calm.Relay()
	agency.AwaitApproval("trip-4711")
	agency.Holiday("holiday-12")
	trouble, travel := serve(t, troubled(t)), serve(t, agency.Scene)
	stalled := scene.NewAgency(t)
	airline := serve(t, stalled.AwaitSeat("trip-4712"))

	for _, screen := range []struct{ name, url, ready string }{
		{"healthy", serve(t, calm), "#verdict.good"},
		{"overview", trouble, "#held .item + .item"},
		{"holds", trouble + "?holds&after-type=a", "#pages"},
		{"parked", trouble + "?parked&consumer=billing", ".item"},
		{"consumers", trouble + "?consumers", ".consumer .command"},
		{"sagas", trouble + "?sagas&definition=checkout.v1", ".item"},
		{"matches", trouble + "?q=104", "#matches li"},
		{"unknown", trouble + "?id=" + url.QueryEscape(scene.Markup), "#matches p"},
		{"aggregate", trouble + "?q=order-1042", "#aggregates .tag + .tag"},
		{"stuck", trouble + "?q=1044", "#diagram"},
		{"trip", travel + "?q=trip-4711", "#diagram"},
		{"parent", travel + "?q=holiday-12", "#diagram"},
		{"participant", airline + "?q=trip-4712", "#subject .command"},
		{"refusal", trouble + "?sagas=foo", ".verdict"},
	} {
		b.do(chromedp.Navigate(screen.url))
		b.await(fmt.Sprintf(`document.querySelector(%q)`, screen.ready))
		evaluate[bool](b, `document.querySelector("details")?.toggleAttribute("open") ?? false`)
		b.audit(screen.name)
	}
}

func outagesAreAccessible(t *testing.T, b *tab) {
	s := troubled(t)
	pool, proxy := s.Proxied()
	var away, misnamed atomic.Bool
	url := serveFrom(t, pool, s.Schema, func(page http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if away.Load() {
				panic(http.ErrAbortHandler)
			}
			if misnamed.Load() {
				r.Host = "unknown.example"
			}
			page.ServeHTTP(w, r)
		})
	})
	misnamed.Store(true)
	b.do(chromedp.Navigate(url))
	b.await(shows("h1", "Unknown host name"))
	b.audit("forbidden")
	misnamed.Store(false)

	b.do(chromedp.Navigate(url))
	b.await(shows("#held bdi", "order-1042") + ` && document.querySelector("#held .item + .item")`)
	proxy.Refuse()
	proxy.Cut()
	b.await(shows("h1", "Cannot read the database") + " && " + shows("#held bdi", "order-1042") + ` && document.querySelector("#verdict .command")`)
	b.audit("database-down")

	b.do(chromedp.Navigate(url + "?sagas"))
	b.await(shows("h1", "Cannot read the database"))
	away.Store(true)
	b.await(shows("h1", "Out of date"))
	b.audit("server-away")
}

func auditFindsFaults(t *testing.T, b *tab) {
	b.do(chromedp.Navigate(serve(t, scene.New(t)) + "?sagas=foo"))
	b.await(`Object.assign(document.querySelector("h1").style, {opacity: 0.22, width: "200vw"})`)
	faults := strings.Join(b.faults(), "\n")
	for _, want := range []string{"serious color-contrast", "faded", "cut off", "sideways"} {
		if !strings.Contains(faults, want) {
			t.Errorf("%q is not among the faults:\n%s", want, faults)
		}
	}
}
