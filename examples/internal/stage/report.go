package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/ui"
)

// A Finding is one line of an audit.
type Finding struct {
	Subject string
	OK      bool
	Detail  string
}

// Found returns a finding, with its detail formatted.
func Found(subject string, ok bool, format string, args ...any) Finding {
	return Finding{subject, ok, fmt.Sprintf(format, args...)}
}

// ErrAuditFailed means that a finding was not OK.
var ErrAuditFailed = errors.New("the audit failed")

// ShowAudit prints the findings, and returns nil only if all are OK.
func (s *Stage) ShowAudit(title string, findings []Finding) (err error) {
	s.Printf("\n%s\n", title)
	for _, f := range findings {
		mark := "ok"
		if !f.OK {
			mark, err = "FAIL", ErrAuditFailed
		}
		s.Printf("  %4s  %-9s %s\n", mark, f.Subject, f.Detail)
	}
	if err == nil {
		s.Printf("\nThe audit passed.\n")
	}
	return err
}

// ShowTimeline prints a saga's history.
func (s *Stage) ShowTimeline(ctx context.Context, sagas *saga.Client, info saga.Info) error {
	history, err := sagas.History(ctx, info.ID)
	if err != nil {
		return err
	}
	s.Printf("\nTimeline of %s (%s)\n", info.ID, info.Status)
	for _, entry := range history {
		if entry.Event != saga.StepStarted { // Each is followed by how the step ended.
			s.Printf("%6.2fs  %s\n", entry.At.Sub(info.StartedAt).Seconds(), entry)
		}
	}
	return nil
}

// ShowCounts prints counts, the largest first.
func (s *Stage) ShowCounts(title string, counts map[string]int) {
	s.Printf("\n%s\n", title)
	commonestFirst := func(a, b string) int { return cmp.Or(counts[b]-counts[a], strings.Compare(a, b)) }
	for _, what := range slices.SortedFunc(maps.Keys(counts), commonestFirst) {
		s.Printf("%6d  %s\n", counts[what], what)
	}
}

// ServePage serves the operator's page for a schema, on loopback, until the stage is closed.
func (s *Stage) ServePage(ctx context.Context, pool *pgxpool.Pool, schema string) (url string, err error) {
	page, err := ui.New(pool, ui.Config{Schema: schema, ShowPayloads: true})
	if err != nil {
		return "", err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: page, ReadHeaderTimeout: 10 * time.Second}
	s.CloseLater(server)
	go server.Serve(listener) //nolint:errcheck // It ends when it is closed.
	return "http://" + listener.Addr().String() + "/", nil
}
