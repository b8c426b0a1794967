package model

import (
	"time"

	"github.com/inorder/inorder/internal/store"
)

// Saga is what a saga's row says to those who post to it, and to engines that look for work.
type Saga struct {
	Status                 string
	Committed, GoesForward bool
	// Due is zero if only a message can move it.
	Due time.Time
}

// Finished reports whether the saga has ended.
func (s *Saga) Finished() bool {
	return s.Status == "completed" || s.Status == "compensated" || s.Status == "terminated"
}

// Post is [store.PostToSaga], for a signal that is known and new, or any other subject.
func (s *Saga) Post(subject string, now time.Time) store.Refusal {
	turnedBack := s.Status == "compensating" || s.Status == "compensated" || s.Status == "stuck" && !s.Committed && !s.GoesForward
	switch {
	case s.Status == "terminated" && subject != "undo":
		return store.SagaFinished
	case subject == "cancel" && (s.Committed || s.Status == "completed"):
		return store.CancelTooLate
	case subject == "cancel" && turnedBack:
		return store.SagaTurnedBack
	case subject == "resume" && s.Status != "stuck":
		return store.SagaNotStuck
	case s.Finished() && subject != "result" && subject != "undo":
		return store.SagaFinished
	}
	if s.Due.IsZero() || now.Before(s.Due) {
		s.Due = now
	}
	switch subject {
	case "cancel", "resume", "resolve", "terminate":
		if s.Status = "running"; subject == "cancel" || turnedBack {
			s.Status = "compensating"
		}
	}
	return ""
}
