package saga

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga/internal/wire"
)

func notFound(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrNotFound
	}
	return err
}

// read runs a query of one saga, and names it if there is none.
func read(id string, query func() error) error {
	err := ErrNotFound
	if wire.IsID(id) {
		err = notFound(query())
	}
	if errors.Is(err, ErrNotFound) {
		return fmt.Errorf("%w: %.80q", err, id)
	}
	return err
}

// Get returns a saga as it was last committed.
func (c *Client) Get(ctx context.Context, id string) (saga RawSaga, err error) {
	err = read(id, func() (err error) {
		saga, err = c.get(ctx, c.db.Pool, id)
		return err
	})
	return saga, err
}

func (c *Client) get(ctx context.Context, q store.Querier, id string) (RawSaga, error) {
	stored, state, err := store.GetSaga(ctx, q, c.db.Schema, id)
	if err != nil {
		return RawSaga{}, notFound(err)
	}
	info, err := infoOf(stored)
	return RawSaga{info, json.RawMessage(state)}, err
}

// Wait returns a saga once it has finished or is [Stuck]; look at its Status. It
// holds no connection meanwhile.
func (c *Client) Wait(ctx context.Context, id string) (RawSaga, error) {
	ended, stop := c.notifier.Watch(id)
	defer stop()
	for began := time.Now(); ; {
		saga, err := c.Get(ctx, id)
		if err != nil || saga.Status != Running && saga.Status != Compensating {
			return saga, err
		}
		select {
		case <-ctx.Done():
			return saga, ctx.Err()
		case <-ended:
		case <-time.After(min(max(time.Since(began)/4, 10*time.Millisecond), 500*time.Millisecond)): // It may end on another replica.
		}
	}
}

// History returns what has happened to a saga, oldest first.
func (c *Client) History(ctx context.Context, id string) (history []Entry, err error) {
	err = read(id, func() error {
		missing := ErrNotFound
		err := c.db.Run(ctx, store.SagaHistory(id, func(at time.Time, text []byte) error {
			missing = nil
			var entries []Entry
			err := json.Unmarshal(text, &entries)
			for _, entry := range entries {
				entry.At = at
				history = append(history, entry)
			}
			return err
		}))
		return cmp.Or(err, missing)
	})
	return history, err
}

// Filter selects a page of sagas. The zero value selects the first 100.
type Filter struct {
	Definition string
	Status     Status
	// Prefix is how their ids begin.
	Prefix string
	// Label is one of their [Labels], as "name=value".
	Label string
	// Since and Until bound the time of their start. Until is excluded.
	Since, Until time.Time
	// Overdue and Blocked select those that [Count] counts under these names.
	Overdue, Blocked bool
	// After is the last id of the page before.
	After string
	// Limit is at most 10,000. The default is 100.
	Limit int
}

// List returns sagas in order of id. A prefix, a label and being stuck each have an index.
// Overdue and Blocked read the unfinished sagas; other filters read sagas until the page is full.
func (c *Client) List(ctx context.Context, f Filter) (sagas []Info, err error) {
	status := Status(strings.ToLower(strings.TrimSpace(string(f.Status))))
	label, value, paired := strings.Cut(f.Label, "=")
	switch {
	case status != "" && !slices.Contains(Statuses(), status):
		return nil, fmt.Errorf("list sagas: Status %.40q is not one of %v", f.Status, Statuses())
	case f.Limit < 0 || f.Limit > 10_000:
		return nil, fmt.Errorf("list sagas: Limit is %d; it must be from 0 to 10000", f.Limit)
	case slices.ContainsFunc([]string{f.Definition, f.Prefix, f.Label, f.After}, func(text string) bool { return !pg.IsText(text) }):
		return nil, errors.New("list sagas: a filter must be UTF-8 without NUL")
	case f.Label != "" && (!paired || !isName(label)):
		return nil, fmt.Errorf("list sagas: Label %.80q is not name=value", f.Label)
	}
	err = c.db.Run(ctx, store.ListSagas(store.SagaFilter{
		Definition: f.Definition, Status: string(status), Prefix: f.Prefix, After: f.After, Label: label, Value: value,
		Since: f.Since, Until: f.Until, Overdue: f.Overdue, Blocked: f.Blocked, Limit: cmp.Or(f.Limit, 100),
	}, func(stored store.SagaInfo) error {
		info, err := infoOf(stored)
		sagas = append(sagas, info)
		return err
	}))
	return sagas, err
}

// Count is the unfinished sagas of one definition.
type Count struct {
	Definition   string `json:"definition"`
	Running      int    `json:"running"`
	Compensating int    `json:"compensating"`
	Stuck        int    `json:"stuck"`
	// Overdue is how many of them have had work due for over a minute. Engines are away or
	// behind, or have no room for their calls, or their replies are not being read, or they are blocked.
	Overdue int `json:"overdue"`
	// Blocked is how many the running engines cannot advance: none of them knows the
	// saga's steps, or the last to try could not read its state, or save it.
	Blocked int `json:"blocked"`
}

// InFlight counts unfinished sagas by definition. A version that is not listed,
// and that no replica starts any more, has drained and can be removed.
func (c *Client) InFlight(ctx context.Context) (counts []Count, err error) {
	stored, err := store.CountSagas(ctx, c.db)
	for _, count := range stored {
		counts = append(counts, Count(count))
	}
	return counts, err
}

// CommandFailure is a saga's command on which a participant's function has failed.
type CommandFailure struct {
	Participant string    `json:"participant"`
	Command     string    `json:"command"`
	Attempts    int       `json:"attempts"`
	LastError   string    `json:"last_error"`
	Since       time.Time `json:"since"`
	// Retrying is false once the command has expired, succeeded or been skipped.
	Retrying bool `json:"retrying"`
}

// CommandFailures returns why the participants in the client's database do not answer a
// saga, which may be another database's. A failure is kept for 30 days after it began.
func (c *Client) CommandFailures(ctx context.Context, id string) (failures []CommandFailure, err error) {
	var stored []store.CommandFailure
	if wire.IsID(id) {
		err = c.db.Run(ctx, store.CommandFailures(store.SagaMention(id), &stored))
	}
	for _, failure := range stored {
		failures = append(failures, CommandFailure(failure))
	}
	return failures, err
}
