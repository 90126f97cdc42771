package postgres

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Roles belong to the whole server, so the name holds the database's number.
const inspectRole = `
SELECT wanted.name, pg_roles.oid IS NOT NULL, coalesce(reader.role_name = wanted.name, false),
       current_setting('is_superuser')::boolean
FROM (SELECT 'skerry_reader_' || oid AS name FROM pg_database WHERE datname = current_database()) wanted
LEFT JOIN pg_roles ON rolname = wanted.name
LEFT JOIN projection.reader ON true`

const storeRole = `
INSERT INTO projection.reader (role_name, password) VALUES (nullif($1, ''), nullif($2, ''))
ON CONFLICT (only_row) DO UPDATE SET role_name = excluded.role_name, password = excluded.password`

// EnsureReaderRole gives a migrated database the role that a Reader signs in
// as, and stores its password where only the owner can read it. If the owner
// may not create roles it stores that instead, and returns false.
func EnsureReaderRole(ctx context.Context, conn *pgx.Conn) (separate bool, err error) {
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		// Postgres fails one of two concurrent changes to a role or its grants.
		if _, err := tx.Exec(ctx, "LOCK projection.reader IN EXCLUSIVE MODE"); err != nil {
			return err
		}
		err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return grantRole(ctx, tx) })
		if separate = err == nil; Code(err) == codeNoPrivilege {
			_, err = tx.Exec(ctx, storeRole, "", "")
		}
		return err
	})
	if err != nil {
		return false, fmt.Errorf("set up the role for skerry sql: %w", err)
	}
	return separate, nil
}

func grantRole(ctx context.Context, tx pgx.Tx) error {
	var name string
	var exists, stored, isSuperuser bool
	if err := tx.QueryRow(ctx, inspectRole).Scan(&name, &exists, &stored, &isSuperuser); err != nil {
		return err
	}
	role := pgx.Identifier{name}.Sanitize()
	var statements []string
	if !exists {
		statements = append(statements, "CREATE ROLE "+role)
	}
	if !exists || !stored {
		password := rand.Text() // letters and digits, so it needs no quoting
		if _, err := tx.Exec(ctx, storeRole, name, password); err != nil {
			return err
		}
		statements = append(statements, "ALTER ROLE "+role+" LOGIN NOINHERIT PASSWORD '"+password+"'")
		if isSuperuser {
			statements = append(statements, "ALTER ROLE "+role+" SET temp_file_limit = '1GB'")
		}
	}
	var database string
	if err := tx.QueryRow(ctx, "SELECT current_database()").Scan(&database); err != nil {
		return err
	}
	statements = append(statements,
		"GRANT CONNECT ON DATABASE "+pgx.Identifier{database}.Sanitize()+" TO "+role,
		"GRANT USAGE ON SCHEMA report TO "+role,
		"GRANT SELECT ON ALL TABLES IN SCHEMA report TO "+role)
	for _, statement := range statements {
		if _, err := tx.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
