package admin_test

import (
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/publish"
)

func TestAPolicyChangeIsAuditedWithWhatItReplaced(t *testing.T) {
	f := setUp(t)
	must(f.SetPolicy(t.Context(), admin.PolicyChange{Retention: admin.Forever, Archive: new(true)}, ""))
	policy := must(f.SetPolicy(t.Context(), admin.PolicyChange{Retention: admin.Retention(time.Hour), Topics: admin.Mapping{"order": "orders"}}, "disk"))
	equal(f, "policy", admin.Policy{
		Retention: admin.Retention(time.Hour), SagaRetention: admin.Retention(7 * 24 * time.Hour), Archive: true, Topics: admin.Mapping{"order": "orders"},
	}, policy)
	var log []string
	for _, entry := range must(f.Audit(t.Context(), 3)) {
		log = append(log, strings.TrimSpace(entry.Subject+" "+entry.Detail+" "+entry.Note))
	}
	equal(f, "audit", []string{"topic of order from none to orders disk", "retention from forever to 1h0m0s disk", "archive required from false to true"}, log)
}

func TestAPolicyChangeThatCannotBeMeantIsRefused(t *testing.T) {
	f := setUp(t)
	for cause, change := range map[string]admin.PolicyChange{
		"names no part": {}, "the retention is 30ns": {Retention: 30}, "saga retention": {SagaRetention: -1},
		"white space": {Topics: admin.Mapping{"order": "a b"}}, "cluster": {Cluster: " "},
		"aggregate type": {Topics: admin.Mapping{"order/*": "orders"}},
	} {
		if _, err := f.SetPolicy(t.Context(), change, ""); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v: %v", change, err)
		}
	}
	equal(f, "audit", 0, len(must(f.Audit(t.Context(), 0))))
}

func TestRepublishFollowsThePolicyWithNoRelayAlive(t *testing.T) {
	f := setUp(t)
	_, err := f.Republish(t.Context(), publish.SenderOf(f.broker), admin.Republication{})
	equal(f, "refused before any relay has run", true, err != nil)

	f.append("a", 1)
	stop := f.relay(map[string]string{"order": "orders"})
	f.awaitDrained()
	stop()
	again := f.republish(admin.Selection{}).sent[0]
	equal(f, "topic and outbox", []string{"orders", must(f.Policy(t.Context())).Outbox}, []string{again.Topic, again.Event.Outbox})
}
