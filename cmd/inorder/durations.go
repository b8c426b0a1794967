package main

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/inorder/inorder/relay"
)

type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := parseDuration(string(text))
	*d = duration(parsed)
	return err
}

type retention time.Duration

func (r *retention) UnmarshalText(text []byte) error {
	if strings.EqualFold(tidy(string(text)), "forever") {
		*r = retention(relay.Forever)
		return nil
	}
	// Few keep events for minutes, so here even a small m may well mean months.
	if monthsOrMinutes.MatchString(strings.ToUpper(tidy(string(text)))) {
		return ambiguous(tidy(string(text)))
	}
	d, err := parseDuration(string(text))
	if err == nil && d < time.Minute {
		return fmt.Errorf("%q is under a minute; give a duration such as 7d, or forever", text)
	}
	*r = retention(d)
	return err
}

var (
	durationPart = regexp.MustCompile(`([\d.]+) *([a-zµ]+) *`)
	// Other tools read M as months, and a retention that is taken for minutes deletes events.
	monthsOrMinutes = regexp.MustCompile(`^([\d.]+) *M$`)
	monthsAndDays   = regexp.MustCompile(`(?i)[\d.] *m *[\d.]+ *[dw]`)

	durationUnits = map[time.Duration]string{
		time.Nanosecond: "ns", time.Microsecond: "us µs", time.Millisecond: "ms",
		time.Second: "s sec secs second seconds", time.Minute: "m min mins minute minutes", time.Hour: "h hr hrs hour hours",
		24 * time.Hour: "d day days", 7 * 24 * time.Hour: "w week weeks",
	}
)

func ambiguous(text string) error {
	return fmt.Errorf("%q could be months or minutes; write %smin for minutes, or a number of days such as 180d", text, strings.TrimRight(text, " mM"))
}

// parseDuration reads a positive duration, such as 1h30m, 7d or "2 weeks".
func parseDuration(text string) (time.Duration, error) {
	text = tidy(text)
	if monthsOrMinutes.MatchString(text) {
		return 0, ambiguous(text)
	}
	if monthsAndDays.MatchString(text) {
		return 0, fmt.Errorf("%q reads as months and days, but m is minutes; give a number of days such as 45d", text)
	}
	var total float64
	unread := durationPart.ReplaceAllStringFunc(strings.ToLower(text), func(part string) string {
		match := durationPart.FindStringSubmatch(part)
		number, err := strconv.ParseFloat(match[1], 64)
		for unit, names := range durationUnits {
			if err == nil && strings.Contains(" "+names+" ", " "+match[2]+" ") {
				total += number * float64(unit)
				return ""
			}
		}
		return part
	})
	if unread != "" || total < 1 || total >= math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a positive duration, such as 90m, 12h or 7d", text)
	}
	return time.Duration(math.Round(total)), nil
}
