package admin

import (
	"context"
	"errors"

	"github.com/inorder/inorder/saga"
)

// Sagas returns the client that lists, shows, signals and resumes the schema's sagas.
func (a *Admin) Sagas() *saga.Client { return a.sagas }

// CancelSaga is [saga.Client.Cancel], with an entry in the audit log.
func (a *Admin) CancelSaga(ctx context.Context, id, note string) error {
	return a.audited(ctx, AuditEntry{Action: "cancel saga", Subject: id, Note: note}, func() error {
		return a.sagas.Cancel(ctx, id, note)
	})
}

// ResumeSagas resumes the stuck sagas of a definition, or of all for "", and returns their number.
func (a *Admin) ResumeSagas(ctx context.Context, definition string) (resumed int, err error) {
	for filter := (saga.Filter{Definition: definition, Status: saga.Stuck}); ; {
		stuck, err := a.sagas.List(ctx, filter)
		if err != nil || len(stuck) == 0 {
			return resumed, err
		}
		for _, info := range stuck {
			if err := a.sagas.Resume(ctx, info.ID); err == nil {
				resumed++
			} else if !errors.Is(err, saga.ErrNotStuck) {
				return resumed, err
			}
			filter.After = info.ID
		}
	}
}
