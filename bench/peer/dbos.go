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

// DBOS measures workflows of transactional steps on DBOS Transact. Its tables
// share the application's pool, so that a step and its checkpoint are one
// transaction. It publishes no events.
func DBOS(workflows, steps int) func(*rig.Run) {
	return func(r *rig.Run) {
		// With no key and without this variable, DBOS talks to nothing but the database.
		rig.Check(os.Unsetenv("DBOS__CLOUD"))
		db, n := r.Database(rig.WithEffects(rig.Fixture{Name: "nothing", Build: func(*rig.DB) {}})), r.Size(workflows)
		pool := db.Without("seqscan").Pool
		app := rig.Must(dbos.NewContext(r.Ctx, dbos.Config{AppName: "bench", SystemDBPool: pool, Logger: rig.Logger}))
		r.Cleanup(func() { rig.Check(dbos.Shutdown(app, 10*time.Second)) })
		source := rig.Must(dbos.NewDataSource(app, pool))
		workflow := func(ctx dbos.Context, id string) (bool, error) {
			for step := range steps {
				_, err := dbos.RunAsTransaction(ctx, source, func(ctx context.Context, tx dbos.Tx) (bool, error) {
					_, err := tx.Exec(ctx, rig.EffectSQL, id, step+1)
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

		cost := r.Timed(db, func(func()) {
			r.Repeat(n, func(_ context.Context, i int) error {
				id := "saga-" + strconv.Itoa(i)
				handle, err := dbos.RunWorkflow(app, workflow, id, dbos.WithWorkflowID(id))
				if err == nil {
					_, err = handle.GetResult()
				}
				return err
			})
		})
		db.AuditEffects(n * steps)
		r.Report(report.Sample{rig.Sagas: cost.PerSecond(n)})
	}
}
