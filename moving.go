package inorder

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga"
)

// checkMove keeps a program that wired its parts by hand from leaving behind the
// commands that its consumers had parked, or the replies on their way to them.
func (s *Service) checkMove(ctx context.Context, p *parts) error {
	var problems []error
	for name, participant := range s.participants {
		keep := fmt.Sprintf("Participants: []string{%q}", name)
		problems = append(problems, s.checkTakeover(ctx, s.config.consumerOfCommands(name), keep, participant.Topic()))
	}
	if replies := s.config.consumerOfReplies(); p.engine != nil && s.consumers[replies] != nil {
		problems = append(problems, s.checkTakeover(ctx, replies, "Replies: true", p.engine.ReplyTopic(), saga.DefaultReplyTopic))
	}
	return errors.Join(problems...)
}

// checkTakeover refuses a consumer's first start on types[0] if that would end the reading of any of types.
func (s *Service) checkTakeover(ctx context.Context, consumer, keep string, types ...string) error {
	if _, chosen := s.config.Consumers[types[0]]; chosen {
		return nil
	}
	readings, err := store.Readings(ctx, s.db(), types...)
	if err != nil || slices.Contains(readings, store.Reading{Consumer: consumer, AggregateType: types[0]}) {
		return err
	}
	for _, r := range readings {
		if c := s.consumers[r.Consumer]; c != nil && (slices.Contains(c.AggregateTypes(), r.AggregateType) || s.config.Consumers[r.Consumer].Topics[r.AggregateType] != "") {
			continue
		}
		settings := fmt.Sprintf("Config.Consumers[%q] = {%s}", r.Consumer, keep)
		if r.AggregateType != types[0] {
			settings += fmt.Sprintf(" and Config.Sagas.ReplyTopic = %q", r.AggregateType)
		}
		return fmt.Errorf("consumer %q has read %s until now: to carry on its work set %s, or to leave it set Config.Consumers[%q] = {}",
			r.Consumer, r.AggregateType, settings, types[0])
	}
	return nil
}
