// Quickstart is the README's program. It emits an event, relays it through Kafka and consumes it.
package main
