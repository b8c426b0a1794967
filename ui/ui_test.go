package ui

import (
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/ui/internal/scene"
)

const healthy = ">Healthy</h1>"

func TestHealthyOnlyWithARelay(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	page := open(t, s.Pool, Config{Schema: s.Schema})
	refute(t, await(t, page, "", "Not healthy: 1 problem", "no relay is alive", `title="shard 31: no owner"`), healthy)
	s.Relay()
	refute(t, await(t, page, "", healthy, "32 shards"), "no owner")
}

func TestEachTroubleIsShownWithItsRepairAndNoPayload(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	s.Append("big", "Oversized", 0)
	s.Append("early", "Placed", 3)
	s.Park("billing", "both", consumer.Failed)
	s.Park("mail", "both", consumer.Gap)
	s.Park("search", "both", consumer.Fork)
	s.Stick("-stuck", 2)
	s.Relay()

	config := s.Pool.Config()
	config.MaxConns = 1
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(t.Context()), config)
	must(t, err)
	t.Cleanup(pool.Close)
	page, run := open(t, pool, Config{Schema: s.Schema}), `"command">inorder --schema=`+s.Schema
	source := await(t, page, "", "Not healthy", s.Failure,
		run+" holds retry order big<", run+" holds skip order early<", run+" sagas resume -- -stuck<",
		run+" parked retry --consumer=billing order both<", run+" parked skip --consumer=mail order both<",
		run+" parked resolve-fork --consumer=search order both<")
	source += await(t, page, "?saga=-stuck", "--show-payloads") + await(t, page, "?sagas=Stuck", "undo reserve[1]")
	refute(t, source, scene.Secret, "<img", "<script>", healthy)

	revealing := open(t, pool, Config{Schema: s.Schema, ShowPayloads: true})
	refute(t, await(t, revealing, "", scene.Secret, "<b>hello</b>"), "<b>hello")
	await(t, revealing, "?saga=-stuck", scene.Secret)
}

func TestConsumersAreShownWithTheirTroublesAndNeedNoRelay(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	s.Read("billing")
	page := open(t, s.Pool, Config{Schema: s.Schema})
	await(t, page, "", healthy, "only consumes", "<bdi>billing</bdi>", ">alive<")
	refute(t, await(t, page, "?consumers", "<bdi>billing</bdi>", "1 alive", "0 unread", "1,200 of order Viewed"), `class="command"`)
	s.Park("billing", "late", consumer.Gap)
	s.FallBehind()
	run := `"command">inorder --schema=` + s.Schema
	await(t, page, "?consumers", "Not healthy", "?parked=gap&consumer=billing", "400 records of order (expired)",
		"7,000 unread", "4 days behind", "stalled for", "missed records", "retention.ms=",
		run+" verify --consumer=billing --repair<", run+" consumers ignore --losses billing<")
}

func TestAFloodOfOneCauseHidesNoOther(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	for i := range 20 {
		s.Park("billing", fmt.Sprint("a", i), consumer.Failed)
	}
	s.Park("billing", "z", consumer.Gap)
	source := await(t, open(t, s.Pool, Config{Schema: s.Schema}), "", "<bdi>z</bdi>", `href="?parked">See all`)
	if got := strings.Count(source, `class="item `); got != listedOfEach+1 {
		t.Errorf("%d items are listed, want %d", got, listedOfEach+1)
	}
}

func TestDiagramShowsEachStepAndKeepsTheStuckBranchOfMany(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	s.Stick(scene.Markup, 20)
	page := open(t, s.Pool, Config{Schema: s.Schema})
	step := func(name, state string) string { return fmt.Sprintf("data-step=%q data-state=%q", name, state) }
	await(t, page, "?saga="+url.QueryEscape(scene.Markup),
		step("place", "done"), step("reserve[19]", "undo stuck"), step("review", "skipped"), step("pay", "refused"),
		step("point of no return", ""), step("ship", ""), "and 14 more", "warehouse Ship", `signal "reviewed"`,
		"Why it turned back: pay refused: card declined")
	await(t, page, "?sagas&prefix="+url.QueryEscape(scene.Markup[:5]), "undo reserve[19]")
	await(t, page, "?sagas&prefix=nobody", "There are no such sagas")
}

func TestSagaShowsItsProblemAndWhoActedButNoBodyUnlessAsked(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	s.Stick("one", 1)
	_, err := s.Pool.Exec(t.Context(), `WITH blocked AS (UPDATE sagas SET problem = 'its state cannot be read')
		INSERT INTO saga_history (saga, revision, at, entries) VALUES ('one', 999, now(), $1::text)`,
		`[{"event": "signalled", "by": "ann", "body": "`+scene.Secret+`"}]`)
	must(t, err)
	refute(t, await(t, open(t, s.Pool, Config{Schema: s.Schema}), "?saga=one", "cannot be read", "by ann"), scene.Secret)
	await(t, open(t, s.Pool, Config{Schema: s.Schema, ShowPayloads: true}), "?saga=one", "ann", "<pre>"+`"`+scene.Secret)
}

func TestNeverHealthyWhileTheDatabaseIsAwayOrSilent(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	s.Relay()
	pool, proxy := s.Proxied()
	page := open(t, pool, Config{Schema: s.Schema})

	await(t, page, "", healthy)
	proxy.Refuse()
	proxy.Cut()
	refute(t, await(t, page, "", "Cannot read the database", `class="stack old"`), healthy)
	refute(t, await(t, page, "?sagas", "Cannot read the database"), healthy, "no such sagas")
	proxy.Restore()
	await(t, page, "", healthy)
	proxy.Hang()
	proxy.Silence()
	refute(t, await(t, page, "", "the database</h1>", `class="stack old"`), healthy)
}

func TestUnmigratedSchemaIsNamed(t *testing.T) {
	t.Parallel()
	await(t, open(t, scene.New(t).Pool, Config{Schema: "absent"}), "", "Cannot read the database", "migrate")
}

func TestWorksUnderAnyPrefixAndOnlyReads(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	page := open(t, s.Pool, Config{Schema: s.Schema, Hosts: []string{" Ops.Example.com "}})
	mux := http.NewServeMux()
	mux.Handle("/exact", page)
	mux.Handle("/tree/", page)
	mux.Handle("/stripped/", http.StripPrefix("/stripped", page))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	expect := func(want int, method, host, path string) string {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, server.URL+path, nil)
		must(t, err)
		request.Host = host
		response, err := server.Client().Do(request)
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		if response.StatusCode != want || !strings.HasPrefix(response.Header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s %s as %q: %s with %v, want %d and a policy", method, path, host, response.Status, response.Header, want)
		}
		return string(body)
	}

	for _, path := range []string{"/exact", "/tree/", "/stripped/"} {
		links := regexp.MustCompile(`(?:href|src)="([^"]*)"`).FindAllStringSubmatch(expect(200, "GET", "", path), -1)
		if len(links) < 5 {
			t.Fatalf("%s has only the links %v", path, links)
		}
		for _, link := range links {
			expect(200, "GET", "", path+html.UnescapeString(link[1]))
		}
	}
	for host, want := range map[string]int{
		"LocalHost:80": 200, "[::1]:9": 200, "127.0.0.1": 200, "ops.example.com:443": 200,
		"other.example": 403, "localhost.example": 403, "127.0.0.1.example:80": 403,
	} {
		expect(want, "GET", host, "/exact?asset=page.js")
	}
	expect(405, "POST", "", "/exact")
	expect(405, "DELETE", "", "/exact")
	expect(404, "GET", "", "/exact?asset=page.html")
	s.Append("order-1", "Placed", 0)
	testharness.Eventually(t, "a search to lead to its timeline", func() bool {
		return strings.Contains(expect(200, "GET", "", "/stripped/?q=order-1"), "Placed")
	})
}

// BenchmarkFirstPage times a page that finds no reading to share, until it is complete.
func BenchmarkFirstPage(b *testing.B) {
	s := scene.New(b)
	exec := func(sql string) {
		_, err := s.Pool.Exec(b.Context(), sql)
		must(b, err)
	}
	exec(`INSERT INTO events (version, hash, shard, size, aggregate_type, aggregate_id, id, event_type, payload)
		SELECT v, hash, shard_of(hash), 0, 'order', id, '', 'Placed', ''
		FROM (SELECT n::text AS id, aggregate_hash('order', n::text) AS hash FROM generate_series(1, 500000) n ORDER BY 2) a, generate_series(1, 10) v`)
	run := func(b *testing.B) {
		for b.Loop() {
			await(b, open(b, s.Pool, Config{Schema: s.Schema}), "", "no relay is alive")
		}
	}
	b.Run("5M waiting", run)
	exec(`INSERT INTO cursors (aggregate_type, aggregate_id, next_version) SELECT 'order', n::text, 11 FROM generate_series(1, 500000) n`)
	exec(`UPDATE positions SET snapshot = pg_current_snapshot(), writer = DEFAULT`)
	b.Run("5M retained", run)
}

func TestCountsOfManySagasAreMarkedAsEstimates(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	add := func(n int) {
		_, err := s.Pool.Exec(t.Context(), `INSERT INTO sagas (id, definition, shape, status, due_at, started_at, committed, outline, state)
			SELECT gen_random_uuid(), 'many', 1, 'running', now() + interval '1 day', now(), false, '', '{}'
			FROM generate_series(1, $1::integer)`, n)
		must(t, err)
	}
	const running = `?sagas=running&definition=many">`
	add(5)
	await(t, open(t, s.Pool, Config{Schema: s.Schema}), "", running+"5 running<")
	add(10_000)
	await(t, open(t, s.Pool, Config{Schema: s.Schema}), "", running+"≈ ")
}
