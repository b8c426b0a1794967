package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

const (
	// hedgeAfter is how long one broker has before the next is asked as well.
	hedgeAfter = 250 * time.Millisecond
	// answersPerConn limits how long we believe one broker, which may be cut off
	// from the rest of its cluster.
	answersPerConn = 20
)

// directory gets metadata from whichever broker answers.
type directory struct {
	Config
	advertised []string
	conn       *conn // To the broker that answered last.
	answers    int
}

func (d *directory) lookup(ctx context.Context, topics []string) (*sarama.MetadataResponse, error) {
	addrs := slices.Concat(d.Brokers, d.advertised)
	slices.Sort(addrs)
	addrs = slices.Compact(addrs)
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })

	type answer struct {
		from     *conn
		metadata *sarama.MetadataResponse
		err      error
	}
	answers := make(chan answer, len(addrs)+1)
	var asked []*conn
	var asking sync.WaitGroup
	ask := func(c *conn) {
		asked = append(asked, c)
		asking.Go(func() {
			request := sarama.NewMetadataRequest(d.Sarama.Version, topics)
			request.AllowAutoTopicCreation = d.Sarama.Metadata.AllowAutoTopicCreation
			metadata, err := c.GetMetadata(request)
			if err == nil && len(metadata.Brokers) == 0 {
				err = errors.New("it knows no brokers yet")
			}
			answers <- answer{c, metadata, err}
		})
	}
	askNext := func() {
		if len(addrs) > 0 {
			ask(open(ctx, addrs[0], d.Sarama))
			addrs = addrs[1:]
		}
	}
	defer func() {
		for _, c := range asked {
			if c != d.conn {
				c.close()
			}
		}
		asking.Wait()
	}()

	if d.conn != nil && d.answers%answersPerConn != 0 {
		ask(d.conn)
	} else {
		d.conn.close()
		askNext()
	}
	d.conn = nil
	var failure error
	deadline := time.After(d.Sarama.Net.ReadTimeout)
	for failed := 0; failed < len(asked); {
		select {
		case a := <-answers:
			if a.err == nil {
				d.remember(a.from, a.metadata)
				return a.metadata, nil
			}
			failed++
			failure = cmp.Or(failure, fmt.Errorf("kafka: no broker answers: %s: %w", a.from.Addr(), a.err))
		case <-deadline:
			return nil, cmp.Or(failure, fmt.Errorf("kafka: no broker answers: %w", os.ErrDeadlineExceeded))
		case <-time.After(hedgeAfter):
		}
		askNext()
	}
	return nil, failure
}

func (d *directory) remember(from *conn, metadata *sarama.MetadataResponse) {
	d.conn, d.advertised = from, nil
	d.answers++
	for _, broker := range metadata.Brokers {
		d.advertised = append(d.advertised, broker.Addr())
	}
}
