package inorder_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// awaitNotification runs an action, and waits for a notification of the given kind.
func awaitNotification(t *testing.T, db *inordertest.DB, kind string, action func()) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, db.Pool.Config().ConnConfig)
	must(t, err)
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, `LISTEN inorder`)
	must(t, err)
	for action(); ; {
		notification, err := conn.WaitForNotification(ctx)
		if must(t, err); notification.Payload == kind+" "+db.Schema {
			return
		}
	}
}

// Each service commits one way only, and the test's own appends send nothing.
func TestEachWayOfMakingWorkNotifiesOtherReplicas(t *testing.T) {
	t.Parallel()
	command := saga.NewCommand[int, int]("stock", "Reserve")
	remote := saga.Define("remote", saga.Remote[int]{Name: "ask", Do: saga.Call(command, func(n int) int { return n }, nil)})
	begin := func(t *testing.T, db *inordertest.DB, client *saga.Client) {
		must(t, pgx.BeginFunc(t.Context(), db.Pool, func(tx pgx.Tx) error {
			_, err := remote.Start(t.Context(), tx, client, "s", 1)
			return err
		}))
	}
	quietClient := func(t *testing.T, db *inordertest.DB) *saga.Client {
		client, err := saga.NewClient(db.Pool, db.Schema)
		must(t, err)
		return client
	}
	handling := func(add func(context.Context, pgx.Tx) error) func(*testing.T, *inordertest.DB, *inorder.Service) {
		return func(t *testing.T, db *inordertest.DB, app *inorder.Service) {
			consumer.On(app.Consumer("echo"), Noted, func(ctx context.Context, tx pgx.Tx, _ outbox.Event, _ string) error { return add(ctx, tx) })
			start(t, app)
			_, err := db.Pool.Exec(t.Context(), `SELECT append('note', 'a', 'Noted', '"a"')`)
			must(t, err)
		}
	}
	echoed := outbox.Kind[string]{AggregateType: "echo", EventType: "Echoed"}

	for name, c := range map[string]struct {
		kind string
		act  func(*testing.T, *inordertest.DB, *inorder.Service)
	}{
		"Tx":            {"relays", func(t *testing.T, _ *inordertest.DB, app *inorder.Service) { start(t, app); note(t, app, "a") }},
		"saga start":    {"engines", func(t *testing.T, db *inordertest.DB, app *inorder.Service) { start(t, app); begin(t, db, app.Sagas()) }},
		"handler emits": {"relays", handling(func(_ context.Context, tx pgx.Tx) error { return echoed.Emit(tx, "a", "") })},
		"handler appends": {"relays", handling(func(ctx context.Context, tx pgx.Tx) error {
			_, err := outbox.Append(ctx, tx, outbox.Event{Aggregate: outbox.Aggregate{Type: "echo", ID: "a"}, Type: "Echoed"})
			return err
		})},
		"command": {"relays", func(t *testing.T, db *inordertest.DB, app *inorder.Service) {
			app.Sagas(remote)
			start(t, app)
			begin(t, db, quietClient(t, db))
		}},
		"reply": {"relays", func(t *testing.T, db *inordertest.DB, app *inorder.Service) {
			saga.Handle(app.Participant("stock"), command, func(context.Context, pgx.Tx, saga.Request[int]) (int, error) { return 0, nil })
			start(t, app)
			engine, err := saga.NewEngine(db.Pool, saga.Config{Schema: db.Schema}, remote)
			must(t, err)
			begin(t, db, engine.Client)
			ctx, cancel := context.WithCancel(t.Context())
			ended := make(chan error)
			go func() { ended <- engine.Run(ctx) }()
			t.Cleanup(func() { cancel(); must(t, <-ended) })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := inordertest.NewDB(t)
			config, _ := inMemory(t, db)
			awaitNotification(t, db, c.kind, func() { c.act(t, db, newService(t, db, config)) })
		})
	}
}

func TestAServiceListensAgainAfterItsConnectionIsLost(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	config, _ := inMemory(t, db)
	app, err := inorder.New(newPool(t, db, func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams["application_name"] = db.Schema }), config)
	must(t, err)
	start(t, app)
	killed := map[int]bool{}
	testharness.Eventually(t, "a second listener", func() bool {
		var pid int
		if db.Pool.QueryRow(t.Context(), `SELECT pid, pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE application_name = $1 AND query = 'LISTEN inorder'`, db.Schema).Scan(&pid, nil) == nil {
			killed[pid] = true
		}
		return len(killed) > 1
	})
}
