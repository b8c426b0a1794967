package inordertest_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

func TestMain(m *testing.M) {
	// Each case migrates a schema. The command line is parsed later, so it can still ask for more.
	testharness.SetFlag("rapid.checks", 30)
	testharness.Main(m)
}

var check = testharness.NoError

func event(id string, version int64) outbox.Event {
	return outbox.Event{
		Aggregate: outbox.Aggregate{Type: "order", ID: id},
		Version:   version, Type: "Changed", ID: id + "-" + strconv.FormatInt(version, 10),
	}
}

// play records a script of one aggregate. A word is a letter and a version: Committed, Sent, Published, confirmed
// (K), Applied, published with another payload (X) or id (Y), or published as a Marker. E0 expects a consumer.
func play(script string) *inordertest.History {
	var h inordertest.History
	for word := range strings.FieldsSeq(script) {
		e := event("a", int64(word[1]-'0'))
		switch word[0] {
		case 'C':
			h.Committed(e)
		case 'S':
			h.Sent(e)
		case 'K':
			h.Confirmed(e)
		case 'A':
			h.Applied("billing", e)
		case 'E':
			h.Expect("billing")
		case 'O':
			h.Expect("billing", "Other")
		case 'X':
			e.Payload = []byte("rolled back")
		case 'Y':
			e.ID = "rolled back"
		case 'M':
			e.Type = outbox.Skipped
		}
		if strings.ContainsAny(word, "PXYM") {
			h.Published(e)
		}
	}
	return &h
}

func TestEachCheckPassesAndFails(t *testing.T) {
	t.Parallel()
	type report = inordertest.Report
	for _, c := range []struct {
		name, script string
		want         report
		says         string // empty if the history is sound
	}{
		{"sound, commits recorded late", "S1 P1 K1 S2 P2 K2 A1 A2 C2 C1", report{Committed: 2}, ""},
		{"duplicates are allowed", "C1 C2 P1 P2 P1", report{Committed: 2, Duplicated: 1}, ""},
		{"seeded numbering", "C7 C8 S7 P7 K7 S8 P8", report{Committed: 2}, ""},
		{"markers have no effect", "C1 C2 C4 P1 M2 M3 P4 A1 A4", report{Committed: 3}, ""},
		{"types that a consumer ignores", "O0 C1 P1", report{Committed: 1}, ""},
		{"lost", "C1 C2 P1", report{Committed: 2, Lost: 1}, `"v2"`},
		{"phantom", "C1 P1 P2", report{Committed: 1, Phantom: 1}, "v2, never committed"},
		{"another payload took the version", "C1 X1", report{Committed: 1, Phantom: 1, Lost: 1}, "v1, never"},
		{"another id took the version", "C1 Y1 P1", report{Committed: 1, Phantom: 1}, "v1, never"},
		{"reordered", "C1 C2 P2 P1 P2", report{Committed: 2, Reordered: 1, Duplicated: 1}, "first published"},
		{"overtaken", "C1 C2 S1 P1 S2 K1 P2", report{Committed: 2, Overtaken: 1}, "2 was sent before 1"},
		{"sent over a gap", "C1 C3 S1 P1 K1 S3 P3", report{Committed: 2, Overtaken: 1}, "3 was sent before 2"},
		{"idle consumer", "E0 C1 P1", report{Committed: 1, MissingEffects: 1}, `applied by "billing"`},
		{"double effect", "C1 P1 A1 A1", report{Committed: 1, DoubleEffects: 1}, `applied by "billing"`},
		{"phantom effect", "C1 P1 A1 A2", report{Committed: 1, Phantom: 1}, "v2, never"},
		{"reordered effects", "C1 C2 P1 P2 A2 A1", report{Committed: 2, ReorderedEffects: 1}, `applied by`},
	} {
		got, err := play(c.script).Check()
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.name, diff)
		}
		if (err == nil) != (c.says == "") || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got error %v, want one that says %q", c.name, err, c.says)
		}
	}
}

func TestErrorStaysShortHoweverMuchIsWrong(t *testing.T) {
	t.Parallel()
	var h inordertest.History
	for i := range 50_000 {
		h.Committed(event(strconv.Itoa(i%50), int64(i/50+1)))
	}
	if report, err := h.Check(); report.Lost != 50_000 || err == nil || len(err.Error()) > 2000 {
		t.Fatalf("got %v, %v", report, err)
	}
}

func BenchmarkHistoryOfAMillionEvents(b *testing.B) {
	for _, aggregates := range []int{1, 250_000} {
		b.Run(strconv.Itoa(aggregates)+" aggregates", func(b *testing.B) {
			for b.Loop() {
				var h inordertest.History
				for i := range 1_000_000 {
					e := event(strconv.Itoa(i%aggregates), int64(i/aggregates+1))
					h.Committed(e)
					h.Published(e)
					h.Applied("billing", e)
				}
				_, err := h.Check()
				check(b, err)
			}
		})
	}
}
