package store_test

import (
	"slices"
	"testing"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness/fuzztest"
)

func FuzzSnapshotsAndWhatLiesBetweenThem(f *testing.F) {
	f.Add("10:20:10,14,15", "14:25:14,22")
	f.Add("5:5:", "5:9:5,6,7,8")
	f.Add("3:9:7,3", "3:9:3,3")
	f.Add("3:9:7,3", "9:9:")
	f.Add("3:9:12", "3,9")
	f.Add("-2:-1:", "1:9223372036854775807:1")
	f.Fuzz(func(t *testing.T, first, second string) {
		var earlier, later store.Snapshot
		for _, s := range []struct {
			text string
			into *store.Snapshot
		}{{first, &earlier}, {second, &later}} {
			var err error
			if fuzztest.Bounded(t, len(s.text), func() { err = s.into.Scan(s.text) }); err != nil {
				return
			}
			var again store.Snapshot
			if err := again.Scan(s.into.String()); err != nil || again.Xmax != s.into.Xmax || !slices.Equal(again.Open, s.into.Open) {
				t.Fatalf("%q came back as %v, %v", s.text, again, err)
			}
		}

		sees := func(s store.Snapshot, xid int64) bool { return xid < s.Xmax && !slices.Contains(s.Open, xid) }
		spans := earlier.SpansTo(later, 0)
		for i, span := range spans {
			if span.After.Xid >= span.Until || i > 0 && span.After.Xid < spans[i-1].Until {
				t.Fatalf("spans are out of order: %v", spans)
			}
		}
		for _, xid := range slices.Concat(earlier.Open, later.Open, []int64{earlier.Xmax - 1, earlier.Xmax, later.Xmax - 1}) {
			covered := slices.ContainsFunc(spans, func(s store.Span) bool { return s.After.Xid <= xid && xid < s.Until })
			if sees(earlier, xid) && covered || !sees(earlier, xid) && sees(later, xid) && !covered {
				t.Fatalf("from %v to %v, spans %v are wrong about %d", earlier, later, spans, xid)
			}
			if recent := xid >= 0 && max(later.Xmax-xid, xid-later.Xmax) < 1<<31; recent && later.Sees(uint32(xid)) != sees(later, xid) {
				t.Fatalf("%v is wrong about %d", later, xid)
			}
		}
	})
}
