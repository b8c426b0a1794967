package state

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/inorder/inorder/internal/jsonfit"
)

// Form is the field names of a Go type, for a process that lacks the type to
// check JSON against. A nil Form takes anything.
type Form struct {
	// Fields is not nil for a struct.
	Fields map[string]*Form `json:"fields,omitzero"`
	// Elements is the form of a slice's or a map's elements.
	Elements *Form `json:"elements,omitempty"`
}

// FormOf returns the form of T. The error names each field that JSON would lose.
func FormOf[T any]() (*Form, error) { return formOf[T](false) }

// CheckMessage names each field of a request or an answer that JSON would lose. It passes
// over those of other packages than T's own, such as a client library's bookkeeping.
func CheckMessage[T any]() error {
	_, err := formOf[T](true)
	return cmp.Or(jsonfit.Check(reflect.TypeFor[T]()), err)
}

func formOf[T any](ownOnly bool) (*Form, error) {
	w := formWalk{open: map[reflect.Type]bool{}, ownOnly: ownOnly}
	t := reflect.TypeFor[T]()
	form := w.form(t, t.String())
	return form, errors.Join(w.lost...)
}

type formWalk struct {
	// open holds the types being walked, where a recursive type stops.
	open map[reflect.Type]bool
	lost []error
	// ownOnly stops the walk at structs of other packages than own, which is the outermost one's.
	ownOnly bool
	own     string
}

func (w *formWalk) form(t reflect.Type, path string) *Form {
	if w.ownOnly && t.Kind() == reflect.Struct {
		if w.own = cmp.Or(w.own, t.PkgPath()); cmp.Or(t.PkgPath(), w.own) != w.own {
			return nil
		}
	}
	if w.open[t] {
		return nil
	}
	if p := reflect.PointerTo(t); p.Implements(reflect.TypeFor[json.Unmarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		w.checkEmbedded(t, path)
		return nil
	}
	w.open[t] = true
	defer delete(w.open, t)
	switch t.Kind() {
	case reflect.Pointer:
		return w.form(t.Elem(), path)
	case reflect.Slice, reflect.Array, reflect.Map:
		return &Form{Elements: w.form(t.Elem(), path)}
	case reflect.Struct:
		return w.structForm(t, path)
	case reflect.Interface:
		if t.NumMethod() > 0 && !w.ownOnly {
			w.lose(path, "is an interface with methods, so it could not be read back")
		}
		return nil
	default:
		return &Form{}
	}
}

// checkEmbedded finds a struct that has inherited its JSON from one field, as from an embedded time.Time.
func (w *formWalk) checkEmbedded(t reflect.Type, path string) {
	if t.Kind() != reflect.Struct {
		return
	}
	stored := slices.DeleteFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool {
		return f.Tag.Get("json") == "-" || !f.IsExported() && !f.Anonymous
	})
	zero := func(t reflect.Type) string {
		text, _ := json.Marshal(reflect.New(t).Interface())
		return string(text)
	}
	for _, field := range stored {
		if len(stored) > 1 && field.Anonymous && field.Type.Kind() != reflect.Pointer && zero(t) == zero(field.Type) && zero(t) != "{}" {
			w.lost = append(w.lost, fmt.Errorf("%s embeds %s, whose JSON would replace that of its other fields; give the field a name", path, field.Type))
		}
	}
}

func (w *formWalk) structForm(t reflect.Type, path string) *Form {
	form := &Form{Fields: map[string]*Form{}}
	_, generated := reflect.PointerTo(t).MethodByName("ProtoReflect") // Its unexported fields are caches.
	for field := range t.Fields() {
		tag, path := field.Tag.Get("json"), path+"."+field.Name
		name, _, _ := strings.Cut(tag, ",")
		embedded := field.Anonymous && (field.Type.Kind() == reflect.Struct || field.IsExported())
		if tag == "-" {
			continue
		}
		if !field.IsExported() && !embedded {
			if field.Name != "_" && field.Type.Size() > 0 && !generated {
				w.lose(path, "is not exported, so it would not be stored")
			}
			continue
		}
		inner := w.form(field.Type, path)
		fields := map[string]*Form{cmp.Or(name, field.Name): inner}
		if embedded && name == "" && inner != nil && inner.Fields != nil {
			fields = inner.Fields
		}
		for name, inner := range fields {
			if _, taken := form.Fields[name]; taken {
				w.lose(path, fmt.Sprintf("shares the JSON name %q with another field, so they would not both be stored", name))
			}
			form.Fields[name] = inner
		}
	}
	return form
}

func (w *formWalk) lose(path, why string) {
	w.lost = append(w.lost, fmt.Errorf("%s %s; change that, or tag it `json:\"-\"` if it need not be", path, why))
}

// Check returns an error if the type would not take in all of a payload, or
// would take the lack of one for its zero value.
func (f *Form) Check(payload []byte) error {
	value, err := Decode[any](payload)
	if err != nil {
		return err
	}
	if empty := f == nil || f.Fields != nil && len(f.Fields) == 0; value == nil && !empty {
		return errors.New("it needs a payload" + f.hint())
	}
	return f.unknown(value, func(any) bool { return false })
}

// unknown names a field of value that the form has no place for, unless it is harmless.
func (f *Form) unknown(value any, harmless func(any) bool) (err error) {
	if f == nil {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			err = cmp.Or(err, f.Elements.unknown(element, harmless))
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			inner, known := f.field(name)
			if !known && !harmless(value[name]) {
				return fmt.Errorf("there is no field %.80q%s", name, f.hint())
			}
			err = cmp.Or(err, inner.unknown(value[name], harmless))
		}
	}
	return err
}

// field finds a name as encoding/json does, in any case.
func (f *Form) field(name string) (form *Form, known bool) {
	if f.Fields == nil {
		return f.Elements, true
	}
	if form, known = f.Fields[name]; known {
		return form, true
	}
	for other, form := range f.Fields {
		if strings.EqualFold(name, other) {
			return form, true
		}
	}
	return nil, false
}

func (f *Form) hint() string {
	if len(f.Fields) == 0 {
		return ""
	}
	return "; the fields are " + strings.Join(slices.Sorted(maps.Keys(f.Fields)), ", ")
}

// Readable returns an error unless a T can take in all of a stored state. A field
// that T lacks is let pass while it holds a zero value: nothing can be missed yet.
func Readable[T any](stored []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.UseNumber()
	decoder.DisallowUnknownFields()
	if decoder.Decode(new(T)) == nil {
		return nil
	}
	if _, err := Decode[T](stored); err != nil {
		return err
	}
	form, _ := FormOf[T]()
	value, _ := Decode[any](stored)
	if err := form.unknown(value, isZero); err != nil {
		return fmt.Errorf("in %s, %w", reflect.TypeFor[T](), err)
	}
	return nil
}

func isZero(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return !slices.ContainsFunc(slices.Collect(maps.Values(value)), func(inner any) bool { return !isZero(inner) })
	}
	return slices.Contains([]any{nil, false, "", json.Number("0"), "0001-01-01T00:00:00Z"}, value)
}
