// Package boundedjson refuses a value that is far too large before encoding it,
// which would take seconds and several times its size.
package boundedjson

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
)

// Marshal is json.Marshal, unless the value's text and bytes alone exceed limit.
// Its result may still be longer than that.
func Marshal(value any, limit int) ([]byte, error) {
	left := budget(limit)
	if !left.covers(reflect.ValueOf(value), 0) {
		return nil, fmt.Errorf("it is over %d bytes of JSON", limit)
	}
	return json.Marshal(value)
}

type budget int

// maxDepth leaves cycles to the encoder, which names them.
const maxDepth = 32

var (
	rawMessage    = reflect.TypeFor[json.RawMessage]()
	jsonMarshaler = reflect.TypeFor[json.Marshaler]()
	textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()
)

// covers spends the least that v can take, and reports whether that was left.
func (b *budget) covers(v reflect.Value, depth int) bool {
	if !v.IsValid() || depth > maxDepth {
		return true
	}
	if v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		return b.covers(v.Elem(), depth+1)
	}
	if methods := reflect.PointerTo(v.Type()); v.Type() != rawMessage && (methods.Implements(jsonMarshaler) || methods.Implements(textMarshaler)) {
		return true // Only its own method knows.
	}
	switch v.Kind() {
	case reflect.String:
		*b -= budget(v.Len())
	case reflect.Slice, reflect.Array:
		*b -= budget(v.Len())
		// The kinds up to Complex128 are numbers and booleans, which hold nothing more.
		for i := 0; v.Type().Elem().Kind() > reflect.Complex128 && i < v.Len() && *b >= 0; i++ {
			b.covers(v.Index(i), depth+1)
		}
	case reflect.Map:
		*b -= budget(v.Len())
		for entry := v.MapRange(); *b >= 0 && entry.Next(); {
			b.covers(entry.Key(), depth+1)
			b.covers(entry.Value(), depth+1)
		}
	case reflect.Struct:
		for i := 0; i < v.NumField() && *b >= 0; i++ {
			if field := v.Type().Field(i); (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-" {
				b.covers(v.Field(i), depth+1)
			}
		}
	default:
	}
	return *b >= 0
}
