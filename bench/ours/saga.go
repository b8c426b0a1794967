package ours

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

type (
	state  struct{ ID string }
	effect struct {
		ID   string
		Step int
	}
)

func define(name string, step func(name string, number int) saga.Step[state]) *saga.Definition[state] {
	steps := make([]saga.Step[state], rig.Steps)
	for i := range steps {
		steps[i] = step("step"+strconv.Itoa(i+1), i+1)
	}
	return saga.Define(name, steps...)
}

func local(events bool) *saga.Definition[state] {
	return define("local.v1", func(name string, number int) saga.Step[state] {
		return saga.Local[state]{Name: name, Do: func(ctx context.Context, tx *saga.Tx, s *state) error {
			if _, err := tx.Exec(ctx, rig.EffectSQL, s.ID, number); err != nil || !events {
				return err
			}
			return tx.Emit(outbox.Event{
				Aggregate: outbox.Aggregate{Type: rig.TopicName(0), ID: s.ID}, Type: rig.EventType, Payload: rig.Payload(number, rig.PayloadBytes),
			})
		}}
	})
}

var (
	write  = saga.NewCommand[effect, struct{}]("writer", "Write")
	remote = define("remote.v1", func(name string, number int) saga.Step[state] {
		return saga.Remote[state]{Name: name, Do: saga.Call(write, func(s state) effect { return effect{s.ID, number} }, nil)}
	})

	waiting = saga.Define("waiting.v1", saga.Wait[state]{Name: "wait", For: saga.Receive[state](saga.NewSignal[bool]("go"), nil)})
)

// withRemote gives a service the remote saga, and the participant that writes a row for each of its steps.
func withRemote(app *inorder.Service) {
	app.Sagas(remote)
	saga.Handle(app.Participant("writer"), write, func(ctx context.Context, tx pgx.Tx, request saga.Request[effect]) (struct{}, error) {
		_, err := tx.Exec(ctx, rig.EffectSQL, request.Body.ID, request.Body.Step)
		return struct{}{}, err
	})
}

func createRemoteTopics(topics *rig.Topics, service string) {
	topics.Create(rig.Clients, "writer.commands", service+".replies")
}

func start(ctx context.Context, app *inorder.Service, definition *saga.Definition[state], id string) error {
	return app.Tx(ctx, func(tx *inorder.Tx) error {
		_, err := definition.Start(ctx, tx, tx.Sagas(), id, state{id})
		return err
	})
}

// measureSagas starts n sagas, each in a transaction of its own, and stops the clock when all
// have completed and the broker has their events. A tenth as many go first, untimed.
func measureSagas(r *rig.Run, db *rig.DB, topics *rig.Topics, app *inorder.Service, definition *saga.Definition[state], n, eventsEach int) {
	r.Go(app.Run)
	total := 0
	run := func(n int) {
		r.Repeat(n, func(ctx context.Context, i int) error {
			return start(ctx, app, definition, "saga-"+strconv.Itoa(total+i))
		})
		total += n
		// The sequence is cheap to poll, and shows when the last step has begun.
		db.Await("the steps", `SELECT last_value >= $1 FROM effects_n_seq`, total*rig.Steps)
		db.Await("the sagas", `SELECT count(*) = $1 FROM inorder.sagas WHERE finished_at IS NOT NULL AND status = 'completed'`, total)
		topics.Await(total * eventsEach)
	}
	run(max(n/10, 1))
	cost := r.Timed(db, func(func()) { run(n) })
	db.AuditEffects(total * rig.Steps)
	topics.Audit(rig.Audit{Events: total * eventsEach, PayloadBytes: rig.PayloadBytes, Ordered: true})
	r.Report(report.Sample{rig.Sagas: cost.PerSecond(n), rig.WAL: cost.WALBytes / float64(n*rig.Steps)})
}

// LocalSagas measures sagas whose steps each write a row, and perhaps emit an event,
// beside so many others that wait for a signal.
func LocalSagas(count int, events bool, beside int) func(*rig.Run) {
	return func(r *rig.Run) {
		fixture, eventsEach := Empty, 0
		if beside > 0 {
			fixture = waitingSagas(r, r.Size(beside))
		}
		if events {
			eventsEach = rig.Steps
		}
		db, topics, definition := r.Database(rig.WithEffects(fixture)), r.Topics(1, 0), local(events)
		config := serviceConfig(r, topics)
		config.Sagas.Workers = rig.Clients
		app := newService(db, config)
		app.Sagas(definition, waiting)
		measureSagas(r, db, topics, app, definition, r.Size(count), eventsEach)
	}
}

// waitingSagas lets the engine bring one saga to its wait, and copies the row.
func waitingSagas(r *rig.Run, n int) rig.Fixture {
	return rig.Fixture{Name: strconv.Itoa(n) + " waiting sagas", Build: func(db *rig.DB) {
		table.Create(db)
		app := onlyWriting(db)
		app.Sagas(waiting)
		stop := r.Go(app.Run)
		rig.Check(start(r.Ctx, app, waiting, "waiting"))
		db.Await("the saga to wait", `SELECT due_at > now() + interval '1 day' FROM inorder.sagas`)
		stop()
		db.Exec(`
			INSERT INTO inorder.sagas (id, started_at, due_at, shape, revision, committed, definition, status, state, progress)
			SELECT id || '-' || n, started_at, due_at + n * interval '1 ms', shape, revision, committed, definition, status, state, progress
			FROM inorder.sagas, generate_series(2, $1::integer) n`, n)
	}}
}

// RemoteSagas measures sagas whose steps are commands to a participant. Commands
// and replies go through the relay and the broker.
func RemoteSagas(count int, participant Handling) func(*rig.Run) {
	return func(r *rig.Run) {
		db, topics := r.Database(rig.WithEffects(Empty)), r.Topics(1, 0)
		config := serviceConfig(r, topics)
		config.Sagas.Workers = rig.Clients
		config.Consumers = map[string]inorder.ConsumerConfig{
			"writer.commands": {Config: consumer.Config{Concurrency: rig.Clients, ShareCommits: participant == SharedCommits}},
		}
		createRemoteTopics(topics, config.Name)
		app := newService(db, config)
		withRemote(app)
		measureSagas(r, db, topics, app, remote, r.Size(count), 0)
	}
}
