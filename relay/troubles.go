package relay

import (
	"errors"
	"sync"

	"github.com/inorder/inorder/internal/pg"
)

// work names a kind of a relay's work. The status shows it as the code of a finding.
type work string

const (
	workPublishing  work = "publishing"
	workStandby     work = "standby"
	workCluster     work = "cluster"
	workMoving      work = "move"
	workSweep       work = "sweep"
	workReplySweep  work = "reply_sweep"
	workReconciling work = "reconciliation"
)

// troubles has the latest error of each kind of work that is failing. The lease
// carries them to the database, so that they show without anyone reading a log.
type troubles struct {
	mu     sync.Mutex
	errors map[work]error
}

// set records how the work last went, which is nil if it went well.
func (t *troubles) set(kind work, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		delete(t.errors, kind)
		return
	}
	if t.errors == nil {
		t.errors = map[work]error{}
	}
	t.errors[kind] = err
}

func (t *troubles) of(kinds ...work) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, kind := range kinds {
		err = errors.Join(err, t.errors[kind])
	}
	return err
}

func (t *troubles) texts() map[string]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	texts := map[string]string{}
	for kind, err := range t.errors {
		texts[string(kind)] = pg.ErrorText(err)
	}
	return texts
}
