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

const onlyText = `!window.ran && !document.querySelector("body img, body script, pre b")`

func troubleAppearsLive(t *testing.T, b *tab) {
	s := scene.New(t)
	s.Relay()
	b.do(chromedp.Navigate(serve(t, s)))
	b.await(shows("h1", "Healthy"))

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

	// A selected command, an opened payload and a half-typed search outlast updates.
	b.do(chromedp.SendKeys("input", "<i>nob"), chromedp.Click("#parked summary"), chromedp.Click("#stuck .command"))
	b.awaitUpdate()
	b.await(`getSelection().toString() === document.querySelector("#stuck .command").textContent && document.querySelector("#parked details").open`)
	b.await(`document.querySelector("input").value === "<i>nob"`)

	b.do(chromedp.Click("#stuck a"))
	b.await(shows("#subject bdi", scene.Markup))
	b.await(shows(`[data-step="reserve[2]"][data-state="undo stuck"] .error`, s.Failure))
	b.await(fmt.Sprintf(`document.querySelector("#timeline").textContent.includes(%q) && `, s.Failure) + onlyText)

	b.do(chromedp.Click(`header a[href="?sagas"]`))
	b.await(shows("#list bdi", scene.Markup) + " && " + onlyText)
	b.do(chromedp.SendKeys("input", "<i>nobody\r"))
	b.await(shows("#matches bdi", "<i>nobody"))

	for len(b.complaints) > 0 {
		t.Errorf("the console shows: %s", <-b.complaints)
	}
}

func notHealthyWhileTheServerIsAway(t *testing.T, b *tab) {
	s := scene.New(t)
	s.Relay()
	var outage atomic.Pointer[http.HandlerFunc]
	b.do(chromedp.Navigate(serveFrom(t, s.Pool, s.Schema, func(page http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if instead := outage.Load(); instead != nil {
				(*instead)(w, r)
			} else {
				page.ServeHTTP(w, r)
			}
		})
	})))
	for _, instead := range map[string]http.HandlerFunc{
		"gone":   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"silent": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"login":  func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html><h1>Sign in</h1>") },
	} {
		b.await(shows("h1", "Healthy") + " && !" + shows("h1", "Out of date"))
		outage.Store(&instead)
		b.await(shows("h1", "Out of date") + " && !" + shows("h1", "Healthy") + ` && !document.title.includes("Healthy")`)
		outage.Store(nil)
	}
}
