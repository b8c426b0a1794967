package ours

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

// Steps is how many steps each saga has.
const Steps = 4

type (
	state  struct{ ID string }
	effect struct {
		ID   string
		Step int
	}
)

func define(name string, step func(name string, number int) saga.Step[state]) *saga.Definition[state] {
	steps := make([]saga.Step[state], Steps)
	for i := range steps {
		steps[i] = step("step"+strconv.Itoa(i+1), i+1)
	}
	return saga.Define(name, steps...)
}

var (
	local = define("local.v1", func(name string, number int) saga.Step[state] {
		return saga.Local[state]{Name: name, Do: func(ctx context.Context, tx *saga.Tx, s *state) error {
			tx.Emit(outbox.Event{
				Aggregate: outbox.Aggregate{Type: rig.TopicName(0), ID: s.ID}, Type: rig.EventType, Payload: rig.Payload(number, rig.PayloadBytes),
			})
			_, err := tx.Exec(ctx, rig.EffectSQL, s.ID, number)
			return err
		}}
	})

	write  = saga.NewCommand[effect, struct{}]("writer", "Write")
	remote = define("remote.v1", func(name string, number int) saga.Step[state] {
		return saga.Remote[state]{Name: name, Do: saga.Call(write, func(s state) effect { return effect{s.ID, number} }, nil)}
	})

	waiting = saga.Define("waiting.v1", saga.Wait[state]{Name: "wait", For: saga.Receive[state](saga.NewSignal[bool]("go"), nil)})
)

// sagas is an engine at work.
type sagas struct {
	run    *rig.Run
	db     *rig.DB
	engine *saga.Engine
	stop   func()
}

func startEngine(r *rig.Run, db *rig.DB) sagas {
	engine := rig.Must(saga.NewEngine(db.Pool, saga.Config{Workers: rig.Clients, Logger: rig.Logger}, local, remote, waiting))
	return sagas{r, db, engine, r.Go(engine.Run)}
}

func (s sagas) start(definition *saga.Definition[state], n int) {
	s.run.Repeat(n, func(ctx context.Context, i int) error {
		id := definition.Name() + "-" + strconv.Itoa(i)
		return pgx.BeginFunc(ctx, s.db.Pool, func(tx pgx.Tx) error {
			_, err := definition.Start(ctx, tx, s.engine.Client, id, state{id})
			return err
		})
	})
}

// measure starts n sagas, each in a transaction of its own, and stops the clock
// when all have completed and the broker has their events.
func (s sagas) measure(definition *saga.Definition[state], n int, topics *rig.Topics, events int) {
	running := Relay(relay.Config{}).Start(s.run, s.db, topics)
	cost := s.run.Timed(s.db, func(func()) {
		s.start(definition, n)
		topics.Await(events)
		// The sequence is cheap to poll, and shows when the last step has begun.
		s.db.Await("the steps", `SELECT last_value >= $1 FROM effects_n_seq`, n*Steps)
		s.db.Await("the sagas", `SELECT count(*) = $1 FROM inorder.sagas WHERE finished_at IS NOT NULL AND status = 'completed'`, n)
		running.Stop()
	})
	s.db.AuditEffects(n * Steps)
	topics.Audit(rig.Audit{Events: events, PayloadBytes: rig.PayloadBytes, Ordered: true})
	s.run.Report(report.Sample{rig.Sagas: cost.PerSecond(n)})
}

// LocalSagas measures sagas whose steps each write a row and emit an event,
// beside so many others that wait for a signal.
func LocalSagas(count, beside int) func(*rig.Run) {
	return func(r *rig.Run) {
		fixture := table.Empty()
		if beside > 0 {
			fixture = waitingSagas(r, r.Size(beside))
		}
		db, topics, n := r.Database(rig.WithEffects(fixture)), r.Topics(1, 0), r.Size(count)
		startEngine(r, db).measure(local, n, topics, n*Steps)
	}
}

// waitingSagas lets the engine bring one saga to its wait, and copies the row.
func waitingSagas(r *rig.Run, n int) rig.Fixture {
	return rig.Fixture{Name: strconv.Itoa(n) + " waiting sagas", Build: func(db *rig.DB) {
		table.Create(db)
		s := startEngine(r, db)
		s.start(waiting, 1)
		db.Await("the saga to wait", `SELECT due_at > now() + interval '1 day' FROM inorder.sagas`)
		s.stop()
		db.Exec(`
			INSERT INTO inorder.sagas (id, started_at, due_at, shape, revision, committed, definition, outline, status, state, progress)
			SELECT id || '-' || n, started_at, due_at + n * interval '1 ms', shape, revision, committed, definition, outline, status, state, progress
			FROM inorder.sagas, generate_series(2, $1::integer) n`, n)
	}}
}

// RemoteSagas measures sagas whose steps are commands to a participant, which
// writes a row for each. Commands and replies go through the relay and the broker.
func RemoteSagas(count int) func(*rig.Run) {
	return func(r *rig.Run) {
		db, topics := r.Database(rig.WithEffects(table.Empty())), r.Topics(1, 0)
		s := startEngine(r, db)
		const commands = "writer.commands"
		topics.Create(rig.Clients, commands, s.engine.ReplyTopic())
		consume(r, db, topics.Brokers, s.engine.ReplyTopic(), s.engine.HandleReplies)
		consume(r, db, topics.Brokers, commands, func(c *consumer.Consumer) {
			participant := rig.Must(saga.NewParticipant(c, saga.ParticipantConfig{Name: "writer", Logger: rig.Logger}))
			saga.Handle(participant, write, func(ctx context.Context, tx pgx.Tx, request saga.Request[effect]) (struct{}, error) {
				_, err := tx.Exec(ctx, rig.EffectSQL, request.Body.ID, request.Body.Step)
				return struct{}{}, err
			})
		})
		s.measure(remote, r.Size(count), topics, 0)
	}
}
