// Package shop is a service that is built twice: with release 1d70eb5, to leave
// work behind, and with today's code, to finish it. So it may use only what that
// release documents.
package shop

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// Topics are those that the shop uses.
var Topics = []string{"order", "stock.commands", "saga.replies"}

// Tables are the shop's own. Only an external call has a key, which makes it idempotent.
const Tables = `
	CREATE TABLE public.effects (n serial, subject text, what text, key text UNIQUE);
	CREATE TABLE public.deferred (saga text PRIMARY KEY, command text);
	GRANT ALL ON public.effects, public.effects_n_seq, public.deferred TO PUBLIC`

// A Shop bills orders, and runs the saga [Shop.Checkout] and its participant.
type Shop struct {
	Brokers []string
	// Connect returns a pool for one of the roles of docs/stacks.md.
	Connect func(role string) *pgxpool.Pool
	// Trouble, if set, is called before each effect, and may fail or hang.
	Trouble func(subject, what string) error
}

func (s *Shop) effect(ctx context.Context, tx pgx.Tx, subject, what string) error {
	if s.Trouble != nil {
		if err := s.Trouble(subject, what); err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, `INSERT INTO public.effects (subject, what) VALUES ($1, $2)`, subject, what)
	return err
}

// Event returns an order's event, whose effect is its payload.
func Event(order, payload string) outbox.Event {
	return outbox.Event{
		Aggregate: outbox.Aggregate{Type: "order", ID: order}, Type: "Changed",
		Payload: []byte(payload), Headers: map[string]string{"by": "shop"},
	}
}

// Parts are the shop's, but for the relay.
type Parts struct {
	Engine *saga.Engine
	Stock  *saga.Participant
	Router *message.Router
}

// Wire builds the parts, each under its own role.
func (s *Shop) Wire(config saga.Config) (p Parts, err error) {
	if p.Router, err = message.NewRouter(message.RouterConfig{}, nil); err != nil {
		return p, err
	}
	if p.Engine, err = saga.NewEngine(s.Connect("saga_engine"), config, s.Checkout()); err != nil {
		return p, err
	}
	var errs []error
	consume := func(name, role string, handle func(*consumer.Consumer) (topic string)) {
		c, err := consumer.New(s.Connect(role), consumer.Config{Name: name, MaxRetryDelay: time.Second, Timeout: time.Minute})
		sub, subErr := kafka.NewSubscriber(kafka.Config{Brokers: s.Brokers, MaxInFlight: 100}, name)
		if errs = append(errs, err, subErr); err == nil && subErr == nil {
			c.AddTo(p.Router, handle(c), sub)
		}
	}
	consume("billing", "consumer", func(c *consumer.Consumer) string {
		c.Handle("order", "Changed", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
			if e.Headers["by"] != "shop" {
				return fmt.Errorf("the headers became %v", e.Headers)
			}
			return s.effect(ctx, tx, "order "+e.Aggregate.ID, string(e.Payload))
		})
		return "order"
	})
	consume("checkout", "saga_engine", func(c *consumer.Consumer) string {
		p.Engine.HandleReplies(c)
		return p.Engine.ReplyTopic()
	})
	consume("stock", "participant", func(c *consumer.Consumer) string {
		if p.Stock, err = saga.NewParticipant(c, saga.ParticipantConfig{Name: "stock"}); err != nil {
			return ""
		}
		for what, command := range map[string]saga.Command[string, string]{"reserve": Reserve, "release": Release, "pick": Pick, "return": Return} {
			saga.Handle(p.Stock, command, s.obey(what))
		}
		return p.Stock.Topic()
	})
	return p, errors.Join(append(errs, err)...)
}

// obey defers its reply if [Shop.Trouble] returns saga.ReplyLater.
func (s *Shop) obey(what string) func(context.Context, pgx.Tx, saga.Request[string]) (string, error) {
	return func(ctx context.Context, tx pgx.Tx, r saga.Request[string]) (string, error) {
		err := s.effect(ctx, tx, "saga "+r.SagaID, what+r.Body)
		if errors.Is(err, saga.ReplyLater) {
			const keep = `WITH kept AS (INSERT INTO public.deferred VALUES ($1, $2))
				INSERT INTO public.effects (subject, what) VALUES ('saga ' || $1, $3)`
			if _, err := tx.Exec(ctx, keep, r.SagaID, r.ID, what+r.Body); err != nil {
				return "", err
			}
		}
		return "ok", err
	}
}

// Reply answers the command that the participant deferred for a saga.
func (s *Shop) Reply(ctx context.Context, stock *saga.Participant, command saga.Command[string, string], id string) error {
	return pgx.BeginFunc(ctx, s.Connect("participant"), func(tx pgx.Tx) error {
		var commandID string
		if err := tx.QueryRow(ctx, `SELECT command FROM public.deferred WHERE saga = $1`, id).Scan(&commandID); err != nil {
			return err
		}
		return command.Reply(ctx, tx, stock, commandID, "ok")
	})
}
