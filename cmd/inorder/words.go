package main

import (
	"fmt"
	"log/slog"
	"reflect"
	"strings"

	"github.com/alecthomas/kong"
)

// switches reads the flags that are on or off. The parser's own reader lacks those two words.
type switches struct{}

func (switches) IsBool() bool { return true }

func (switches) Decode(ctx *kong.DecodeContext, target reflect.Value) error {
	word := "on"
	if ctx.Scan.Peek().Type == kong.FlagValueToken {
		word = fmt.Sprint(ctx.Scan.Pop().Value)
	}
	switch strings.ToLower(word) {
	case "on", "true", "yes", "1":
		target.SetBool(true)
	case "off", "false", "no", "0":
		target.SetBool(false)
	default:
		return fmt.Errorf("%q is neither on (true, yes, 1) nor off (false, no, 0)", word)
	}
	return nil
}

type logLevel slog.Level

func (l *logLevel) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "warning") {
		text = []byte("warn")
	}
	return (*slog.Level)(l).UnmarshalText(text)
}
