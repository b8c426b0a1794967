package ui

import (
	"html"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/ui/internal/scene"
)

// heading is that of an id's timeline.
func heading(id string) string { return "<bdi>" + id + "</bdi></h2>" }

func TestAnIDIsFoundAsItWasPasted(t *testing.T) {
	t.Parallel()
	a := scene.NewAgency(t)
	a.Holiday("holiday-4711")
	a.Append("order-815", "Placed", 0)
	a.Append("order-816", "Placed", 0)
	page := open(t, a.Pool, Config{Schema: a.Schema})

	for pasted, id := range map[string]string{
		" holiday-4711\r\n": "holiday-4711", `"holiday-4711"`: "holiday-4711", "customer=of-holiday-4711": "holiday-4711",
		"4711/outward": "holiday-4711/outward", "815": "order-815", "order order-816 ": "order-816",
	} {
		await(t, page, "?q="+url.QueryEscape(pasted), heading(id), `id="timeline"`)
	}
	matches := await(t, page, "?q=order-81", "<bdi>order-815</bdi>", "<bdi>order-816</bdi>")
	await(t, page, link(t, matches, "<bdi>order-816"), heading("order-816"), "Placed")
	refute(t, await(t, page, "?saga=4711", "Nothing has the id", "<bdi>holiday-4711</bdi>"), "swept")
	await(t, page, "?q=nobody", "No id or label", `name="q" value="nobody"`)
	for _, screen := range []string{"", "?holds", "?parked", "?consumers", "?sagas", "?id=order-815"} {
		await(t, page, screen, `role="search"`)
	}
}

func TestAStuckUndoIsShownWithItsOwnError(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	s.Failure = "503 Service Unavailable"
	s.Stick("one", 1)
	page := open(t, s.Pool, Config{Schema: s.Schema})
	for _, list := range []string{"", "?sagas", "?sagas=stuck"} {
		refute(t, await(t, page, list, "undo reserve[0]", s.Failure), "card declined")
	}
	source := await(t, page, "?id=one", "card declined")
	rest := source
	for _, next := range []string{"undo reserve[0]", s.Failure, "sagas resume one", "Why it turned back: pay refused: card declined", `id="diagram"`} {
		var found bool
		if _, rest, found = strings.Cut(rest, next); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", next, source)
		}
	}
}

func TestAnErasedSagaHasNoDiagramOfStepsNotReached(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	s.Stick("one", 1)
	a, err := admin.New(s.Pool, admin.Config{Schema: s.Schema})
	testharness.NoError(t, err)
	_, err = s.Pool.Exec(t.Context(), `UPDATE sagas SET status = 'terminated', finished_at = now()`) // The scene's engine has stopped.
	testharness.NoError(t, err)
	_, err = a.EraseSaga(t.Context(), "one", admin.Erasure{})
	testharness.NoError(t, err)
	page := open(t, s.Pool, Config{Schema: s.Schema})
	refute(t, await(t, page, "?id=one", "its history has been erased", "They have been erased"), `id="diagram"`, "--show-payloads")
}

func TestATripsIDLeadsToWhyItStalledInAnotherService(t *testing.T) {
	t.Parallel()
	agency := scene.NewAgency(t)
	airline := agency.AwaitSeat("trip-7")
	here, there := open(t, agency.Pool, Config{Schema: agency.Schema}), open(t, airline.Pool, Config{Schema: airline.Schema})

	source := await(t, here, "?q=trip-7", "waits for airline to answer HoldSeat")
	source += await(t, there, "?q=trip-7", heading("trip-7"), "HoldSeat", airline.Failure,
		`"command">inorder --schema=`+airline.Schema+" parked retry --consumer=airline airline.commands ")
	refute(t, source, scene.Secret, "<img")

	agency.Relay() // Its broker refuses the command.
	for _, c := range []struct {
		list string
		at   *scene.Scene
	}{{"?holds=dead_letter", agency.Scene}, {"?parked", airline}} {
		page := open(t, c.at.Pool, Config{Schema: c.at.Schema})
		ofSaga := await(t, page, link(t, await(t, page, c.list, "of saga"), "<bdi>trip-7"), heading("trip-7"), c.at.Failure)
		ofCommand := await(t, page, link(t, ofSaga, "airline.commands <bdi>"), "<h2>airline.commands", c.at.Failure)
		await(t, page, link(t, ofCommand, "<bdi>trip-7"), heading("trip-7"))
	}
}

func TestAnAggregatesTimelineSaysWhereEachConsumerStands(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	s.Append("one", "Paid", 0)
	s.Append("one", "Oversized", 0)
	s.Park("billing", "one", consumer.Failed)
	s.Relay()
	refute(t, await(t, open(t, s.Pool, Config{Schema: s.Schema}), "?q=one", "Paid", "Published through version 1", "held: dead letter",
		"parked: failed", "billing", " holds retry order one<", " parked retry --consumer=billing order one<"), scene.Secret)
}

func TestALongHistoryHasDatesAndClockTimes(t *testing.T) {
	t.Parallel()
	a := scene.NewAgency(t)
	a.AwaitApproval("trip-7")
	source := await(t, open(t, a.Pool, Config{Schema: a.Schema}), "?id=trip-7", "remind[1] done")
	if dates := all(source, `<h3>(\d{4}-\d\d-\d\d) `); len(dates) < 2 || !slices.IsSorted(dates) {
		t.Errorf("30 hours have the dates %v", dates)
	}
	times := all(source, `class="when"><time>(\d\d:\d\d:\d\d)<`)
	if len(times) != strings.Count(source, `class="moment `) || len(slices.Compact(times)) < 3 {
		t.Errorf("not every entry has its own time: %v", times)
	}
	if got := strings.Count(html.UnescapeString(source), "+15 h"); got != 2 {
		t.Errorf("%d pauses of 15 hours are shown, want 2", got)
	}
}
