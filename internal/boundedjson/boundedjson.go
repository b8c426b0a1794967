// Package boundedjson refuses a value that is far too large before encoding it,
// which would take seconds and several times its size.
package boundedjson

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/inorder/inorder/internal/jsonfit"
)

// Marshal is json.Marshal, unless the value's text and bytes alone exceed limit, or
// [jsonfit.Check] refuses a type in it. Its result may still be longer than limit.
func Marshal(value any, limit int) ([]byte, error) {
	b := budget{left: limit}
	if !b.coversDynamic(reflect.ValueOf(value), 0) {
		return nil, cmp.Or(b.unfit, fmt.Errorf("it is over %d bytes of JSON", limit))
	}
	return json.Marshal(value)
}

type budget struct {
	left  int
	unfit error
}

// maxDepth leaves cycles to the encoder, which names them.
const maxDepth = 32

var (
	rawMessage    = reflect.TypeFor[json.RawMessage]()
	jsonMarshaler = reflect.TypeFor[json.Marshaler]()
	textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()
)

// coversDynamic is covers for what an interface holds, whose type nothing has checked yet.
func (b *budget) coversDynamic(v reflect.Value, depth int) bool {
	if v.IsValid() {
		if b.unfit = cmp.Or(b.unfit, jsonfit.Check(v.Type())); b.unfit != nil {
			b.left = -1
		}
	}
	return b.left >= 0 && b.covers(v, depth)
}

// covers spends the least that v can take, and reports whether that was left.
func (b *budget) covers(v reflect.Value, depth int) bool {
	if !v.IsValid() || depth > maxDepth {
		return true
	}
	if v.Kind() == reflect.Interface {
		return b.coversDynamic(v.Elem(), depth+1)
	}
	if v.Kind() == reflect.Pointer {
		return b.covers(v.Elem(), depth+1)
	}
	if methods := reflect.PointerTo(v.Type()); v.Type() != rawMessage && (methods.Implements(jsonMarshaler) || methods.Implements(textMarshaler)) {
		return true // Only its own method knows.
	}
	switch v.Kind() {
	case reflect.String:
		b.left -= v.Len()
	case reflect.Slice, reflect.Array:
		b.left -= v.Len()
		// The kinds up to Complex128 are numbers and booleans, which hold nothing more.
		for i := 0; v.Type().Elem().Kind() > reflect.Complex128 && i < v.Len() && b.left >= 0; i++ {
			b.covers(v.Index(i), depth+1)
		}
	case reflect.Map:
		b.left -= v.Len()
		for entry := v.MapRange(); b.left >= 0 && entry.Next(); {
			b.covers(entry.Key(), depth+1)
			b.covers(entry.Value(), depth+1)
		}
	case reflect.Struct:
		for i := 0; i < v.NumField() && b.left >= 0; i++ {
			if field := v.Type().Field(i); (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-" {
				b.covers(v.Field(i), depth+1)
			}
		}
	default:
	}
	return b.left >= 0
}
