package main

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/testharness"
)

func TestMigrateThenStatus(t *testing.T) {
	f := setUp(t)
	f.exec(`DROP SCHEMA ` + f.db.Schema + ` CASCADE`)
	f.contains(f.run(exitFailed, "", "status"), "inorder migrate up")
	f.contains(f.run(exitAmiss, "", "doctor"), "migrate up")
	f.contains(f.run(0, "", "migrate", "sql"), `CREATE TABLE "`+f.db.Schema+`".events`)
	f.run(0, "", "migrate", "up")
	f.append(1, "one")
	f.contains(f.run(0, "", "status", "--json"), `"backlog": 1,`, `"held": 0,`, `"dead_letters": 0,`, `"healthy": false`)
	f.contains(f.run(0, "", "version"), "inorder ")
}

func TestMistakesAreNamed(t *testing.T) {
	f := setUp(t)
	f.contains(f.run(exitUsage, "", "holds", "list", "--cause=dead"), "--cause")
	f.contains(f.run(exitUsage, "", "relay", "--retention=0d"), "positive duration")
	f.contains(f.run(exitFailed, "", "relay", f.brokers(), "--topic=order"), "TYPE=TOPIC")
	f.contains(f.run(exitFailed, "", "relay", f.brokers(), "--kafka-user=me"), "--kafka-sasl")
	equal(f, "the error beside a password that starts with a hyphen", "inorder: set KAFKA_BROKERS or --kafka-brokers\n",
		f.run(exitFailed, "", "relay", "--kafka-brokers= ", "--kafka-password", "-hunter2"))
	f.contains(f.run(exitFailed, "", "holds", "skip", "--yes"), "name an aggregate")
	f.contains(f.run(exitFailed, "", "inspect", "order", "none"), "nothing is known")
	f.contains(f.run(exitFailed, "", "sagas", "cancel", "none"), "no such saga")
}

func TestSeedAsksFirst(t *testing.T) {
	f := setUp(t)
	const query = `--query=VALUES ('order', '42', 7)`
	f.contains(f.run(exitFailed, "n\n", "seed", query), "would move 1 of 1")
	f.contains(f.run(0, "YES\r\n", "seed", query), "moved 1 of 1")
	f.contains(f.run(0, "", "inspect", "order", "42"), "through version 7")
}

func TestUsersTextCannotSteerTheTerminal(t *testing.T) {
	f := setUp(t)
	const id = "-a\x1b[2J\u009b\u202e\t\r\n'$(b)"
	f.exec(`SELECT append($1::text, $2::text, $2::text, '', 2)`, f.topic, id)
	f.relay()
	listed, asJSON := f.awaitProblem("gap"), f.run(0, "", "holds", "list", "--json")
	inspected := f.run(0, "", "inspect", "--", f.topic, id) + f.run(0, "", "inspect", "$(b")
	table, _, _ := strings.Cut(listed, "\n\n")
	if all := listed + asJSON + inspected; strings.ContainsAny(all, "\x1b\u009b\u202e\t\r") || strings.Count(table, "\n") != 1 {
		t.Errorf("printed %q", all)
	}
	words := regexp.MustCompile("holds skip -- (.*)").FindStringSubmatch(inspected)[1]
	pasted := must(exec.CommandContext(t.Context(), "bash", "-c", `printf '%s|' `+words).Output())
	equal(f, "the advice, as a shell reads it", f.topic+"|"+id+"|", string(pasted))
	var holds []admin.Hold
	equal(f, "decode", nil, json.Unmarshal([]byte(asJSON), &holds))
	equal(f, "id in JSON", id, holds[0].AggregateID)
}

func TestRelayMapsTopicsAndServesProbes(t *testing.T) {
	f := setUp(t)
	f.exec(`SELECT append('order', '42', 'Changed', 'one')`)
	log := f.relay("--listen=127.0.0.1:0", "--topic=invoice=invoices, order = "+f.topic, "--retention=Forever")
	f.awaitHealth()
	equal(f, "topic", []string{"1:one"}, f.published())

	address := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(log.String())[1]
	get := func(path string) int {
		response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)))
		equal(f, "GET "+path, nil, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	testharness.Eventually(t, "readiness", func() bool { return get("/readyz") == http.StatusOK })
	f.exec(`DROP FUNCTION require_epoch`)
	testharness.Eventually(t, "no readiness", func() bool { return get("/readyz") == http.StatusServiceUnavailable })
	equal(f, "liveness", http.StatusOK, get("/healthz"))
}

func TestEmptyLastCellKeepsColumnsAligned(t *testing.T) {
	var out strings.Builder
	p := newPage(&out)
	p.row("DETAIL", "NOTE")
	p.row("none", "")
	p.row("versions 1 to 2", "why")
	if err := p.out.Flush(); err != nil || !strings.HasPrefix(out.String(), "DETAIL           NOTE\n") {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestInspectTakesAPartOfAnIDOrListsWhatFits(t *testing.T) {
	f := setUp(t)
	f.exec(`SELECT append('order', id, 'Placed', '') FROM unnest('{order-1042,order-1043}'::text[]) id`)
	f.contains(f.run(0, "", "inspect", ` "1042" `), "no relay is alive", "Placed appended as version 1 of order/order-1042: waits for a relay")
	f.contains(f.run(0, "", "inspect", "104"), "inspect order-1042", "inspect order-1043")
	f.contains(f.run(0, "", "inspect", "104", "--json"), `"id": "order-1043"`, `"timeline": null`)
	f.contains(f.run(0, "", "inspect", "order", " order-1042\r", "--json"), `"aggregate_id": "order-1042"`, `"next_version": 1`)
	f.contains(f.run(exitFailed, "", "inspect", "order", "1042"), "nothing is known", "inspect 1042` looks further")
	f.contains(f.run(exitFailed, "", "inspect", "1044"), `matches "1044"`)
	f.contains(f.run(exitFailed, "", "inspect", " "), "give an id")
}
