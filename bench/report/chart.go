package report

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth = 980
	labelsLeft = 170
	plotLeft   = 540
	plotRight  = 910
	plotTop    = 76
	lineHeight = 21
)

var colours = map[string]string{"met": "#2a7ab9", "missed": "#d9622b", "": "#9aa3ad"}

// bar is a ratio, turned so that more is better.
type bar struct {
	row, label, verdict string
	value, target       float64
}

func (rs Results) bars() []bar {
	var bars []bar
	for _, row := range rs {
		name := row.label()
		for _, o := range row.outcomes() {
			if o.Against == "" || o.ours.Median <= 0 || o.theirs.Median <= 0 {
				continue
			}
			b := bar{name, fmt.Sprintf("%s vs %s, %s", o.Side, o.Against, o.Metric), o.verdict(), o.value, o.Target}
			if o.Bound == atMost {
				b.value, b.target = 1/b.value, 1/b.target
			}
			bars, name = append(bars, b), ""
		}
	}
	return bars
}

// SVG charts each ratio beside its target, on a logarithmic axis, so that a
// loss is as long as the same gain.
func (rs Results) SVG() string {
	bars := rs.bars()
	low, high := -1.0, 1.0
	for _, b := range bars {
		low = min(low, math.Floor(math.Log2(b.value)))
		high = max(high, math.Ceil(math.Log2(max(b.value, b.target))))
	}
	x := func(ratio float64) float64 {
		return plotLeft + (math.Log2(ratio)-low)/(high-low)*(plotRight-plotLeft)
	}
	bottom := plotTop + len(bars)*lineHeight

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="11" fill="#24292f">`,
		chartWidth, bottom+16)
	draw(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	draw(`<text x="12" y="24" font-size="15" font-weight="bold">How many times better, by medians</text>`)
	draw(`<text x="12" y="44">Left of 1× is a loss. The black mark is the target: <tspan fill="%s">■ met</tspan>, `+
		`<tspan fill="%s">■ missed</tspan>, <tspan fill="%s">■ none set</tspan>.</text>`, colours["met"], colours["missed"], colours[""])

	step := math.Ceil((high - low) / 8)
	for power := math.Ceil(low/step) * step; power <= high; power += step {
		ratio := math.Exp2(power)
		draw(`<path d="M%.1f %dV%d" stroke="#e4e7eb"/>`, x(ratio), plotTop, bottom)
		draw(`<text x="%.1f" y="%d" text-anchor="middle" fill="#57606a">%s×</text>`, x(ratio), plotTop-8, number(ratio))
	}
	for i, b := range bars {
		y := plotTop + i*lineHeight
		if b.row != "" {
			draw(`<path d="M12 %dH%d" stroke="#e4e7eb"/>`, y, chartWidth-12)
			draw(`<text x="12" y="%d" font-weight="bold">%s</text>`, y+15, html.EscapeString(b.row))
		}
		draw(`<text x="%d" y="%d">%s</text>`, labelsLeft, y+15, html.EscapeString(b.label))
		draw(`<path d="M%.1f %dH%.1f" stroke="%s" stroke-width="12"/>`, x(1), y+11, x(b.value), colours[b.verdict])
		if b.verdict != "" {
			draw(`<path d="M%.1f %dv17" stroke="#000" stroke-width="2"/>`, x(b.target), y+2)
		}
		draw(`<text x="%d" y="%d" text-anchor="end">%s×</text>`, chartWidth-12, y+15, number(b.value))
	}
	draw(`<path d="M%.1f %dV%d" stroke="#57606a"/>`, x(1), plotTop, bottom)
	draw(`</svg>`)
	return svg.String()
}
