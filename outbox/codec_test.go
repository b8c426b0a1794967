package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/inorder/inorder/outbox"
)

type note struct{ Text string }

// signed writes a note after the name of its aggregate.
type signed struct{}

func (signed) ContentType() string { return "text/signed" }

func (signed) Encode(ctx context.Context, of outbox.Aggregate, n note) ([]byte, error) {
	return []byte(of.String() + n.Text), ctx.Err()
}

func (signed) Decode(ctx context.Context, of outbox.Aggregate, data []byte) (note, error) {
	return note{strings.TrimPrefix(string(data), of.String())}, ctx.Err()
}

func TestOnlyAKindWithACodecPaysForAHeader(t *testing.T) {
	t.Parallel()
	for codec, want := range map[outbox.Codec[note]]string{
		nil:                 `map[] {"Text":"hi"}`,
		outbox.JSON[note]{}: `map[content-type:application/json] {"Text":"hi"}`,
		signed{}:            `map[content-type:text/signed] memo/1hi`,
	} {
		kind := outbox.Kind[note]{AggregateType: "memo", Codec: codec}
		event, err := kind.Event("1", note{"hi"})
		if got := fmt.Sprintf("%v %s", event.Headers, event.Payload); err != nil || got != want {
			t.Errorf("%T wrote %s, %v", codec, got, err)
		}
		if got, err := kind.Decode(event); err != nil || got.Text != "hi" {
			t.Errorf("%T read %v, %v", codec, got, err)
		}
	}
}

func TestAKindReadsItsCodecAndJSONAndNothingElse(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		codec                      outbox.Codec[note]
		contentType, payload, want string
	}{
		{nil, "", `{"Text":"hi","New":1}`, "{hi} <nil>"},
		{nil, " Application/JSON; charset=utf-8", `{"Text":"hi","New":1}`, "{hi} <nil>"},
		{nil, "application/vnd.memo+json", `{"Text":"hi"}`, "{hi} <nil>"},
		{nil, "application/vnd.sealed+json", `{"Sealed":"aGk="}`, `unknown field "Sealed"`},
		{nil, "text/signed", `{}`, `wrong content type: it is "text/signed", and this code's codec is for "application/json"`},
		{outbox.JSON[note]{}, "", `{"Text":"hi","New":1}`, "{hi} <nil>"},
		{signed{}, "", `{"Text":"hi"}`, "{hi} <nil>"},
		{signed{}, "", `{"Words":"hi"}`, `unknown field "Words"`},
		{signed{}, "application/json", `{"Text":"hi"} {}`, "more follows"},
		{signed{}, "", `/hi`, "{hi} <nil>"},
		{signed{}, "text/signed", `{}`, "{{}} <nil>"},
		{signed{}, "text/plain", `/hi`, "wrong content type"},
	} {
		got, err := outbox.Kind[note]{Codec: c.codec}.Decode(outbox.Event{Payload: []byte(c.payload), Headers: map[string]string{"Content-Type": c.contentType}})
		if !strings.Contains(fmt.Sprint(got, err), c.want) || errors.Is(err, outbox.ErrContentType) != strings.HasPrefix(c.want, "wrong") {
			t.Errorf("%T read %s of type %q as %v, %v", c.codec, c.payload, c.contentType, got, err)
		}
	}
}

func TestACodecGetsTheContextAndItsErrorComesBack(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	kind := outbox.Kind[note]{Codec: signed{}}
	_, encoding := kind.Append(ctx, nil, "1", note{})
	_, decoding := kind.DecodeContext(ctx, outbox.Event{})
	if !errors.Is(encoding, context.Canceled) || errors.Is(encoding, outbox.ErrInvalid) || !errors.Is(decoding, context.Canceled) {
		t.Errorf("encoding: %v; decoding: %v", encoding, decoding)
	}
}
