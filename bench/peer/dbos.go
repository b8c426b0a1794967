package peer

import (
	"context"
	"os"
	"strconv"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/bench/rig"
)

// DBOS measures workflows of transactional steps on DBOS Transact. Its tables share the
// application's pool, so that a step and its checkpoint are one transaction. With
// events, each step also makes the textbook INSERT, and the textbook relay publishes that.
func DBOS(workflows int, events bool) func(*rig.Run) {
	return func(r *rig.Run) {
		// With no key and without this variable, DBOS talks to nothing but the database.
		rig.Check(os.Unsetenv("DBOS__CLOUD"))
		db, topics, n := r.Database(rig.WithEffects(textbookTable.Empty())), r.Topics(1, 0), r.Size(workflows)
		pool := db.Without("seqscan").Pool
		app := rig.Must(dbos.NewContext(r.Ctx, dbos.Config{AppName: "bench", SystemDBPool: pool, Logger: rig.Logger}))
		r.Cleanup(func() { rig.Check(dbos.Shutdown(app, 10*time.Second)) })
		source := rig.Must(dbos.NewDataSource(app, pool))
		workflow := func(ctx dbos.Context, id string) (bool, error) {
			for step := 1; step <= rig.Steps; step++ {
				_, err := dbos.RunAsTransaction(ctx, source, func(ctx context.Context, tx dbos.Tx) (bool, error) {
					_, err := tx.Exec(ctx, rig.EffectSQL, id, step)
					if err == nil && events {
						_, err = tx.Exec(ctx, oneRowSQL, id, step, rig.TopicName(0), rig.EventType, rig.Payload(step, rig.PayloadBytes))
					}
					return true, err
				})
				if err != nil {
					return false, err
				}
			}
			return true, nil
		}
		dbos.RegisterWorkflow(app, workflow)
		rig.Check(dbos.Launch(app))
		db.Exec(`VACUUM ANALYZE`)
		published := 0
		if events {
			published = n * rig.Steps
			Textbook(Franz).Start(r, db, topics)
		}

		cost := r.Timed(db, func(func()) {
			r.Repeat(n, func(_ context.Context, i int) error {
				id := "saga-" + strconv.Itoa(i)
				handle, err := dbos.RunWorkflow(app, workflow, id, dbos.WithWorkflowID(id))
				if err == nil {
					_, err = handle.GetResult()
				}
				return err
			})
			topics.Await(published)
		})
		db.AuditEffects(n * rig.Steps)
		topics.Audit(rig.Audit{Events: published, PayloadBytes: rig.PayloadBytes})
		r.Report(report.Sample{rig.Sagas: cost.PerSecond(n)})
	}
}
