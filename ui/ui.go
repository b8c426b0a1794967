// Package ui serves a read-only page for operators: whether all is well, plots
// of backlog, rate and lag, what is stuck and the command that repairs it, how
// each consumer stands, and the timeline of any aggregate or saga.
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

	trend     trend
	summary   shared[struct{}, summary]
	troubles  shared[struct{}, []section]
	holds     shared[admin.HoldFilter, listing[item]]
	parked    shared[admin.ParkedFilter, listing[item]]
	sagas     shared[saga.Filter, listing[saga.Info]]
	searches  shared[string, admin.Results]
	timelines shared[admin.Subject, *timeline]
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
	h.summary.read, h.troubles.read, h.holds.read, h.parked.read = h.readSummary, h.readTroubles, h.readHolds, h.readParked
	h.sagas.read, h.searches.read, h.timelines.read = h.readSagas, a.Search, h.readTimeline
	return guard(config.Hosts, h)
}

//go:embed assets
var assets embed.FS

var templates = template.Must(template.New("").Funcs(formats).ParseFS(assets, "assets/*.html"))

// patience is how long a request waits for the database. Then it makes do with
// the readings before, and the page says how old they are.
const patience = 700 * time.Millisecond

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	at, err := parseAddress(r.URL.RawQuery)
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	switch name := at.Get("asset"); name {
	case "":
	case "page.css", "page.js", "icon.svg":
		content, _ := assets.ReadFile("assets/" + name) // It is embedded.
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
		return
	default:
		refuse(w, http.StatusNotFound, "the page has no such asset")
		return
	}

	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	switch v, err := h.read(ctx, at); {
	case err != nil:
		refuse(w, http.StatusBadRequest, err.Error())
	case v.Redirect != "":
		// http.Redirect would add the path, which may have been stripped of its prefix.
		w.Header().Set("Location", v.Redirect)
		w.WriteHeader(http.StatusSeeOther)
	default:
		draw(w, http.StatusOK, v.Screen+".html", v)
	}
}

// refuse answers with a page that says why, and leads back. It reveals nothing of the database.
func refuse(w http.ResponseWriter, status int, why string) {
	draw(w, status, "refusal.html", &view{Verdict: verdict{Headline: http.StatusText(status), Detail: why}})
}

func draw(w http.ResponseWriter, status int, name string, v *view) {
	var page bytes.Buffer
	if err := templates.ExecuteTemplate(&page, name, v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // The browser has left.
}
