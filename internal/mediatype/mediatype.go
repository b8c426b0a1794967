// Package mediatype compares content types as people write them.
package mediatype

import "strings"

// JSON is the content type of a payload that names none.
const JSON = "application/json"

// Same ignores case, spaces, parameters, and the "x-" that a type had before it was registered.
func Same(a, b string) bool { return a == b || base(a) == base(b) }

// IsJSON reports whether a content type is JSON, or a kind of it such as application/problem+json.
func IsJSON(contentType string) bool {
	return Same(contentType, JSON) || strings.HasSuffix(base(contentType), "+json")
}

func base(contentType string) string {
	name, _, _ := strings.Cut(contentType, ";")
	return strings.Replace(strings.ToLower(strings.TrimSpace(name)), "/x-", "/", 1)
}
