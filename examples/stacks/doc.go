// Package stacks tests inorder with what services already use: database/sql,
// GORM, sqlc, triggers, psql, PgBouncer, restricted roles, Watermill's Forwarder
// and SQL Pub/Sub, the CloudEvents SDK and kcat. It is a module of its own, so
// that none of these is a dependency of inorder.
//
// The tests need pgbouncer, psql and kcat. They run the SQL of docs/stacks.md.
package stacks

//go:generate go run github.com/sqlc-dev/sqlc/cmd/sqlc@v1.31.1 generate
