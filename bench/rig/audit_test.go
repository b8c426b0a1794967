package rig

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/outbox"
)

func TestAuditFindsLossAndDisorder(t *testing.T) {
	for versions, sound := range map[string]bool{"123": true, "12123": true, "12": false, "122": false, "132": false, "12x": false} {
		tally := newTally(Audit{Events: 3, Ordered: true})
		for _, version := range []byte(versions) {
			tally.add(&kgo.Record{Key: []byte("a"), Headers: []kgo.RecordHeader{{Key: outbox.HeaderVersion, Value: []byte{version}}}})
		}
		if err := new(Run).try(tally.check); (err == nil) != sound {
			t.Errorf("versions %s: got %v", versions, err)
		}
	}
}
