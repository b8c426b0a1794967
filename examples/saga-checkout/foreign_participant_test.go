package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// bank is a participant as one in another language would be. It follows docs/saga-format.md, and has neither
// PostgreSQL nor any of inorder's code: this file must import none.
type bank struct {
	name     string
	balance  int64
	outcomes map[string]*bankOutcome // by command_id
	replies  map[string]int          // by instance
}

type bankOutcome struct {
	done  bool
	moved int64
	reply kgo.Record
}

type bankCommand struct {
	CommandID string    `json:"command_id"`
	SagaID    string    `json:"saga_id"`
	Instance  string    `json:"instance"`
	ReplyTo   string    `json:"reply_to"`
	Undoes    string    `json:"undoes"`
	ExpiresAt time.Time `json:"expires_at"`
	Body      struct {
		Cents int64
	} `json:"body"`
}

type bankReply struct {
	CommandID string          `json:"command_id"`
	SagaID    string          `json:"saga_id"`
	Instance  string          `json:"instance"`
	Outcome   string          `json:"outcome"`
	Reason    string          `json:"reason,omitempty"`
	Body      json.RawMessage `json:"body,omitempty"`
}

// serve handles each record as many times as it is told to, since Kafka may repeat any.
func (b *bank) serve(ctx context.Context, brokers []string, times int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ConsumerGroup(b.name), kgo.ConsumeTopics(b.name+".commands"),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.DisableAutoCommit())
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			for range times {
				reply, err := b.answer(record)
				if err == nil && reply != nil {
					err = client.ProduceSync(ctx, reply).FirstErr()
				}
				if err != nil {
					return err
				}
			}
			if err := client.CommitRecords(ctx, record); err != nil {
				return err
			}
		}
	}
}

// answer applies the page's five rules, and returns the record to produce, if any.
func (b *bank) answer(record *kgo.Record) (*kgo.Record, error) {
	var name string
	for _, header := range record.Headers {
		if header.Key == "event_type" {
			name = string(header.Value)
		}
	}
	if name == "inorder:skipped" {
		return nil, nil
	}
	var command bankCommand
	if err := json.Unmarshal(record.Value, &command); err != nil {
		return nil, err
	}
	if outcome := b.outcomes[command.CommandID]; outcome != nil {
		return new(outcome.reply), nil
	}
	if !command.ExpiresAt.IsZero() && time.Now().After(command.ExpiresAt) {
		return nil, nil
	}

	outcome := &bankOutcome{}
	reply := bankReply{CommandID: command.CommandID, SagaID: command.SagaID, Instance: command.Instance, Outcome: "done"}
	switch action := b.outcomes[command.Undoes]; {
	case command.Undoes != "" && (action == nil || !action.done):
		reply.Outcome = "nothing_to_undo"
	case name == "Credit":
		outcome.moved = -action.moved
	case name == "Debit" && command.Body.Cents > b.balance:
		reply.Outcome, reply.Reason = "refused", "insufficient funds"
	case name == "Debit":
		outcome.moved = -command.Body.Cents
		reply.Body = fmt.Appendf(nil, `{"Balance": %d}`, b.balance+outcome.moved)
	default:
		return nil, fmt.Errorf("unknown command %q", name)
	}
	value, err := json.Marshal(reply)
	if err != nil {
		return nil, err
	}

	b.replies[command.Instance]++
	key := command.Instance + "/" + b.name
	outcome.done, outcome.reply = reply.Outcome == "done", kgo.Record{Topic: command.ReplyTo, Key: []byte(key), Value: value}
	for header, text := range map[string]string{
		"_watermill_message_uuid": rand.Text(),
		"aggregate_type":          command.ReplyTo,
		"aggregate_id":            key,
		"aggregate_version":       strconv.Itoa(b.replies[command.Instance]),
		"event_type":              "Reply",
		"created_at":              time.Now().Format(time.RFC3339Nano),
	} {
		outcome.reply.Headers = append(outcome.reply.Headers, kgo.RecordHeader{Key: header, Value: []byte(text)})
	}
	b.balance += outcome.moved
	b.outcomes[command.CommandID] = outcome
	return new(outcome.reply), nil
}
