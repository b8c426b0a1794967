package ui

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/shell"
)

var formats = template.FuncMap{
	"text":         text,
	"about":        about,
	"count":        func(n any) string { return grouped(fmt.Sprintf("%d", n)) },
	"seconds":      seconds,
	"since":        since,
	"clock":        func(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" },
	"commandKey":   commandKey,
	"failing":      failing,
	"reasonTone":   reasonTone,
	"reason":       spaced[cursor.Reason],
	"causeTone":    causeTone,
	"active":       active,
	"pasteable":    shell.Pasteable,
	"plural":       plural[int64],
	"timeOfDay":    func(t time.Time) string { return t.UTC().Format(time.TimeOnly) },
	"timelineLink": timelineLink,
	"before":       func(version int64) int64 { return version - 1 },
}

var milliseconds = regexp.MustCompile(`\.ms=\d+`)

// commandKey is what the script knows a command by, from one update to the next. It leaves out
// a setting such as retention.ms, whose value grows with each reading.
func commandKey(command string) string { return milliseconds.ReplaceAllString(command, "") }

// about marks an estimate.
func about(estimated bool) string {
	if estimated {
		return "≈ "
	}
	return ""
}

// number keeps a decimal only where it matters.
func number(n float64) string {
	if n < 10 {
		return strings.TrimSuffix(fmt.Sprintf("%.1f", n), ".0")
	}
	return grouped(fmt.Sprintf("%.0f", n))
}

func grouped(digits string) string {
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func seconds(s float64) string {
	switch {
	case s < 1:
		return fmt.Sprintf("%.0f ms", s*1000)
	case s < 120:
		return number(s) + " s"
	case s < 2*60*60:
		return number(s/60) + " min"
	case s < 48*60*60:
		return number(s/60/60) + " h"
	default:
		return number(s/24/60/60) + " days"
	}
}

func since(t time.Time) string { return seconds(max(time.Since(t).Round(time.Second).Seconds(), 1)) }

func plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(fmt.Sprint(n)) + " " + noun
}

// maxText is the most bytes shown of one text.
const maxText = 16 << 10

// text spells out what would be invisible or would reorder its neighbours, and
// cuts what is too long to read. Escaping is the templates' job.
func text(s string) string {
	var b strings.Builder
	for len(s) > 0 && b.Len() < maxText {
		r, size := utf8.DecodeRuneInString(s)
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) && r != utf8.RuneError {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	if len(s) > 0 {
		fmt.Fprintf(&b, "… and %s more bytes", number(float64(len(s))))
	}
	return b.String()
}

// payload is text for users' data, which is indented if it is JSON.
func payload(data []byte) string {
	var indented bytes.Buffer
	if len(data) <= maxText && json.Indent(&indented, data, "", "  ") == nil {
		data = indented.Bytes()
	}
	return text(string(data))
}
