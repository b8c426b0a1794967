// Package orderpb is the example's messages.
package orderpb

import _ "embed" // For Schema.

//go:generate protoc --go_out=. --go_opt=paths=source_relative order.proto

// Schema is the text that the registry is given.
//
//go:embed order.proto
var Schema string
