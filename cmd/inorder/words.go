package main

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strconv"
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
	switch strings.ToLower(tidy(word)) {
	case "on", "true", "yes", "1":
		target.SetBool(true)
	case "off", "false", "no", "0":
		target.SetBool(false)
	default:
		return fmt.Errorf("%q is neither on (true, yes, 1) nor off (false, no, 0)", word)
	}
	return nil
}

// counts reads whole numbers. The parser's own reader takes 010 for 8, and lets negative ones pass.
var counts = kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("number")
	if err != nil {
		return err
	}
	n, err := strconv.ParseUint(strings.ReplaceAll(tidy(fmt.Sprint(token.Value)), "_", ""), 10, target.Type().Bits()-1)
	if err != nil {
		return fmt.Errorf("%q is not a whole number, such as 100", token.Value)
	}
	if flag := ctx.Value.Flag; n == 0 && flag != nil && len(flag.Envs) > 0 {
		return errors.New("0 could mean none or no limit; give a number, or leave it out for the default")
	}
	target.SetInt(int64(n))
	return nil
})

type logLevel slog.Level

func (l *logLevel) UnmarshalText(text []byte) error {
	if text = []byte(tidy(string(text))); strings.EqualFold(string(text), "warning") {
		text = []byte("warn")
	}
	return (*slog.Level)(l).UnmarshalText(text)
}
