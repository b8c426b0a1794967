package peer

import (
	"context"
	"log/slog"
	"strconv"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/bench/rig"
)

const temporalName = "bench"

func fourActivities(ctx workflow.Context, id string) error {
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	for step := 1; step <= rig.Steps; step++ {
		if err := workflow.ExecuteActivity(ctx, "write", id, step).Get(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

// Temporal measures workflows of activities that each write a row, on a server
// that keeps its state in the same PostgreSQL. A tenth as many go first, untimed.
func Temporal(workflows int) func(*rig.Run) {
	return func(r *rig.Run) {
		db, n := r.Database(rig.WithEffects(rig.Fixture{Name: "nothing", Build: func(*rig.DB) {}})), r.Size(workflows)
		temporal := connectTemporal(r)
		w := worker.New(temporal, temporalName, worker.Options{
			MaxConcurrentWorkflowTaskPollers: rig.Clients, MaxConcurrentActivityTaskPollers: rig.Clients,
		})
		w.RegisterWorkflow(fourActivities)
		w.RegisterActivityWithOptions(func(ctx context.Context, id string, step int) error {
			_, err := db.Pool.Exec(ctx, rig.EffectSQL, id, step)
			return err
		}, activity.RegisterOptions{Name: "write"})
		rig.Check(w.Start())
		r.Cleanup(w.Stop)

		run := func(prefix string, n int) {
			r.Repeat(n, func(ctx context.Context, i int) error {
				id := prefix + strconv.Itoa(i)
				options := client.StartWorkflowOptions{ID: id, TaskQueue: temporalName, EnableEagerStart: true}
				started, err := temporal.ExecuteWorkflow(ctx, options, fourActivities, id)
				if err != nil {
					return err
				}
				return started.Get(ctx, nil)
			})
		}
		run("warm-", n/10)
		cost := r.Timed(db, func(func()) { run("saga-", n) })
		db.AuditEffects((n + n/10) * rig.Steps)
		r.Report(report.Sample{rig.Sagas: cost.PerSecond(n)})
	}
}

func connectTemporal(r *rig.Run) client.Client {
	address, server := startTemporal(r)
	temporal := rig.Must(client.NewLazyClient(client.Options{
		HostPort: address, Namespace: temporalName, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	}))
	r.Cleanup(temporal.Close)
	service := temporal.WorkflowService()
	rig.Check(server.Await(r.Ctx, func() bool {
		_, err := service.RegisterNamespace(r.Ctx, &workflowservice.RegisterNamespaceRequest{
			Namespace: temporalName, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
		})
		return err == nil
	}))
	r.Sleep(2 * time.Second) // Each service learns of the namespace at its cache's next refresh.
	return temporal
}
