package admin

import (
	"context"
	"errors"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga"
)

// Sagas returns the client of the schema's sagas, as [Config.Actor]. All of its actions are audited.
func (a *Admin) Sagas() *saga.Client { return a.sagas }

// CancelSaga is [saga.Client.Cancel].
func (a *Admin) CancelSaga(ctx context.Context, id, note string) error {
	return a.sagas.Cancel(ctx, id, note)
}

// ResumeSagas resumes the stuck sagas of a definition, or of all for "", and returns their number.
func (a *Admin) ResumeSagas(ctx context.Context, definition string) (resumed int, err error) {
	for filter := (saga.Filter{Definition: definition, Status: saga.Stuck}); ; {
		stuck, err := a.sagas.List(ctx, filter)
		if err != nil || len(stuck) == 0 {
			return resumed, err
		}
		for _, info := range stuck {
			a.progress(Progress{Verb: "resumed", Done: resumed})
			if err := a.sagas.Resume(ctx, info.ID); err == nil {
				resumed++
			} else if !errors.Is(err, saga.ErrNotStuck) {
				return resumed, err
			}
			filter.After = info.ID
		}
	}
}

// countSagas is [saga.Client.InFlight] with a bound on its work.
func (a *Admin) countSagas(ctx context.Context, s *Status) error {
	counts, estimated, err := store.EstimateSagas(ctx, a.db)
	s.Sagas, s.SagasEstimated = column(counts, func(c store.SagaCount) saga.Count { return saga.Count(c) }), estimated
	return err
}

func (a *Admin) sagaFindings(s *Status) (found []Finding) {
	for _, c := range s.Sagas {
		list := func(filter string) Advice { return a.run("", "sagas", "list", filter, "--definition="+c.Definition) }
		report := func(n int, code, what string, advice ...Advice) {
			if n > 0 {
				found = append(found, NewFinding(code, count(int64(n), "saga")+" of "+c.Definition+" "+what, advice...))
			}
		}
		report(c.Stuck, "saga_stuck", "stuck", list("--status=stuck"),
			a.run("remove the cause, and run", "sagas", "resume", "--definition="+c.Definition))
		report(c.Blocked, "saga_blocked", "that the running engines do not know, or cannot read or save", list("--blocked"),
			Advice{Words: "deploy code that can run them, or terminate them"})
		report(c.Overdue, "saga_overdue", "that no engine is advancing", list("--overdue"))
	}
	return found
}
