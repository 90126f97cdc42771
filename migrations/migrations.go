// Package migrations holds the SQL that sets up the projection and the report views.
package migrations

import "embed"

// Files are goose migrations. A released one is never edited.
//
//go:embed *.sql
var Files embed.FS
