package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
)

// demanding returns a fixture with an event to publish, and a broker that takes only logins which hold the given text.
func demanding(t *testing.T, mechanism, text string) (_ *fixture, logins *atomic.Int64) {
	f := &fixture{T: t, db: inordertest.NewDB(t), topic: "order"}
	f.kafka, logins = testharness.FakeKafka(t, kfake.SeedTopics(1, f.topic)), new(atomic.Int64)
	f.kafka.AnswerLogins(mechanism, func(login string) bool { return strings.Contains(login, text) && logins.Add(1) > 0 })
	f.append(1, "one")
	return f, logins
}

func (f *fixture) awaitPublished(log *output, logins *atomic.Int64) {
	testharness.Eventually(f, "the event to go", func() bool { return f.status().Events == 0 })
	equal(f, "logged in", true, logins.Load() > 0)
	equal(f, "a secret was printed", false, strings.Contains(log.String(), "hunter2"))
}

func TestRelayTakesUpATokenFileThatIsReplaced(t *testing.T) {
	t.Parallel()
	f, logins := demanding(t, "OAUTHBEARER", "auth=Bearer hunter2-new\x01")
	file := filepath.Join(t.TempDir(), "token")
	equal(f, "write", nil, os.WriteFile(file, []byte("hunter2-old\n"), 0o600))
	log := f.relay("--kafka-sasl=oauthbearer", "--kafka-token-file", file, "--ack-timeout=1s")
	testharness.Eventually(t, "a failure in the log", func() bool { return strings.Contains(log.String(), "SASL_AUTHENTICATION_FAILED") })
	equal(f, "write", nil, os.WriteFile(file, []byte("hunter2-new\r\n"), 0o600))
	f.awaitPublished(log, logins)
}

func TestRelayGetsTokensWithClientCredentials(t *testing.T) {
	t.Parallel()
	f, logins := demanding(t, "OAUTHBEARER", "auth=Bearer hunter2-token\x01")
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); id != "relay" || secret != "hunter2" || r.FormValue("scope") != "kafka write" {
			http.Error(w, "who?", http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token": "hunter2-token", "token_type": "bearer", "expires_in": 3600}`)
	}))
	defer issuer.Close()
	f.awaitPublished(f.relay("--kafka-sasl=OAUTHBEARER", "--kafka-token-url", issuer.URL, "--kafka-token-scope=kafka write",
		"--kafka-user=relay", "--kafka-password=hunter2"), logins)
}

func TestRelayLogsInToAWSWithTheKeysInItsEnvironment(t *testing.T) {
	for name, value := range map[string]string{"REGION": "eu-west-1", "ACCESS_KEY_ID": "KEY", "SECRET_ACCESS_KEY": "hunter2", "SESSION_TOKEN": ""} {
		t.Setenv("AWS_"+name, value)
	}
	f, logins := demanding(t, "AWS_MSK_IAM", `"x-amz-credential":"KEY/`)
	f.awaitPublished(f.relay("--kafka-sasl=aws_msk_iam"), logins)

	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	f.contains(f.run(exitFailed, "", "relay", f.brokers(), "--kafka-sasl=AWS_MSK_IAM"), "AWS_SECRET_ACCESS_KEY")
}

func TestTokenSettingsThatCannotWorkAreRefused(t *testing.T) {
	f := setUp(t)
	for want, flags := range map[string][]string{
		"one of --kafka-token-file": {"--kafka-sasl=OAUTHBEARER"},
		"OAUTHBEARER goes with":     {"--kafka-sasl=PLAIN", "--kafka-token-file=token"},
		"no such file":              {"--kafka-sasl=OAUTHBEARER", "--kafka-token-file", filepath.Join(t.TempDir(), "none")},
		"id and secret":             {"--kafka-sasl=OAUTHBEARER", "--kafka-token-url=http://127.0.0.1:1"},
	} {
		f.contains(f.run(exitFailed, "", append([]string{"relay", f.brokers()}, flags...)...), want)
	}
}
