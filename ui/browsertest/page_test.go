package browsertest

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/ui/internal/scene"
)

// shows is an expression: some visible element of the selector has exactly the text.
func shows(selector, text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && e.textContent === %q)`, selector, text)
}

const (
	onlyText = `!window.ran && !document.querySelector("body img, body script, pre b")`
	fits     = `document.documentElement.scrollWidth <= document.documentElement.clientWidth`
)

func TestTroubleAppearsLiveAndMarkupStaysText(t *testing.T) {
	s, b := scene.New(t), startBrowser(t)
	s.Relay()
	b.do(chromedp.Navigate(serve(t, s, nil)))
	b.await(shows("h1", "Healthy"))
	b.screenshot("healthy")

	s.Append(scene.Markup, "Oversized", 0)
	s.Park("billing", scene.Markup, consumer.Failed)
	s.Park(scene.Markup, "order-7", consumer.Fork)
	s.Stick(scene.Markup, 3)
	for _, section := range []string{"#held", "#parked", "#stuck"} {
		b.await(shows(section+" bdi", scene.Markup))
		b.await(fmt.Sprintf(`document.querySelector("%s .error").textContent.includes(%q)`, section, s.Failure))
	}
	s.Read("mail")
	s.FallBehind()
	b.await(shows("#consumers bdi", scene.Markup) + " && " + shows("#consumers .tag", "missed records"))
	b.await(`document.title.startsWith("Not healthy") && document.querySelector(".plots .line").getBBox().height > 0`)
	b.await(onlyText)
	b.screenshot("trouble")

	// A selected command and an opened payload outlast updates.
	b.do(chromedp.Click("#parked summary"), chromedp.Click("#stuck .command"))
	b.await(`window.readAt = document.querySelector("header small").textContent`)
	b.await(`window.readAt !== document.querySelector("header small").textContent`)
	b.await(`getSelection().toString() === document.querySelector("#stuck .command").textContent && document.querySelector("#parked details").open`)

	b.do(chromedp.EmulateViewport(360, 700))
	b.prefer("dark")
	b.await(fits + ` && getComputedStyle(document.body).backgroundColor === "rgb(17, 20, 24)" && ` + onlyText)
	b.screenshot("trouble-narrow")

	b.do(chromedp.Click("#stuck a"))
	b.await(shows("#saga bdi", scene.Markup))
	b.await(shows(`[data-step="reserve[2]"][data-state="undo stuck"] .error`, s.Failure))
	b.await(shows("#history .error", s.Failure) + " && " + fits + " && " + onlyText)
	b.screenshot("saga-narrow")
	b.do(chromedp.EmulateViewport(1150, 700))
	b.screenshot("saga")

	b.do(chromedp.Click(`header a[href="?sagas"]`))
	b.await(shows("#list bdi", scene.Markup) + " && " + onlyText)
	b.screenshot("sagas")
	b.do(chromedp.SendKeys("input", "<i>nobody"), chromedp.Click("button"))
	b.await(shows("main bdi", "<i>nobody"))

	for len(b.complaints) > 0 {
		t.Errorf("the console shows: %s", <-b.complaints)
	}
}

func TestNotHealthyWhileTheServerIsAway(t *testing.T) {
	s, b := scene.New(t), startBrowser(t)
	s.Relay()
	var outage atomic.Pointer[http.HandlerFunc]
	b.do(chromedp.Navigate(serve(t, s, func(page http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if instead := outage.Load(); instead != nil {
				(*instead)(w, r)
			} else {
				page.ServeHTTP(w, r)
			}
		})
	})))
	for name, instead := range map[string]http.HandlerFunc{
		"gone":   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"silent": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"login":  func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html><h1>Sign in</h1>") },
	} {
		b.await(shows("h1", "Healthy") + " && !" + shows("h1", "Out of date"))
		outage.Store(&instead)
		b.await(shows("h1", "Out of date") + " && !" + shows("h1", "Healthy") + ` && !document.title.includes("Healthy")`)
		b.screenshot("server-" + name)
		outage.Store(nil)
	}
}
