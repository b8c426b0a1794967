package ui

import (
	"cmp"
	"context"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/saga"
)

// A view is all that the templates draw of one screen.
type view struct {
	Address address
	// Screen names the template.
	Screen  string
	Schema  string
	Summary reading[summary]
	Verdict verdict

	// Body is the freshness of the screen's own reading, which is one of the fields below.
	Body     freshness
	Sections []section
	Items    []item
	Sagas    []saga.Info
	Timeline *timeline
	Results  admin.Results

	controls
	// Unknown is the subject whose timeline was asked for, if nothing has its id.
	Unknown *admin.Subject
	// Redirect is the link to go to instead.
	Redirect string
}

// read returns the view of an address. It fails only if the address is wrong.
func (h *handler) read(ctx context.Context, at address) (v *view, err error) {
	v = &view{Address: at, Schema: h.db.Schema.Name(), Summary: h.summary.get(ctx, struct{}{})}
	switch id := cmp.Or(at.Get("id"), at.Get("saga")); {
	case id != "":
		err = h.showTimeline(ctx, v, admin.Subject{Type: at.Get("type"), ID: id})
	case at.Has("q"):
		err = h.showSearch(ctx, v, at.Get("q"))
	case at.Has("sagas"):
		v.Screen, err = "sagas", h.showSagas(ctx, v)
	case at.Has("holds"):
		v.Screen, err = "holds", h.showHolds(ctx, v)
	case at.Has("parked"):
		v.Screen, err = "parked", h.showParked(ctx, v)
	case at.Has("consumers"):
		v.Screen, v.Body = "consumers", v.Summary.freshness
	default:
		v.Screen, v.Sections = "overview", body(ctx, v, &h.troubles, struct{}{})
	}
	v.Verdict = v.judge()
	return v, err
}

// body returns the reading that a screen is about, and notes its freshness.
func body[K comparable, V any](ctx context.Context, v *view, from *shared[K, V], key K) V {
	r := from.get(ctx, key)
	v.Body = r.freshness
	return r.Value
}
