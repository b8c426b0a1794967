// Package simulation plays producers, relays, a broker, consumers and an operator against a
// model of their databases, and checks the promises after every step. The decisions are
// the product's own, from cursor and internal/scan. All of it is tests; see docs/simulation.md.
package simulation
