package ours

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/outbox"
)

// The figures of an idle service: the slowest of a run's probes, and their median.
const (
	SlowestEvent report.Metric = "slowest event ms"
	MedianEvent  report.Metric = "median event ms"
	SlowestSaga  report.Metric = "slowest saga ms"
	MedianSaga   report.Metric = "median saga ms"
)

// IdleService measures replicas on their defaults, which share nothing but the database and the
// broker. After each silence, one of them makes an event, which is timed from its commit to its
// handler, or starts a saga of remote steps, which is timed until Wait returns.
func IdleService(replicas, probes int) func(*rig.Run) {
	return func(r *rig.Run) {
		db, topics := r.Database(rig.WithEffects(Empty)), r.Topics(1, 0)
		config, handled := serviceConfig(r, topics), make(chan time.Time, 1)
		createRemoteTopics(topics, config.Name)
		apps := make([]*inorder.Service, replicas)
		for i := range apps {
			apps[i] = newService(db.At(0), config)
			withRemote(apps[i])
			apps[i].Consumer(consumerName).Handle(topics.Names[0], "", func(context.Context, pgx.Tx, outbox.Event) error {
				handled <- time.Now()
				return nil
			})
			r.Go(apps[i].Run)
		}
		event := func(app *inorder.Service) time.Duration {
			rig.Check(emit(app, Generated)(r.Ctx, rig.NewEvent(topics.Names[0], r.Name("probe"), 1, rig.Payload(0, rig.PayloadBytes))))
			committed := time.Now()
			r.Await("the handler", func() bool { return len(handled) > 0 })
			return (<-handled).Sub(committed)
		}
		saga := func(app *inorder.Service) time.Duration {
			id, began := r.Name("probe"), time.Now()
			rig.Check(start(r.Ctx, app, remote, id))
			rig.Must(app.Sagas().Wait(r.Ctx, id))
			return time.Since(began)
		}

		// The groups settle, and each replica connects and prepares its statements.
		const warmUps = 30
		r.Await("the relays", func() bool { return sharedEvenly(db, replicas) })
		topics.AwaitMembers(replicas, config.Name+"."+consumerName, config.Name+".writer.commands", config.Name+".replies")
		for i := range warmUps {
			event(apps[i%replicas])
			saga(apps[i%replicas])
		}
		var events, sagas []time.Duration
		silence := func() { r.Sleep(r.Time(1100*time.Millisecond + rand.N(200*time.Millisecond))) }
		for i := range probes {
			silence()
			events = append(events, event(apps[i%replicas]))
			silence()
			sagas = append(sagas, saga(apps[i%replicas]))
		}
		db.AuditEffects((warmUps + probes) * rig.Steps)
		topics.Audit(rig.Audit{Events: warmUps + probes, PayloadBytes: rig.PayloadBytes, Ordered: true})
		slices.Sort(events)
		slices.Sort(sagas)
		r.Report(report.Sample{
			SlowestEvent: rig.Millis(events[probes-1]), MedianEvent: rig.Millis(events[probes/2]),
			SlowestSaga: rig.Millis(sagas[probes-1]), MedianSaga: rig.Millis(sagas[probes/2]),
		})
	}
}
