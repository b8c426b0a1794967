package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// tidy removes the spaces and quotes that deployment files leave around a value.
func tidy(value string) string {
	value = strings.TrimSpace(value)
	if n := len(value); n >= 2 && value[0] == value[n-1] && strings.ContainsAny(value[:1], `"'`) {
		return strings.TrimSpace(value[1 : n-1])
	}
	return value
}

// tidyEnvironment tidies our variables, and unsets the empty ones. A password
// or another secret may end in anything but a newline.
func tidyEnvironment() {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if !strings.HasPrefix(name, "INORDER_") && !strings.HasPrefix(name, "KAFKA_") {
			continue
		}
		if !strings.HasSuffix(name, "_PASSWORD") && !strings.HasSuffix(name, "_SECRET") {
			value = tidy(value)
		}
		// Neither call fails for a name that is already there.
		if value = strings.TrimRight(value, "\r\n"); value == "" {
			_ = os.Unsetenv(name)
		} else {
			_ = os.Setenv(name, value)
		}
	}
}

// refuseMisspelledVariables keeps a default from standing in for a setting that
// was meant. It lets other names be, since Kubernetes adds its own to the prefix.
func refuseMisspelledVariables(app *kong.Application, environment []string) error {
	var known []string
	_ = kong.Visit(app, func(node kong.Visitable, next kong.Next) error { // The visitor returns no error.
		if flag, ok := node.(*kong.Flag); ok {
			known = append(known, flag.Envs...)
		}
		return next(nil)
	})
	for _, variable := range environment {
		name, _, _ := strings.Cut(variable, "=")
		upper := strings.ToUpper(name)
		if !strings.HasPrefix(upper, "INORDER_") || slices.Contains(known, name) {
			continue
		}
		if i := slices.IndexFunc(known, func(k string) bool { return oneSlipApart(upper, k) }); i >= 0 {
			return fmt.Errorf("there is no variable %q; did you mean %s?", name, known[i])
		}
	}
	return nil
}

// oneSlipApart reports whether a and b differ in at most two neighbouring letters.
func oneSlipApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 2 && len(b) <= 2
}
