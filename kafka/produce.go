package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/IBM/sarama"

	"github.com/inorder/inorder/internal/retry"
)

// run keeps the lane connected and sending until ctx ends. While the broker is
// down it is probed with connections, so that no record waits on a probe.
func (l *lane) run(ctx context.Context) {
	failures, askLimit := 0, true
	for ctx.Err() == nil {
		c := open(ctx, l.addr, l.Sarama)
		limit := int(sarama.MaxRequestSize) // The same as a broker's default.
		var err, askErr error
		l.watch(func() {
			if _, err = c.Connected(); err == nil && askLimit {
				limit, askErr = l.requestLimit(c, limit)
			}
		})
		askLimit = true
		switch {
		case timedOut(askErr):
			err = askErr
		case askErr != nil:
			askLimit = false // Not every broker or proxy takes the question, and we can do without.
		case err == nil:
			failures = 0
			l.mark(func() { l.down = nil })
			err = l.serve(ctx, c, limit)
		}
		c.close()
		if err != nil {
			failures++
			l.mark(func() { l.down = l.explain(err) })
			retry.Sleep(ctx, retry.Delay(failures, 50*time.Millisecond, time.Second))
		}
	}
	l.mark(func() { l.down = l.explain(sarama.ErrBrokerNotAvailable) })
}

// requestLimit lowers limit to the largest request that the broker takes. It cuts
// the connection on a larger one, which would look like an outage for ever.
func (l *lane) requestLimit(c *conn, limit int) (int, error) {
	const setting = "socket.request.max.bytes"
	response, err := c.DescribeConfigs(&sarama.DescribeConfigsRequest{Version: 1, Resources: []*sarama.ConfigResource{
		{Type: sarama.BrokerResource, Name: strconv.Itoa(int(l.id)), ConfigNames: []string{setting}},
	}})
	if err != nil {
		return 0, err
	}
	for _, resource := range response.Resources { // Empty of settings, if we may not read them.
		for _, entry := range resource.Configs {
			if n, err := strconv.Atoi(entry.Value); entry.Name == setting && err == nil && n > batchOverhead {
				limit = min(limit, n)
			}
		}
	}
	return limit, nil
}

// serve sends requests until the connection ends. It returns an error if the
// broker hung. A connection that was cut proves nothing: brokers close idle ones.
func (l *lane) serve(ctx context.Context, c *conn, limit int) error {
	var enc encoder
	for {
		select {
		case <-l.work:
		case <-ctx.Done():
			return nil
		}
		batches := l.take(min(limit, maxRequestBytes))
		if len(batches) == 0 {
			continue
		}
		if first := batches[0]; first.size+batchOverhead > limit { // Then it is the only record taken.
			finishAll(first.parcels, refused(fmt.Errorf("a record of about %d bytes is past the limit on a request, %d", first.size, limit)))
			continue
		}

		request := newProduceRequest(l.Sarama)
		for _, b := range batches {
			request.AddBatch(b.partition.topic.name, b.partition.id, enc.batch(b.parcels, l.Sarama))
		}
		var response *sarama.ProduceResponse
		var err error
		sent := time.Now()
		l.watch(func() { response, err = c.Produce(request) })
		enc.reset()
		expected := l.length()

		hung := timedOut(err)
		for _, b := range batches {
			expected += len(b.parcels)
			switch {
			case hung:
				finishAll(b.parcels, l.explain(err))
			case err != nil:
				l.retry(b.parcels, l.explain(err))
			default:
				l.settle(b, verdict(response.GetBlock(b.partition.topic.name, b.partition.id)))
			}
		}
		if hung {
			return err
		}
		if err != nil {
			return nil //nolint:nilerr // The next connection tells whether the broker is down.
		}
		l.gather(expected, time.Since(sent))
	}
}

func newProduceRequest(settings *sarama.Config) *sarama.ProduceRequest {
	request := &sarama.ProduceRequest{
		Version:      3,
		RequiredAcks: sarama.WaitForAll,
		Timeout:      int32(settings.Producer.Timeout.Milliseconds()), //nolint:gosec // It holds 24 days.
	}
	switch {
	case settings.Version.IsAtLeast(sarama.V2_4_0_0):
		request.Version = 8 // Errors come with reasons. Later versions add nothing that we use.
	case settings.Version.IsAtLeast(sarama.V2_1_0_0):
		request.Version = 7 // Allows zstd.
	}
	return request
}

func verdict(block *sarama.ProduceResponseBlock) error {
	switch {
	case block == nil:
		return sarama.ErrIncompleteResponse
	case errors.Is(block.Err, sarama.ErrNoError):
		return nil
	case block.ErrorMessage != nil && *block.ErrorMessage != "":
		return fmt.Errorf("%w: %.500s", block.Err, *block.ErrorMessage)
	}
	return block.Err
}

// settle acts on the broker's answer to a batch.
func (r *router) settle(b batch, err error) {
	switch {
	case err == nil:
		finishAll(b.parcels, nil)
	case misrouted(err):
		r.retry(b.parcels, b.partition.explain(err))
	case !tooLarge(err) && !invalid(err):
		finishAll(b.parcels, b.partition.explain(markNoTopic(err)))
	case len(b.parcels) == 1:
		finishAll(b.parcels, refused(b.partition.explain(err)))
	case tooLarge(err):
		// Only a batch past the topic's limit gets here, so this stays above half of it.
		r.mu.Lock()
		t := b.partition.topic
		t.batchBytes, t.resizedAt = min(t.batchBytes, b.size/2), time.Now()
		r.mu.Unlock()
		r.route(b.parcels)
	default:
		for _, p := range b.parcels {
			p.maxBatch = len(b.parcels) / 2
		}
		r.route(b.parcels)
	}
}
