//go:build unix

package main

import (
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/ui"
)

// An hour's back-off, as after many failures, leaves the next attempt to the operator.
const longBackOff = `
CREATE FUNCTION back_off() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.next_try := now() + interval '1 hour'; RETURN NEW; END $$;
CREATE TRIGGER back_off BEFORE INSERT ON inorder.parked FOR EACH ROW WHEN (NEW.cause = 'failed') EXECUTE FUNCTION back_off()`

func TestTripsIDAloneLeadsToWhyItStalledInAnotherServiceAndToTheCommandThatMendsIt(t *testing.T) {
	t.Parallel()
	servers := stage.Servers{DatabaseURL: testharness.PostgresURL(t), Brokers: strings.Join(testharness.Kafka(t).Brokers(), ",")}
	s := stage.New(t.Output())
	o := &operator{T: t, path: filepath.Dir(testharness.Build(t, "github.com/inorder/inorder/cmd/inorder"))}
	t.Cleanup(func() { o.check(s.Close()) })
	o.check(s.Open(t.Context(), servers))
	var err error
	o.demo, err = open(t.Context(), s, options{trips: 2})
	o.check(err)
	o.pages = map[string]*httptest.Server{}
	for service, pool := range o.demo.pools {
		handler, err := ui.New(pool, ui.Config{})
		o.check(err)
		o.pages[service] = httptest.NewServer(handler)
		t.Cleanup(o.pages[service].Close)
	}

	// A migration has gone wrong at the airline, and another at the hotels.
	o.sql(airline, longBackOff+`; ALTER TABLE seats RENAME TO lost`)
	o.sql(hotels, longBackOff+`; ALTER TABLE rooms RENAME TO lost`)
	trip := o.demo.visits[1]
	played := make(chan error, 1)
	go func() { played <- o.demo.play(t.Context(), trip) }()

	for _, stall := range []struct {
		service, command, table string
		parked                  int
		// mendBy is where the operator copies the commands from.
		mendBy func(service, text string) view
	}{
		{airline, "HoldSeat", "seats", len(trip.trip.Travellers), o.terminal},
		{hotels, "HoldRoom", "rooms", 1, o.page},
	} {
		cause := `relation "` + stall.table + `" does not exist`
		for _, look := range []func(service, text string) view{o.terminal, o.page} {
			atAgency := o.await(look, agency, " "+trip.id+" ", "waits for "+stall.service+" to answer "+stall.command, "inspect", 1)
			o.await(look, stall.service, strings.TrimPrefix(trip.id, "trip-"), cause, "parked retry", stall.parked)
			if there := o.run(stall.service, atAgency[0]); !strings.Contains(there, cause) {
				t.Fatalf("%s printed:\n%s", atAgency[0], there)
			}
		}
		if listed := o.run(stall.service, "inorder parked list"); !strings.Contains(listed, "inorder inspect "+trip.id) {
			t.Errorf("the parked command does not lead back to its saga:\n%s", listed)
		}
		o.sql(stall.service, `ALTER TABLE lost RENAME TO `+stall.table)
		for _, command := range o.await(stall.mendBy, stall.service, trip.id, cause, "parked retry", stall.parked) {
			o.run(stall.service, command)
		}
		o.await(stall.mendBy, stall.service, trip.id, stall.service+" took "+stall.command, "parked retry", 0)
	}
	o.check(<-played)
	o.await(o.terminal, agency, trip.id, "saga "+string(saga.Completed), "inspect", 0)
}

// An operator can reach each service's database, with the command and through the page.
type operator struct {
	*testing.T
	demo  *demo
	pages map[string]*httptest.Server
	// path is the folder of the command.
	path string
}

// A view is what the operator reads, and the commands that are offered in it.
type view struct {
	text     string
	commands []string
}

func (o *operator) check(err error) {
	o.Helper()
	if err != nil {
		o.Fatal(err)
	}
}

func (o *operator) sql(service, statements string) {
	o.Helper()
	_, err := o.demo.pools[service].Exec(o.Context(), statements)
	o.check(err)
}

func (o *operator) shell(service, command string) (string, error) {
	database, err := url.Parse(o.demo.DatabaseURL)
	o.check(err)
	database.Path = "/" + o.demo.pools[service].Config().ConnConfig.Database
	process := exec.CommandContext(o.Context(), "sh", "-c", command)
	process.Env = append(os.Environ(), "PATH="+o.path, "DATABASE_URL="+database.String())
	printed, err := process.CombinedOutput()
	return string(printed), err
}

func (o *operator) run(service, command string) string {
	o.Helper()
	printed, err := o.shell(service, command)
	if err != nil {
		o.Fatalf("%s, at the %s: %v\n%s", command, service, err, printed)
	}
	return printed
}

var (
	printedCommand = regexp.MustCompile(`(?m)^    (inorder .*)$`)
	shownCommand   = regexp.MustCompile(`<code class="command"[^>]*>([^<]*)</code>`)
)

func viewOf(text string, command *regexp.Regexp, unescape func(string) string) view {
	v := view{text: unescape(text)}
	for _, match := range command.FindAllStringSubmatch(text, -1) {
		v.commands = append(v.commands, unescape(match[1]))
	}
	return v
}

func (o *operator) terminal(service, text string) view {
	printed, _ := o.shell(service, "inorder inspect '"+text+"'") // It fails until the first command has come.
	return viewOf(printed, printedCommand, strings.Clone)
}

func (o *operator) page(service, text string) view {
	server := o.pages[service]
	request, err := http.NewRequestWithContext(o.Context(), http.MethodGet, server.URL+"?q="+url.QueryEscape(text), nil)
	o.check(err)
	response, err := server.Client().Do(request)
	o.check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	o.check(err)
	return viewOf(string(body), shownCommand, html.UnescapeString)
}

// await looks a text up until the answer says something and offers so many commands of a kind, which it returns.
func (o *operator) await(look func(service, text string) view, service, text, says, kind string, offers int) (commands []string) {
	o.Helper()
	var (
		last view
		seen bool
	)
	defer func() {
		if !seen {
			o.Logf("the last answer:\n%s", last.text)
		}
	}()
	testharness.Eventually(o, "the "+service+" to say "+says, func() bool {
		last = look(service, text)
		commands = slices.DeleteFunc(last.commands, func(command string) bool { return !strings.HasPrefix(command, "inorder "+kind) })
		seen = strings.Contains(last.text, says) && len(commands) == offers
		return seen
	})
	return commands
}
