// Package simulation plays sagas of drawn definitions, with their engines, children, participants,
// external services and an operator, and checks after every step that each ends with all or nothing.
// The decisions are the product's own, from flow. All of it is tests; see docs/simulation.md.
package simulation
