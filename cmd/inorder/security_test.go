package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
)

// mutualTLS returns a broker's settings and the files that a client needs. One certificate plays every part.
func mutualTLS(f *fixture) (config *tls.Config, certFile, keyFile string) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	write := func(kind string, der []byte) string {
		name := filepath.Join(f.TempDir(), "file.pem")
		equal(f, "write", nil, os.WriteFile(name, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return name
	}
	certFile = write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)))
	keyFile = write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
	pair, trusted := must(tls.LoadX509KeyPair(certFile, keyFile)), x509.NewCertPool()
	trusted.AddCert(pair.Leaf)
	return &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert}, certFile, keyFile
}

func TestBrokerThatDemandsTLSAndSASL(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			f := &fixture{T: t, db: inordertest.NewDB(t), topic: "order"}
			config, cert, key := mutualTLS(f)
			f.kafka = testharness.FakeKafka(t, kfake.TLS(config), kfake.EnableSASL(),
				kfake.Superuser(mechanism, "relay", "hunter2-right"), kfake.SeedTopics(1, f.topic))
			trust := []string{"--kafka-tls-ca", cert}
			identity := []string{"--kafka-tls-cert", cert, "--kafka-tls-key", key}
			login := func(password string) []string {
				return []string{"--kafka-sasl", strings.ToLower(mechanism), "--kafka-user=relay", "--kafka-password", password}
			}
			f.append(1, "one")

			var printed string
			for _, flags := range [][]string{
				slices.Concat(trust, identity, login("hunter2-wrong")),
				slices.Concat(trust, login("hunter2-right")),
				slices.Concat(identity, login("hunter2-right")),
			} {
				out := f.run(exitAmiss, "", slices.Concat([]string{"doctor", f.brokers()}, flags)...)
				f.contains(out, "cannot ask the broker")
				printed += out
			}

			right := slices.Concat(trust, identity, login("hunter2-right\r\n"))
			refused := f.relay(slices.Concat(trust, identity, login("hunter2-wrong"), []string{"--log-level=DEBUG", "--ack-timeout=1s"})...)
			testharness.Eventually(t, "a failure in the log", func() bool { return strings.Contains(refused.String(), "could not publish") })
			accepted := f.relay(append(right, "--log-level=debug")...)
			testharness.Eventually(t, "the event to go", func() bool { return f.status().Events == 0 })
			printed += f.run(0, "", slices.Concat([]string{"reconcile", "--kafka", f.brokers()}, right)...)

			if printed += refused.String() + accepted.String() + f.run(0, "", "holds", "list"); strings.Contains(printed, "hunter2") {
				t.Errorf("a password was printed:\n%s", printed)
			}
		})
	}
}

func TestDatabasePasswordIsNeverPrinted(t *testing.T) {
	f := setUp(t)
	for _, url := range []string{
		"postgres://app:hunter2@127.0.0.1:port/db",
		"postgres://app:%zzhunter2@127.0.0.1:port/db",
		"host=127.0.0.1 port=none password = 'hunter2",
	} {
		if out := f.run(exitFailed, "", "status", "--database-url", url); strings.Contains(out, "hunter2") || !strings.Contains(out, "DATABASE_URL") {
			t.Errorf("%s: %s", url, out)
		}
	}
}
