package kafka_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
)

func roundTrip(t *testing.T, config kafka.Config) {
	t.Helper()
	sent := records("orders", 3, 100)
	confirm(t, newPublisher(t, config), sent)
	receiveAll(t, listen(t, newSubscriber(t, config, "group"), "orders"), sent)
}

func TestLoginWithAPassword(t *testing.T) {
	t.Parallel()
	for mechanism, typed := range map[string]string{"PLAIN": "plain", "SCRAM-SHA-256": " scram_sha_256\r\n", "SCRAM-SHA-512": "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			cluster := testharness.FakeKafka(t, kfake.EnableSASL(), kfake.Superuser(mechanism, "me", "pw"), kfake.SeedTopics(1, "orders"))
			config := configFor(cluster.Brokers())
			config.SASL = kafka.SASL{Mechanism: typed, User: "me", Password: "pw"}
			roundTrip(t, config)
			config.SASL.Password = "wrong"
			wantOutage(t, send(t, newPublisher(t, config), records("orders", 1, 1)))
		})
	}
}

func TestEachLoginGetsAFreshToken(t *testing.T) {
	t.Parallel()
	var issued, seen atomic.Int64
	cluster := testharness.FakeKafka(t, kfake.SeedTopics(1, "orders"))
	cluster.AnswerLogins("OAUTHBEARER", func(login string) bool { return strings.Contains(login, "\x01auth=Bearer token-") && seen.Add(1) > 0 })
	config := configFor(cluster.Brokers())
	config.SASL = kafka.SASL{Mechanism: "OAuthBearer", Refresh: func(context.Context) (kafka.SASL, error) {
		return kafka.SASL{Token: fmt.Sprint("token-", issued.Add(1))}, nil
	}}
	roundTrip(t, config)
	if logins := seen.Load(); logins < 2 || issued.Load() < logins {
		t.Errorf("%d tokens for %d logins", issued.Load(), logins)
	}

	config.SASL = kafka.SASL{Mechanism: "OAUTHBEARER", Token: "expired"}
	wantOutage(t, send(t, newPublisher(t, config), records("orders", 1, 1)))
	config.SASL.Refresh = func(context.Context) (kafka.SASL, error) { return kafka.SASL{}, errors.New("the issuer is down") }
	wantErrorNaming(t, send(t, newPublisher(t, config), records("orders", 1, 1))[0], "the issuer is down")
}

func TestLoginToAWSIsSignedWithTheGivenKeys(t *testing.T) {
	t.Setenv("AWS_REGION", "eu-west-1") // A real broker's name tells it.
	cluster := testharness.FakeKafka(t, kfake.SeedTopics(1, "orders"))
	cluster.AnswerLogins("AWS_MSK_IAM", func(login string) bool {
		var fields map[string]string
		return json.Unmarshal([]byte(login), &fields) == nil && !strings.Contains(login, "secret") && fields["x-amz-signature"] != "" &&
			strings.HasPrefix(fields["x-amz-credential"], "KEY/") && fields["x-amz-security-token"] == "session"
	})
	config := configFor(cluster.Brokers())
	config.SASL = kafka.SASL{Mechanism: "AWS_MSK_IAM", User: "KEY", Password: "secret", Token: "session"}
	roundTrip(t, config)
	config.SASL.User = "OTHER"
	wantOutage(t, send(t, newPublisher(t, config), records("orders", 1, 1)))
}

func TestIncompleteLoginsAreRefused(t *testing.T) {
	t.Parallel()
	for want, login := range map[string]kafka.SASL{
		"must be PLAIN": {Mechanism: "GSSAPI", User: "me", Password: "pw"},
		"mechanism":     {User: "me", Password: "pw"},
		"a password":    {Mechanism: "PLAIN", User: "me"},
		"a token":       {Mechanism: "OAUTHBEARER", User: "me", Password: "pw"},
	} {
		_, err := kafka.NewPublisher(kafka.Config{Brokers: []string{"127.0.0.1:1"}, SASL: login})
		wantErrorNaming(t, err, want)
	}
}
