package kafkatopics_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/admin/kafkatopics"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
)

func TestMain(m *testing.M) { testharness.Main(m) }

func TestDoctorMarksOnlyTheSettingsThatItMayNotRead(t *testing.T) {
	db, cluster := inordertest.NewDB(t), testharness.FakeKafka(t, kfake.SeedTopics(1, "order", "secret"), kfake.AllowAutoTopicCreation())
	cluster.Fake.Fault(
		kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Count: -1, Err: kerr.TopicAuthorizationFailed},
		kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: "secret", Count: -1, Err: kerr.TopicAuthorizationFailed},
	)
	if _, err := db.Pool.Exec(t.Context(), `SELECT append(type, '1', 'Placed', '') FROM unnest('{order,absent,secret}'::text[]) type`); err != nil {
		t.Fatal(err)
	}
	a, err := admin.New(db.Pool, admin.Config{Schema: db.Schema})
	if err != nil {
		t.Fatal(err)
	}
	findings, err := a.Doctor(t.Context(), admin.Checkup{Broker: kafkatopics.New(kafka.Config{Brokers: cluster.Brokers()})})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, finding := range findings {
		if what, _, _ := strings.Cut(finding.What, ":"); strings.Contains(what, "topic ") || finding.Code == "broker" {
			got = append(got, finding.Code+": "+what)
		}
	}
	slices.Sort(got)
	if diff := cmp.Diff([]string{
		"topic_missing: topic absent is missing or forbidden",
		"topic_missing: topic secret is missing or forbidden",
		"unchecked: could not check the settings of topic order",
	}, got); diff != "" {
		t.Error(diff)
	}
}
