// Command mutation removes safeguards from the product, one at a time, and checks that a test notices each.
// It never edits the tree: the compiler is given the changed file as an overlay.
//
//	go run ./internal/mutation            # all of them, from the repository's root
//	go run ./internal/mutation cursor/    # those whose file or description has one of these texts
//
// It fails if a change no longer applies or does not compile, if its test passes with it, or fails without it.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// mutation removes one safeguard, by replacing text that its file has once.
type mutation struct {
	safeguard      string
	file, old, new string
	catcher        test
}

// test names a package's folder and one of its tests, with a flag for it if it needs one.
type test struct{ folder, name, flag string }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "mutation:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, texts []string) error {
	chosen := slices.DeleteFunc(slices.Clone(mutations), func(m mutation) bool {
		return len(texts) > 0 && !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(m.file+" "+m.safeguard, text) })
	})
	if len(chosen) == 0 {
		return fmt.Errorf("no file or description has any of %q", texts)
	}
	r, missed := runner{root: ".", sound: map[test]bool{}}, 0
	for _, m := range chosen {
		began, verdict := time.Now(), "caught"
		err := r.try(ctx, m)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			missed, verdict = missed+1, "FAILED"
		}
		fmt.Printf("%s %3.0fs  %s: %s (%s)\n", verdict, time.Since(began).Seconds(), m.file, m.safeguard, m.catcher.name)
		if err != nil {
			fmt.Println(err)
		}
	}
	if missed > 0 {
		return fmt.Errorf("%d of %d removals were not caught", missed, len(chosen))
	}
	fmt.Printf("all %d removals were caught\n", len(chosen))
	return nil
}

// runner tries mutations on the module at root.
type runner struct {
	root string
	// sound holds the tests that have passed on the code as it is.
	sound map[test]bool
}

// try returns nil if m's test passes without it, and fails with it.
func (r runner) try(ctx context.Context, m mutation) error {
	changed, err := m.apply(r.root)
	if err != nil {
		return err
	}
	if !r.sound[m.catcher] {
		if output := r.test(ctx, m.catcher); !bytes.Contains(output, []byte("--- PASS: "+m.catcher.name+" (")) {
			return fmt.Errorf("the test does not pass on the code as it is:\n%s", tail(output))
		}
		r.sound[m.catcher] = true
	}

	folder, err := os.MkdirTemp("", "inorder-mutation-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	file, overlay := filepath.Join(folder, "changed"), filepath.Join(folder, "overlay.json")
	replacement, _ := json.Marshal(map[string]map[string]string{"Replace": {m.file: file}}) // It is all text.
	if err := errors.Join(os.WriteFile(file, changed, 0o600), os.WriteFile(overlay, replacement, 0o600)); err != nil {
		return err
	}

	// Only the test's own verdict counts. An exit status would not tell it from a compiler's error or a timeout.
	switch output := r.test(ctx, m.catcher, "-overlay", overlay); {
	case bytes.Contains(output, []byte("--- FAIL: "+m.catcher.name+" (")):
		return nil
	case bytes.Contains(output, []byte("--- PASS: "+m.catcher.name+" (")):
		return errors.New("it survived: the test passes without the safeguard")
	default:
		return fmt.Errorf("it does not compile, or the test came to no verdict:\n%s", tail(output))
	}
}

// apply returns the changed text of m's file.
func (m mutation) apply(root string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(root, m.file))
	if err != nil {
		return nil, err
	}
	if n := bytes.Count(text, []byte(m.old)); n != 1 {
		return nil, fmt.Errorf("it no longer applies: %s has %q %d times", m.file, m.old, n)
	}
	return bytes.Replace(text, []byte(m.old), []byte(m.new), 1), nil
}

func (r runner) test(ctx context.Context, t test, flags ...string) []byte {
	args := []string{"test", "-v", "-failfast", "-vet=off", "-ldflags=-s -w", "-timeout=3m", "-run", "^" + t.name + "$"}
	cmd := exec.CommandContext(ctx, "go", slices.Concat(args, flags, []string{"./" + t.folder}, strings.Fields(t.flag))...)
	// A property test would otherwise shrink its failure at length, and write it into the tree.
	cmd.Dir, cmd.Env = r.root, append(os.Environ(), "RAPID_NOFAILFILE=true", "RAPID_SHRINKTIME=1ms")
	output, err := cmd.CombinedOutput()
	if err != nil {
		output = fmt.Appendln(output, err)
	}
	return output
}

func tail(output []byte) []byte { return output[max(0, len(output)-2000):] }
