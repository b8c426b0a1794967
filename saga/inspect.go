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
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/saga/internal/wire"
)

const infoColumns = `id, definition, status, committed, started_at, finished_at, progress`

func scanInfo(row pgx.Row, more ...any) (info Info, err error) {
	var finished *time.Time
	var progress string
	columns := []any{&info.ID, &info.Definition, &info.Status, &info.PastNoReturn, &info.StartedAt, &finished, &progress}
	if err := row.Scan(append(columns, more...)...); err != nil {
		return info, err
	}
	if finished != nil {
		info.FinishedAt = *finished
	}
	return info, info.setProgress(progress)
}

// readOne runs a query about one saga, which must return a row if the saga exists.
func (c *Client) readOne(ctx context.Context, id, sql string, row func(pgx.Rows) error) (err error) {
	found := false
	if wire.IsID(id) {
		err = c.db.Run(ctx, pg.Exec(sql, id).Each(func(rows pgx.Rows) error {
			found = true
			return row(rows)
		}))
	}
	if err == nil && !found {
		return fmt.Errorf("%w: %.80q", ErrNotFound, id)
	}
	return err
}

// Get returns a saga as it was last committed.
func (c *Client) Get(ctx context.Context, id string) (saga RawSaga, err error) {
	var state string
	err = pgx.ErrNoRows
	if wire.IsID(id) {
		// One statement, with no transaction around it, since Wait polls with this.
		const get = `SELECT ` + infoColumns + `, state FROM inorder.saga_get($1::text)`
		saga.Info, err = scanInfo(c.db.Pool.QueryRow(ctx, c.db.Schema.SQL(get), id), &state)
	}
	if errors.Is(err, pgx.ErrNoRows) {
		return RawSaga{}, fmt.Errorf("%w: %.80q", ErrNotFound, id)
	}
	saga.State = json.RawMessage(state)
	return saga, c.db.Schema.Explain(err)
}

// Wait returns a saga once it is [Completed], [Compensated] or [Stuck]; look at
// its Status. It holds no connection meanwhile.
func (c *Client) Wait(ctx context.Context, id string) (RawSaga, error) {
	ended, stop := c.bell.Watch(id)
	defer stop()
	for polls := 1; ; polls++ {
		saga, err := c.Get(ctx, id)
		if err != nil || saga.Status != Running && saga.Status != Compensating {
			return saga, err
		}
		select {
		case <-ctx.Done():
			return saga, ctx.Err()
		case <-ended:
		case <-time.After(retry.Delay(polls, 50*time.Millisecond, 500*time.Millisecond)):
		}
	}
}

// History returns what has happened to a saga, oldest first.
func (c *Client) History(ctx context.Context, id string) (history []Entry, err error) {
	const sql = `SELECT coalesce(h.at, s.started_at), coalesce(h.entries, '[]')
		FROM inorder.sagas s LEFT JOIN inorder.saga_history h ON h.saga_id = s.id WHERE s.id = $1::text ORDER BY h.revision`
	err = c.readOne(ctx, id, sql, func(rows pgx.Rows) error {
		var at time.Time
		var text string
		var entries []Entry
		if err := rows.Scan(&at, &text); err != nil {
			return err
		}
		err := json.Unmarshal([]byte(text), &entries)
		for _, entry := range entries {
			entry.At = at
			history = append(history, entry)
		}
		return err
	})
	return history, err
}

// Filter selects a page of sagas. The zero value selects the first 100.
type Filter struct {
	Definition string
	Status     Status
	// After is the last id of the page before.
	After string
	// Limit is at most 10,000. The default is 100.
	Limit int
}

// List returns sagas in order of id. Stuck ones have an index of their own; other
// filters read sagas until the page is full.
func (c *Client) List(ctx context.Context, filter Filter) (sagas []Info, err error) {
	status := Status(strings.ToLower(strings.TrimSpace(string(filter.Status))))
	if statuses := []Status{Running, Compensating, Completed, Compensated, Stuck}; status != "" && !slices.Contains(statuses, status) {
		return nil, fmt.Errorf("list sagas: Status %.40q is not one of %v", filter.Status, statuses)
	}
	if filter.Limit < 0 || filter.Limit > 10_000 {
		return nil, fmt.Errorf("list sagas: Limit is %d; it must be from 0 to 10000", filter.Limit)
	}
	sql := `SELECT ` + infoColumns + ` FROM inorder.sagas WHERE id > $1::text AND $2::text IN ('', definition)`
	if status != "" {
		sql += ` AND status = '` + string(status) + `'` // Only a constant can use the partial index.
	}
	list := pg.Exec(sql+` ORDER BY id LIMIT $3::integer`, filter.After, filter.Definition, cmp.Or(filter.Limit, 100))
	err = c.db.Run(ctx, list.Each(func(rows pgx.Rows) error {
		info, err := scanInfo(rows)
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
	// Overdue is how many of them have had work due for over a minute. Engines are
	// behind, or have no room for their calls, or cannot save them, or none that is
	// running knows their definition.
	Overdue int `json:"overdue"`
}

// InFlight counts unfinished sagas by definition. A version that is not listed,
// and that no replica starts any more, has drained and can be removed.
func (c *Client) InFlight(ctx context.Context) (counts []Count, err error) {
	const sql = `SELECT definition, count(*) FILTER (WHERE status = 'running'), count(*) FILTER (WHERE status = 'compensating'),
			count(*) FILTER (WHERE status = 'stuck'),
			count(*) FILTER (WHERE least(due_at, stalled_at) < (SELECT inorder.saga_now() - interval '1 minute'))
		FROM inorder.sagas WHERE finished_at IS NULL GROUP BY definition ORDER BY definition`
	err = c.db.Run(ctx, pg.Exec(sql).Each(func(rows pgx.Rows) error {
		count, err := pgx.RowToStructByPos[Count](rows)
		counts = append(counts, count)
		return err
	}))
	return counts, err
}
