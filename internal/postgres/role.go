package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Roles belong to the whole server, so the name holds the database's number.
const readerName = `SELECT 'skerry_reader_' || oid FROM pg_database WHERE datname = current_database()`

// Postgres fails one of two concurrent changes to a role or its grants.
const lockRoles = "LOCK projection.reader IN EXCLUSIVE MODE"

const storeRole = `
INSERT INTO projection.reader (role_name, password) VALUES (nullif($1, ''), nullif($2, ''))
ON CONFLICT (only_row) DO UPDATE SET role_name = excluded.role_name, password = excluded.password`

// EnsureReaderRole gives a migrated database the role that a Reader signs in
// as, and stores its password where only the owner can read it. If the owner
// may not create roles it stores that instead, and returns false.
func EnsureReaderRole(ctx context.Context, conn *pgx.Conn) (separate bool, err error) {
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, lockRoles); err != nil {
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
	var name, password string
	if err := tx.QueryRow(ctx, readerName).Scan(&name); err != nil {
		return err
	}
	if err := tx.QueryRow(ctx, "SELECT password FROM projection.reader WHERE role_name = $1", name).Scan(&password); errors.Is(err, pgx.ErrNoRows) {
		password = rand.Text()
	} else if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, storeRole, name, password); err != nil {
		return err
	}
	if err := makeRole(ctx, tx, name, password); err != nil {
		return err
	}
	// A migration may have added views. A role that has gone is made again when its tenant next asks.
	_, err := tx.Exec(ctx, "DELETE FROM projection.tenant_readers WHERE role_name NOT IN (SELECT rolname FROM pg_roles)")
	if err != nil {
		return err
	}
	rows, _ := tx.Query(ctx, otherRoles) // CollectRows reports the error
	roles, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for i := 0; i < len(roles) && err == nil; i++ {
		_, err = tx.Exec(ctx, grantViews+pgx.Identifier{roles[i]}.Sanitize())
	}
	return err
}

const otherRoles = `
SELECT role_name FROM projection.tenant_readers
UNION ALL SELECT rolname FROM pg_roles, pg_database d, projection.reader
WHERE datname = current_database() AND rolname = 'skerry_bi_' || d.oid AND bi_password IS NOT NULL`

const grantViews = "GRANT SELECT ON ALL TABLES IN SCHEMA report TO "

// makeRole leaves a role that can sign in and read the views. password is letters and digits, so it needs no quoting.
func makeRole(ctx context.Context, tx pgx.Tx, name, password string) error {
	var database string
	var exists, isSuperuser bool
	err := tx.QueryRow(ctx, "SELECT current_database(), EXISTS (SELECT FROM pg_roles WHERE rolname = $1), current_setting('is_superuser')::boolean", name).
		Scan(&database, &exists, &isSuperuser)
	if err != nil {
		return err
	}
	role := pgx.Identifier{name}.Sanitize()
	var statements []string
	if !exists {
		statements = append(statements, "CREATE ROLE "+role)
	}
	if isSuperuser {
		statements = append(statements, "ALTER ROLE "+role+" SET temp_file_limit = '1GB'")
	}
	statements = append(statements, "ALTER ROLE "+role+" LOGIN NOINHERIT PASSWORD '"+password+"'",
		"GRANT CONNECT ON DATABASE "+pgx.Identifier{database}.Sanitize()+" TO "+role, "GRANT USAGE ON SCHEMA report TO "+role, grantViews+role)
	_, err = tx.Exec(ctx, strings.Join(statements, "; "))
	return err
}

// tenantRole returns the role whose rows the views limit to one tenant's, and makes it at first use.
// Each tenant has its own, as sessions of one role can see each other's queries.
func tenantRole(ctx context.Context, conn *pgx.Conn, reader, tenant string) (name, password string, err error) {
	const find = "SELECT role_name, password FROM projection.tenant_readers WHERE tenant = $1"
	if err = conn.QueryRow(ctx, find, tenant).Scan(&name, &password); !errors.Is(err, pgx.ErrNoRows) {
		return name, password, err
	}
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, lockRoles); err != nil {
			return err
		}
		if err := tx.QueryRow(ctx, find, tenant).Scan(&name, &password); !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		// Anyone can list the roles, so the name says nothing of the tenant.
		name, password = reader+"_"+strings.ToLower(rand.Text()), rand.Text()
		if _, err := tx.Exec(ctx, "INSERT INTO projection.tenant_readers VALUES ($1, $2, $3)", tenant, name, password); err != nil {
			return err
		}
		return makeRole(ctx, tx, name, password)
	})
	return name, password, err
}
