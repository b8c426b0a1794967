package store

import "github.com/jackc/pgx/v5/pgtype"

// Interval is the versions from From through Through.
type Interval struct{ From, Through int64 }

// Versions is a set of versions, as ascending intervals that do not overlap.
type Versions []Interval

// Between returns the versions from from through through, if there are any.
func Between(from, through int64) Versions {
	if from > through {
		return nil
	}
	return Versions{{from, through}}
}

// Take removes the versions that other has too, and returns them.
func (v *Versions) Take(other Versions) (taken Versions) {
	var left Versions
	for _, in := range *v {
		for len(other) > 0 && other[0].From <= in.Through {
			o := other[0]
			if o.Through >= in.From {
				left = append(left, Between(in.From, o.From-1)...)
				taken = append(taken, Interval{max(in.From, o.From), min(in.Through, o.Through)})
				in.From = o.Through + 1
			}
			if o.Through > in.Through { // It may reach into the next one too.
				break
			}
			other = other[1:]
		}
		left = append(left, Between(in.From, in.Through)...)
	}
	*v = left
	return taken
}

// versionsSQL gathers the rows' versions into a multirange.
const versionsSQL = `range_agg(int8range(version, version, '[]'))`

type multirange = pgtype.Multirange[pgtype.Range[int64]]

func versionsOf(ranges multirange) Versions {
	return column(ranges, func(r *pgtype.Range[int64]) Interval { return Interval{r.Lower, r.Upper - 1} })
}
