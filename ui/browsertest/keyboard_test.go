package browsertest

import (
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/ui/internal/scene"
)

func commandsAreCopiedByKeyboard(t *testing.T, b *tab) {
	s := scene.New(t)
	s.Park("billing", scene.Markup, consumer.Failed)
	s.Stick("one", 1)
	b.do(chromedp.Navigate(serve(t, s)))
	b.await(`document.querySelector("#parked .command") && document.querySelector("#stuck .command")`)
	_, err := chromedp.CallBrowser(b.ctx, browser.SetPermission, browser.SetPermissionParams{
		Permission: &browser.PermissionDescriptor{Name: "clipboard-read"}, Setting: browser.PermissionSettingGranted,
	})
	must(t, err)

	for _, command := range evaluate[[]string](b, `[...document.querySelectorAll(".command")].map(e => e.textContent)`) {
		for tabs := 0; tabs == 0 || !evaluate[bool](b, `document.activeElement.matches(".copy")`); tabs++ {
			if tabs == 20 {
				t.Fatalf("Tab does not reach %q", command)
			}
			b.do(chromedp.KeyEvent("\t"))
		}
		b.do(chromedp.KeyEvent("\r"))
		b.await(`document.activeElement.innerText === "Copied"`)
		if copied := evaluate[string](b, `navigator.clipboard.readText()`); copied != command {
			t.Errorf("copied %q, want %q", copied, command)
		}
	}
}

func focusStays(t *testing.T, b *tab) {
	s := scene.New(t)
	s.Stick("m", 1)
	url := serve(t, s)
	for _, c := range []struct {
		query, focus, arrival string
		arrive                func(id string)
	}{
		{"?sagas", `#list [href="?id=m"]`, "b", func(id string) { s.Stick(id, 1) }},
		{"", `#stuck [data-key$=" m"] .copy`, "a", func(id string) { s.Park("billing", id, consumer.Gap); s.Stick(id, 1) }},
	} {
		focused := fmt.Sprintf(`document.querySelector(%q)`, c.focus)
		b.do(chromedp.Navigate(url+c.query), chromedp.Focus(c.focus))
		b.await(`window.focused = ` + focused)
		c.arrive(c.arrival)
		b.await(shows(":is(#list, #stuck) bdi", c.arrival))
		if !evaluate[bool](b, `document.activeElement === window.focused && window.focused === `+focused) {
			t.Errorf("on %q the focus went to %.200s", c.query, evaluate[string](b, `document.activeElement.outerHTML`))
		}
	}

	s.Read("mail")
	s.FallBehind()
	b.do(chromedp.Focus(`[data-key^="consumer_retention"] .copy`))
	b.awaitUpdate()
	b.awaitUpdate()
	if !evaluate[bool](b, `document.activeElement.matches(".copy")`) {
		t.Error("a command whose figure grows has lost the focus")
	}

	b.do(chromedp.Focus(`#stuck [href="?id=a"]`))
	_, err := s.Pool.Exec(t.Context(), `DELETE FROM sagas WHERE id = 'a'`)
	must(t, err)
	b.await("!" + shows("#stuck bdi", "a"))
	if !evaluate[bool](b, `document.activeElement === document.body`) {
		t.Errorf("the focus of a saga that has gone went to %.200s", evaluate[string](b, `document.activeElement.outerHTML`))
	}
}
