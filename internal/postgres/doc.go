// Package postgres runs a private Postgres server from the machine's own
// programs, and answers users' read-only queries on the projection.
package postgres
