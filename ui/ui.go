// Package ui serves a read-only page for operators: whether all is well, plots
// of backlog, rate and lag, who owns which shard, what is stuck and the command
// that repairs it, and each saga as a diagram with its history.
//
// The page has no login. It shows ids and error texts to whoever can reach it,
// so keep it on loopback or behind your own authentication.
package ui

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/saga"
)

// Config configures the page. The zero value is ready to use.
type Config struct {
	// Schema holds inorder's tables. The default is "inorder".
	Schema string
	// ShowPayloads shows the payloads of parked events, and the state of sagas.
	ShowPayloads bool
	// Hosts are the names under which a proxy on this machine serves the page.
	// A request that comes over loopback must name one of them, or loopback
	// itself, so that no web site can read the page by pointing its name there.
	Hosts []string
}

type handler struct {
	config Config
	db     pg.DB
	admin  *admin.Admin

	trend    trend
	summary  shared[struct{}, summary]
	troubles shared[struct{}, []section]
	lists    shared[saga.Filter, []saga.Info]
	stories  shared[string, *story]
}

// New returns the page for the schema in pool. It does no I/O, and needs no closing.
//
// The handler ignores the request's path and links by query alone, so it works
// wherever it is mounted. It reads the database only while a page is open, and
// all open pages share those readings.
func New(pool *pgxpool.Pool, config Config) (http.Handler, error) {
	a, err := admin.New(pool, admin.Config{Schema: config.Schema})
	if err != nil {
		return nil, fmt.Errorf("ui: %w", err)
	}
	h := &handler{config: config, db: pg.DB{Pool: pool, Schema: pg.Schema(config.Schema)}, admin: a}
	h.summary.read, h.troubles.read, h.lists.read, h.stories.read = h.readSummary, h.readTroubles, a.Sagas().List, h.readStory
	return guard(config.Hosts, h)
}

//go:embed assets
var assets embed.FS

var templates = template.Must(template.New("").Funcs(formats).ParseFS(assets, "assets/*.html"))

// patience is how long a request waits for the database. Then it makes do with
// the readings before, and the page says how old they are.
const patience = 700 * time.Millisecond

// view is all that the templates draw. Besides the summary it has one reading.
type view struct {
	Schema  string
	Summary reading[summary]
	Verdict verdict

	Troubles *reading[[]section]
	List     *reading[[]saga.Info]
	Filter   saga.Filter
	Story    *reading[*story]
	SagaID   string
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	switch name := query.Get("asset"); name {
	case "":
	case "page.css", "page.js", "icon.svg":
		content, _ := assets.ReadFile("assets/" + name) // It is embedded.
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
		return
	default:
		http.NotFound(w, r)
		return
	}

	v := view{Schema: h.db.Schema.Name(), SagaID: query.Get("saga")}
	var err error
	if v.Filter, err = sagaFilter(query); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	v.Summary = h.summary.get(ctx, struct{}{})
	switch {
	case v.SagaID != "":
		v.Story = new(h.stories.get(ctx, v.SagaID))
		err = v.Story.Err
	case query.Has("sagas"):
		v.List = new(h.lists.get(ctx, v.Filter))
		err = v.List.Err
	default:
		v.Troubles = new(h.troubles.get(ctx, struct{}{}))
		err = v.Troubles.Err
	}
	v.Verdict = v.judge(err != nil)

	var page bytes.Buffer
	if err := templates.ExecuteTemplate(&page, "page.html", v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = page.WriteTo(w) // The browser has left.
}
