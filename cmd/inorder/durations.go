package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/inorder/inorder/relay"
)

type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := parseDuration(strings.ToLower(strings.TrimSpace(string(text))))
	*d = duration(parsed)
	return err
}

type retention time.Duration

func (r *retention) UnmarshalText(text []byte) error {
	word := strings.ToLower(strings.TrimSpace(string(text)))
	if word == "forever" {
		*r = retention(relay.Forever)
		return nil
	}
	d, err := parseDuration(word)
	*r = retention(d)
	return err
}

// parseDuration reads a positive duration, in days too.
func parseDuration(word string) (time.Duration, error) {
	d, err := time.ParseDuration(word)
	if number, ok := strings.CutSuffix(word, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		d = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a positive duration, such as 90m, 12h or 7d", word)
	}
	return d, nil
}
