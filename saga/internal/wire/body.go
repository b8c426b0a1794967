package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/inorder/inorder/internal/mediatype"
)

// A body that is not JSON travels as the JSON string "inorder:<content type>;base64,<data>". Since it says
// what it is, it passes whole through code and tables that know only JSON. Since it is a string, code that
// expects an object fails on it, where it would take an object of unknown fields for an empty request.
const (
	packedPrefix    = "inorder:"
	packedSeparator = ";base64,"
)

// Pack returns data as a body. JSON stays as it is, unless it would be mistaken for a packed body.
func Pack(contentType string, data []byte) json.RawMessage {
	if _, _, mistaken := unpack(data); !mistaken && mediatype.Same(contentType, mediatype.JSON) {
		return data
	}
	body, _ := json.Marshal(packedPrefix + contentType + packedSeparator + base64.StdEncoding.EncodeToString(data)) // It is a string.
	return body
}

// Unpack returns what [Pack] was given.
func Unpack(body json.RawMessage) (contentType string, data []byte) {
	if contentType, data, packed := unpack(body); packed {
		return contentType, data
	}
	return mediatype.JSON, body
}

func unpack(body []byte) (contentType string, data []byte, packed bool) {
	var text string
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte(`"`)) || json.Unmarshal(body, &text) != nil {
		return "", nil, false
	}
	text, prefixed := strings.CutPrefix(text, packedPrefix)
	end := strings.LastIndex(text, packedSeparator)
	if !prefixed || end < 1 {
		return "", nil, false
	}
	data, err := base64.StdEncoding.DecodeString(text[end+len(packedSeparator):])
	return text[:end], data, err == nil
}
