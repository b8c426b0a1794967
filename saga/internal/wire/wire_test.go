package wire_test

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/inorder/inorder/internal/mediatype"
	"github.com/inorder/inorder/internal/testharness/fuzztest"
	"github.com/inorder/inorder/saga/internal/state"
	"github.com/inorder/inorder/saga/internal/wire"
)

const ref = `"command_id":"c","saga_id":"s","instance":"i"`

var seeds = []string{
	`{` + ref + `,"outcome":"done","body":{"n":9007199254740993}}`,
	`{` + ref + `,"outcome":"refused","reason":"no\u0000"}`,
	`{` + ref + `,"reply_to":"r","undoes":"u","expires_at":"2030-01-01T00:00:00+02:00","body":[1]}`,
	`{` + ref + `,"reply_to":"r","undoes":null,"expires_at":null,"outcome":"nothing_to_undo","more":1}`,
	``, `null`, `[]`, "{\"body\":\"\xff\"}",
}

func checkStorable(t *testing.T, r wire.Ref, body json.RawMessage) {
	if !wire.IsID(r.CommandID) || !wire.IsID(r.SagaID) || !wire.IsID(r.Instance) || !json.Valid(body) {
		t.Fatalf("accepted %+v with body %q", r, body)
	}
}

func sameJSON(a, b json.RawMessage) bool {
	first, errA := state.Decode[any](a)
	second, errB := state.Decode[any](b)
	return errA == nil && errB == nil && reflect.DeepEqual(first, second)
}

func FuzzDecodeReply(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		var reply wire.Reply
		var err error
		if fuzztest.Bounded(t, len(payload), func() { reply, err = wire.DecodeReply(payload) }); err != nil {
			return
		}
		checkStorable(t, reply.Ref, reply.Body)
		event, err := reply.Event("replies", "p")
		if err != nil {
			t.Fatal(err)
		}
		again, err := wire.DecodeReply(event.Payload)
		if err != nil || again.Ref != reply.Ref || again.Outcome != reply.Outcome || again.Reason != reply.Reason || !sameJSON(again.Body, reply.Body) {
			t.Fatalf("%+v came back as %+v, %v", reply, again, err)
		}
	})
}

func FuzzDecodeCommand(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		var command wire.Command
		var err error
		if fuzztest.Bounded(t, len(payload), func() { command, err = wire.DecodeCommand(payload) }); err != nil {
			return
		}
		checkStorable(t, command.Ref, command.Body)
		if !wire.IsTopic(command.ReplyTo) || command.Undoes != "" && !wire.IsID(command.Undoes) {
			t.Fatalf("accepted %+v", command)
		}
		command.ExpiresAt = command.ExpiresAt.UTC() // As the engine writes it.
		event, err := command.Event("p", "Do")
		if year := command.ExpiresAt.Year(); year < 0 || year > 9999 {
			return
		}
		again, errAgain := wire.DecodeCommand(event.Payload)
		if err != nil || errAgain != nil || !sameJSON(again.Body, command.Body) {
			t.Fatalf("%+v came back as %+v, %v, %v", command, again, err, errAgain)
		}
		if again.Body = command.Body; !reflect.DeepEqual(again, command) {
			t.Fatalf("%+v came back as %+v", command, again)
		}
	})
}

func FuzzABodyIsUnpackedAsItWasPacked(f *testing.F) {
	f.Add("application/protobuf", []byte("\n\x03r-1"))
	f.Add("a/b;base64,", []byte{})
	f.Add("application/json", []byte(`{"n":1}`))
	f.Add("application/json", []byte(` "\u0069norder:a\/b;base64,AA=="`))
	f.Add("application/json", []byte(`"inorder:a/b;base64,?"`))
	f.Fuzz(func(t *testing.T, contentType string, data []byte) {
		fuzztest.Bounded(t, len(data), func() { wire.Unpack(data) })
		if contentType == "" || !utf8.ValidString(contentType) {
			return
		}
		body := wire.Pack(contentType, data)
		gotType, got := wire.Unpack(body)
		if !mediatype.Same(gotType, contentType) || !bytes.Equal(got, data) || !json.Valid(body) && !bytes.Equal(body, data) {
			t.Fatalf("%q of type %q came back from %s as %q of type %q", data, contentType, body, got, gotType)
		}
	})
}

func TestMalformedReplyNamesTheField(t *testing.T) {
	for payload, field := range map[string]string{
		`{` + ref + `,"outcome":"ok"}`:                                          "outcome",
		`{"saga_id":"s","instance":"i","outcome":"done"}`:                       "command_id",
		`{"command_id":"c","saga_id":"\u0000","instance":"i","outcome":"done"}`: "saga_id",
		`{` + ref + `,"outcome":"refused","reason":7}`:                          "reason",
	} {
		if _, err := wire.DecodeReply([]byte(payload)); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v, want an error about %s", payload, err, field)
		}
	}
}

func TestTheFormatPageShowsValidMessages(t *testing.T) {
	page, err := os.ReadFile("../../../docs/saga-format.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```json\n(.*?)```").FindAllSubmatch(page, -1)
	if len(blocks) != 2 {
		t.Fatalf("the page has %d JSON examples, want a command and a reply", len(blocks))
	}
	command, err := wire.DecodeCommand(blocks[0][1])
	if err != nil {
		t.Fatal(err)
	}
	if reply, err := wire.DecodeReply(blocks[1][1]); err != nil || reply.Ref != command.Ref {
		t.Errorf("the reply is %+v, %v; want one to %+v", reply, err, command.Ref)
	}
}
