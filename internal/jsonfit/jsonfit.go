// Package jsonfit finds where JSON and a Go type do not fit, and encoding/json would say nothing.
package jsonfit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Strict is json.Unmarshal for JSON that may have been written from another type. It refuses a field that would be dropped.
func Strict(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows its JSON")
	}
	return nil
}

// checked maps a reflect.Type to its error.
var checked sync.Map

// Check returns an error if t is, or holds, a protobuf message that encoding/json would not bring back whole.
// It goes by the shape of generated code, so that a program without protobuf need not link it.
func Check(t reflect.Type) error {
	result, known := checked.Load(t)
	if !known {
		result = walk(t, false, map[reflect.Type]bool{})
		checked.Store(t, result)
	}
	err, _ := result.(error)
	return err
}

func walk(t reflect.Type, pointed bool, seen map[reflect.Type]bool) error {
	if methods := reflect.PointerTo(t); methods.Implements(reflect.TypeFor[json.Unmarshaler]()) {
		if isMessage(t) && !pointed {
			return refuse(t, "is not held by pointer") // The encoder would miss its methods.
		}
		return nil
	}
	if seen[t] {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return walk(t.Elem(), t.Kind() == reflect.Pointer, seen)
	case reflect.Interface:
		if _, message := t.MethodByName("ProtoReflect"); message {
			return refuse(t, "is an interface")
		}
	case reflect.Struct:
		message := isMessage(t)
		for field := range t.Fields() {
			if why := lost(field); why != "" && message {
				return refuse(t, why)
			}
			if (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-" {
				if err := walk(field.Type, false, seen); err != nil {
					return err
				}
			}
		}
	default:
	}
	return nil
}

// isMessage is false for a struct that only embeds a message.
func isMessage(t reflect.Type) bool {
	_, has := reflect.PointerTo(t).MethodByName("ProtoMessage")
	return has && t.Kind() == reflect.Struct && !slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return f.Anonymous })
}

// lost says why a field of a message would not survive, if it would not.
func lost(field reflect.StructField) string {
	tag := strings.Split(field.Tag.Get("protobuf"), ",")
	switch {
	case field.Tag.Get("protobuf_oneof") != "":
		return "has the oneof " + field.Tag.Get("protobuf_oneof")
	case field.Name == "extensionFields", field.Name == "XXX_InternalExtensions":
		return "may have extensions"
	case !field.IsExported() && !slices.Contains([]string{"state", "sizeCache", "unknownFields"}, field.Name):
		return "hides its fields"
	case field.Type == reflect.TypeFor[[]byte]() && tag[0] == "bytes" && (slices.Contains(tag, "oneof") || !slices.Contains(tag, "proto3")):
		return "has optional bytes in " + field.Name // Empty would come back as unset.
	}
	return ""
}

func refuse(t reflect.Type, why string) error {
	return fmt.Errorf("JSON cannot carry the protobuf message %s, which %s; use protobuf.Codec, or inside a struct protobuf.JSON", t, why)
}
