//go:build unix

package main

import (
	"context"
	"go/ast"
	"go/parser"
	"go/token"
	"html"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/ui"
)

// Each trouble is staged, and mended with the commands that are printed for it. Then the
// source is searched for advice with a command, all of which some trouble must have run.
func TestEveryCommandOfferedRunsAsPrintedAndMendsItsFinding(t *testing.T) {
	t.Parallel()
	var (
		taken  sync.Map
		passed atomic.Int64
	)
	t.Cleanup(func() {
		if int(passed.Load()) < len(troubles) { // Some failed, or were not asked for.
			return
		}
		var offers []string
		for offer := range taken.Range {
			offers = append(offers, offer.(string))
		}
		for place, words := range adviceInSource() {
			if !slices.ContainsFunc(offers, func(offer string) bool {
				return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(offer, word) })
			}) {
				t.Errorf("%s: no trouble runs the command that is offered with %q", place, words)
			}
		}
	})
	for _, name := range slices.Sorted(maps.Keys(troubles)) {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			troubles[name](&operator{fixture: f, taken: &taken, page: must(ui.New(f.db.Pool, ui.Config{Schema: f.db.Schema}))})
			passed.Add(1)
		})
	}
}

// An operator has a terminal, with the variables that the runbook asks for.
type operator struct {
	*fixture
	taken *sync.Map
	page  http.Handler
	// env is added to those variables.
	env []string
}

// An offer is a command, with the finding and the words that were printed above it.
type offer struct{ finding, words, command string }

var commandLine = regexp.MustCompile(`^    ((inorder|kafka-\w+\.sh|[A-Z]{5,}) .*)`)

// offerIn returns the first command in a text that has the given part, under a finding that says what.
func offerIn(text, what, part string) (o offer, found bool) {
	for line := range strings.SplitSeq(text, "\n") {
		switch command := commandLine.FindStringSubmatch(line); {
		case command != nil && strings.Contains(command[1], part) && strings.Contains(o.finding, what):
			o.command = command[1]
			return o, true
		case strings.HasPrefix(line, "! "), strings.HasPrefix(line, "? "):
			o = offer{finding: line}
		default:
			o.words = line
		}
	}
	return o, false
}

// sees returns what status, doctor or inspect prints, whatever its exit code.
func (o *operator) sees(look string) string {
	args := strings.Fields(look)
	if args[0] == "doctor" {
		args = append(args, o.brokers())
	}
	var out output
	run(o.Context(), o.args(args...), nil, &out, &out)
	return out.String()
}

// pageOffers reports whether the page has a command where it answers the same question. It has no doctor.
func (o *operator) pageOffers(look, command string) bool {
	address, words := "http://localhost/", strings.Fields(look)
	switch words[0] {
	case "doctor":
		return true
	case "inspect":
		address += "?id=" + url.QueryEscape(words[len(words)-1])
	}
	shown := httptest.NewRecorder()
	o.page.ServeHTTP(shown, httptest.NewRequestWithContext(o.Context(), http.MethodGet, address, nil))
	return strings.Contains(html.UnescapeString(shown.Body.String()), ">"+command+"</code>")
}

// awaitOffer waits until both the command and the page offer a command.
func (o *operator) awaitOffer(look, what, part string) (found offer) {
	o.Helper()
	var (
		text string
		ok   bool
	)
	defer func() {
		if !ok {
			o.Logf("inorder %s last printed:\n%s", look, text)
		}
	}()
	testharness.Eventually(o, look+" and the page to offer "+part, func() bool {
		text = o.sees(look)
		found, ok = offerIn(text, what, part)
		ok = ok && o.pageOffers(look, found.command)
		return ok
	})
	return found
}

func (o *operator) awaitGone(look, what string) {
	o.Helper()
	testharness.Eventually(o, look+" to stop saying "+what, func() bool {
		text := o.sees(look)
		return !strings.Contains(text, what) && !strings.HasPrefix(text, "inorder:")
	})
}

// mend runs the command that is offered for a finding, and waits for the finding to go.
func (o *operator) mend(look, what, part string) {
	o.Helper()
	o.take(0, o.awaitOffer(look, what, part))
	o.awaitGone(look, what)
}

// lookInto runs the command that status offers for a finding, and returns what it printed, which must name the culprit.
func (o *operator) lookInto(what, part, culprit string) string {
	o.Helper()
	printed := o.take(0, o.awaitOffer("status", what, part))
	o.contains(printed, culprit)
	return printed
}

// mendFrom runs a command that a list has offered, and waits for the status to stop saying what.
func (o *operator) mendFrom(list, part, what string) {
	o.Helper()
	next, found := offerIn(list, "", part)
	if !found {
		o.Fatalf("no %q is offered in:\n%s", part, list)
	}
	o.take(0, next)
	o.awaitGone("status", what)
}

// Kafka's scripts are not among the broker's jars. These print their words, for kafkaScript to carry out.
const shellFunctions = `inorder() { RUN_AS_INORDER=1 exec "$TEST_BINARY" "$@"; }
kafka-topics.sh() { echo "$@"; }
kafka-configs.sh() { echo "$@"; }
`

func (o *operator) shell(ctx context.Context, offered offer) *exec.Cmd {
	o.taken.Store(offered.finding+"\n"+offered.words+"\n"+offered.command, true)
	process := exec.CommandContext(ctx, "bash", "-c", shellFunctions+offered.command)
	process.Stdin = strings.NewReader("y\n")
	process.Env = slices.Concat(os.Environ(), []string{
		"TEST_BINARY=" + must(os.Executable()), "DATABASE_URL=" + o.db.URL, "KAFKA_BROKERS=" + strings.Join(o.kafka.Brokers(), ","),
	}, o.env)
	return process
}

// take runs a command as it was printed, answers yes, and returns its output.
func (o *operator) take(wantCode int, offered offer) string {
	o.Helper()
	process := o.shell(o.Context(), offered)
	if offered.command[0] <= 'Z' {
		o.exec(offered.command)
		return ""
	}
	printed, _ := process.CombinedOutput() // The exit code says more.
	if code := process.ProcessState.ExitCode(); code != wantCode {
		o.Fatalf("%s: exit code %d, want %d:\n%s", offered.command, code, wantCode, printed)
	}
	if strings.HasPrefix(offered.command, "kafka-") {
		o.kafkaScript(string(printed))
	}
	return string(printed)
}

// keepRunning is take for a service.
func (o *operator) keepRunning(offered offer) {
	process := o.shell(context.Background(), offered)
	equal(o.fixture, "start", nil, process.Start())
	o.Cleanup(func() {
		equal(o.fixture, "signal", nil, process.Process.Signal(syscall.SIGTERM))
		equal(o.fixture, "exit", nil, process.Wait())
	})
}

var kafkaWords = regexp.MustCompile(`^--bootstrap-server (\S+) (?:--create --topic (\S+)|--alter --topic (\S+) --add-config (\S+)=(\S+))\n$`)

func (o *operator) kafkaScript(words string) {
	o.Helper()
	parts := kafkaWords.FindStringSubmatch(words)
	if parts == nil || parts[1] != strings.Join(o.kafka.Brokers(), ",") {
		o.Fatalf("Kafka's scripts would not take %q", words)
	}
	if parts[2] != "" {
		equal(o.fixture, "create", nil, o.kafka.CreateTopic(o.Context(), parts[2], 1, nil))
		return
	}
	altered := must(o.kafkaAdmin().AlterTopicConfigs(o.Context(), []kadm.AlterConfig{{Name: parts[4], Value: &parts[5]}}, parts[3]))
	equal(o.fixture, "alter", nil, altered[0].Err)
}

// ofOtherCommands are the files whose findings only reconcile and verify print.
var ofOtherCommands = []string{"broker.go", "reconcile.go", "verified.go", "verify.go"}

// adviceInSource returns, for each place that makes advice with a command, the constant parts of its words, its command and its finding.
func adviceInSource() map[token.Position][]string {
	positions := token.NewFileSet()
	var files []*ast.File
	for _, dir := range []string{"../../admin", "../../ui", "."} {
		for _, path := range must(filepath.Glob(dir + "/*.go")) {
			if !strings.HasSuffix(path, "_test.go") && !slices.Contains(ofOtherCommands, filepath.Base(path)) {
				files = append(files, must(parser.ParseFile(positions, path, nil, 0)))
			}
		}
	}
	makers := adviceMakers(files)
	offersCommand := func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.CallExpr:
			return makers[nameOf(n.Fun)]
		case *ast.CompositeLit:
			return nameOf(n.Type) == "Advice" && slices.ContainsFunc(n.Elts, func(e ast.Expr) bool {
				field, keyed := e.(*ast.KeyValueExpr)
				return !keyed || nameOf(field.Key) == "Command"
			})
		}
		return false
	}
	places := map[token.Position][]string{}
	for _, file := range files {
		ast.PreorderStack(file, nil, func(node ast.Node, around []ast.Node) bool {
			if !offersCommand(node) {
				return true
			}
			words := constantsIn(node)
			if call, ok := around[len(around)-1].(*ast.CallExpr); ok {
				for _, arg := range call.Args {
					if _, isAdvice := arg.(*ast.CompositeLit); !isAdvice && !offersCommand(arg) {
						// The others, such as the code, are not printed.
						words = append(words, slices.DeleteFunc(constantsIn(arg), func(s string) bool { return !strings.Contains(s, " ") })...)
					}
				}
			}
			places[positions.Position(node.Pos())] = words
			return false
		})
	}
	return places
}

// adviceMakers names the functions, local ones too, that return one Advice.
func adviceMakers(files []*ast.File) map[string]bool {
	makers := map[string]bool{}
	note := func(name string, signature *ast.FuncType) {
		if results := signature.Results; results.NumFields() == 1 && nameOf(results.List[0].Type) == "Advice" {
			makers[name] = true
		}
	}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			switch n := node.(type) {
			case *ast.FuncDecl:
				note(n.Name.Name, n.Type)
			case *ast.AssignStmt:
				if function, ok := n.Rhs[0].(*ast.FuncLit); ok {
					note(nameOf(n.Lhs[0]), function.Type)
				}
			}
		}
	}
	delete(makers, "")
	return makers
}

func nameOf(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.Ident:
		return e.Name
	case *ast.SelectorExpr:
		return e.Sel.Name
	}
	return ""
}

var formatVerb = regexp.MustCompile(`%[a-z]`)

func constantsIn(node ast.Node) (parts []string) {
	for n := range ast.Preorder(node) {
		if literal, ok := n.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			parts = append(parts, formatVerb.Split(must(strconv.Unquote(literal.Value)), -1)...)
		}
	}
	return parts
}
