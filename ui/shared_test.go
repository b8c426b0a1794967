package ui

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inorder/inorder/admin"
)

func TestManyPagesShareOneReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int64
		s := shared[string, int64]{read: func(context.Context, string) (int64, error) {
			time.Sleep(10 * time.Millisecond)
			return reads.Add(1), nil
		}}
		var pages sync.WaitGroup
		for i := range 200 {
			pages.Go(func() {
				time.Sleep(time.Duration(i) * 10 * time.Millisecond)
				for range 30 {
					if r := s.get(t.Context(), ""); !r.Current() {
						t.Errorf("%+v is not current", r)
					}
					time.Sleep(2 * time.Second)
				}
			})
		}
		pages.Wait()
		time.Sleep(time.Hour)
		if got := reads.Load(); got < 30 || got > 42 {
			t.Errorf("200 pages made %d readings in a minute and the idle hour after, want about 40", got)
		}
	})
}

func TestReadingsKeptAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shared[int, int]{read: func(_ context.Context, key int) (int, error) { return key, nil }}
		for key := range maxKeys {
			must(t, s.get(t.Context(), key).Err)
		}
		if err := s.get(t.Context(), -1).Err; !errors.Is(err, errBusy) {
			t.Errorf("one key too many: %v, want %v", err, errBusy)
		}
		time.Sleep(2 * readingPause)
		must(t, s.get(t.Context(), -1).Err)
	})
}

func TestAnOldHealthyReadingIsNoVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delay time.Duration
		s := shared[string, summary]{read: func(context.Context, string) (summary, error) {
			time.Sleep(delay)
			return summary{Status: admin.Status{Healthy: true}}, nil
		}}
		expect := func(want string) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			v := view{Summary: s.get(ctx, "")}
			if got := v.judge().Headline; got != want {
				t.Errorf("the verdict is %q, want %q", got, want)
			}
		}
		expect("Healthy")
		time.Sleep(time.Hour)
		delay = time.Second
		expect("Waiting for the database")
		expect("Healthy")
	})
}
