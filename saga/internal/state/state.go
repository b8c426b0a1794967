// Package state moves a saga's state between JSON and Go without losing
// anything on the way: no digit of a number, and no field that the Go type lacks.
package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/inorder/inorder/internal/boundedjson"
)

// MaxBytes bounds a state, and any one value that goes into it.
const MaxBytes = 1_000_000

// Decode returns the T in data. A number that lands in an interface is a
// json.Number, since a float64 would round it.
func Decode[T any](data []byte) (T, error) {
	var value T
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return value, fmt.Errorf("decode %T: %w", value, err)
	}
	return value, nil
}

// Encode returns value as JSON that can be stored as text.
func Encode[T any](value T) (json.RawMessage, error) {
	data, err := boundedjson.Marshal(&value, 2*MaxBytes) // By pointer, as Decode does, for methods on *T.
	switch {
	case err != nil:
	case len(data) > MaxBytes:
		err = fmt.Errorf("it is %d bytes of JSON; the limit is %d", len(data), MaxBytes)
	case !utf8.Valid(data):
		err = errors.New("its JSON is not UTF-8")
	default:
		return data, nil
	}
	return nil, fmt.Errorf("encode %T: %w", value, err)
}

// Update returns stored as change leaves it. Fields that T lacks are kept: a
// newer replica may have written them.
func Update[T any](stored []byte, change func(*T) error) ([]byte, error) {
	value, err := Decode[T](stored)
	if err != nil {
		return nil, err
	}
	before, err := Encode(value)
	if err != nil {
		return nil, err
	}
	if err := change(&value); err != nil {
		return nil, err
	}
	after, err := Encode(value)
	if err != nil {
		return nil, err
	}
	return merge(bytes.TrimSpace(stored), before, after), nil
}

type object = map[string]json.RawMessage

// merge returns after, plus whatever was lost in going from stored to before.
func merge(stored, before, after json.RawMessage) json.RawMessage {
	if stored == nil || before == nil || bytes.Equal(stored, before) {
		return after
	}
	if bytes.Equal(before, after) {
		return stored
	}
	if s, b, a, ok := parse[object]('{', stored, before, after); ok {
		for name := range a {
			a[name] = merge(s[name], b[name], a[name])
		}
		for name := range s {
			if b[name] == nil && a[name] == nil && !respelled(name, s, b, a) {
				a[name] = s[name]
			}
		}
		return join(a)
	}
	if s, b, a, ok := parse[[]json.RawMessage]('[', stored, before, after); ok && len(s) == len(b) {
		return join(mergeElements(s, b, a))
	}
	return after
}

// respelled reports whether Go, which ignores case, reads the stored field into
// one that it spells otherwise. Kept, the old value could win over the new.
func respelled(name string, stored object, encoded ...object) bool {
	for _, fields := range encoded {
		for other := range fields {
			if stored[other] == nil && strings.EqualFold(name, other) {
				return true
			}
		}
	}
	return false
}

// mergeElements follows an unchanged element to wherever it moved, and takes a
// changed one to have stayed in its place.
func mergeElements(stored, before, after []json.RawMessage) []json.RawMessage {
	merged := make([]json.RawMessage, len(after))
	taken := make([]bool, len(before))
	places := map[string][]int{}
	for i, element := range before {
		if i < len(after) && bytes.Equal(element, after[i]) {
			merged[i], taken[i] = stored[i], true
		} else {
			places[string(element)] = append(places[string(element)], i)
		}
	}
	for i, element := range after {
		if from := places[string(element)]; merged[i] == nil && len(from) > 0 {
			merged[i], taken[from[0]], places[string(element)] = stored[from[0]], true, from[1:]
		}
	}
	for i, element := range after {
		switch {
		case merged[i] != nil:
		case i < len(before) && !taken[i]:
			merged[i] = merge(stored[i], before[i], element)
		default:
			merged[i] = element
		}
	}
	return merged
}

func parse[T any](opening byte, stored, before, after []byte) (s, b, a T, ok bool) {
	ok = stored[0] == opening && before[0] == opening && after[0] == opening &&
		errors.Join(json.Unmarshal(stored, &s), json.Unmarshal(before, &b), json.Unmarshal(after, &a)) == nil
	return s, b, a, ok
}

func join[T object | []json.RawMessage](parts T) json.RawMessage {
	data, _ := json.Marshal(parts) // The parts are valid JSON.
	return data
}
