package ui

import (
	"context"
	"errors"
	"net/url"

	"github.com/inorder/inorder/admin"
)

// showTimeline shows what is like the id, if nothing has it.
func (h *handler) showTimeline(ctx context.Context, v *view, subject admin.Subject) error {
	v.Screen, v.Timeline = "timeline", body(ctx, v, &h.timelines, subject)
	if v.Timeline != nil || !v.Body.Current() {
		return nil
	}
	v.Unknown = &subject
	return h.showMatches(ctx, v, subject.ID)
}

// showSearch leads straight to a timeline, if there is no doubt which is meant.
func (h *handler) showSearch(ctx context.Context, v *view, text string) error {
	err := h.showMatches(ctx, v, text)
	if best, ok := v.Results.Best(); ok {
		v.Redirect = timelineLink(best) + "&q=" + url.QueryEscape(text)
	}
	return err
}

func (h *handler) showMatches(ctx context.Context, v *view, text string) error {
	v.Screen, v.Results = "search", body(ctx, v, &h.searches, text)
	if errors.Is(v.Body.Err, admin.ErrBadSearch) {
		return v.Body.Err
	}
	return nil
}

func timelineLink(s admin.Subject) string {
	link := "?id=" + url.QueryEscape(s.ID)
	if s.Type != "" {
		link += "&type=" + url.QueryEscape(s.Type)
	}
	return link
}
