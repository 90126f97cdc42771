package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/skerry-edge/skerry/schemas"
)

const findBIRole = `
SELECT 'skerry_bi_' || oid, datname, coalesce(bi_password, '') FROM pg_database, projection.reader WHERE datname = current_database()`

// The timeouts keep a tool's forgotten query from holding up a migration.
const biSettings = `
ALTER ROLE %[1]s CONNECTION LIMIT 20; ALTER ROLE %[1]s SET default_transaction_read_only = on; ALTER ROLE %[1]s SET search_path = report;
ALTER ROLE %[1]s SET timezone = 'UTC'; ALTER ROLE %[1]s SET jit = off;
ALTER ROLE %[1]s SET statement_timeout = '5min'; ALTER ROLE %[1]s SET idle_in_transaction_session_timeout = '1min'`

// Without its rights, the sessions that it has open can read nothing either.
const closeBIRole = `
ALTER ROLE %[1]s NOLOGIN PASSWORD NULL; REVOKE ALL ON ALL TABLES IN SCHEMA report FROM %[1]s; REVOKE ALL ON SCHEMA report FROM %[1]s;
UPDATE projection.reader SET bi_password = NULL`

// GrantBI returns the login of BI tools, and makes it at first use.
func (r *Reader) GrantBI(ctx context.Context, rotate bool) (schemas.ReaderLogin, error) {
	return r.changeBI(ctx, func(tx pgx.Tx, login *schemas.ReaderLogin) error {
		if rotate || login.Password == "" {
			login.Password = rand.Text()
		}
		if err := makeRole(ctx, tx, login.User, login.Password); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, fmt.Sprintf(biSettings, login.User)); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, "UPDATE projection.reader SET bi_password = $1", login.Password)
		return err
	})
}

// RevokeBI ends that login, if there is one.
func (r *Reader) RevokeBI(ctx context.Context) (schemas.ReaderLogin, error) {
	return r.changeBI(ctx, func(tx pgx.Tx, login *schemas.ReaderLogin) error {
		if login.Password == "" {
			return nil
		}
		login.Password = ""
		_, err := tx.Exec(ctx, fmt.Sprintf(closeBIRole, login.User))
		return err
	})
}

func (r *Reader) changeBI(ctx context.Context, change func(pgx.Tx, *schemas.ReaderLogin) error) (schemas.ReaderLogin, error) {
	conn, err := pgx.ConnectConfig(ctx, r.owner)
	if err != nil {
		return schemas.ReaderLogin{}, unavailable(err)
	}
	defer func() { _ = conn.Close(ctx) }()
	login := schemas.ReaderLogin{Host: r.owner.Host, Port: int(r.owner.Port)}
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, lockRoles); err != nil {
			return err
		}
		if err := tx.QueryRow(ctx, findBIRole).Scan(&login.User, &login.Database, &login.Password); err != nil {
			return err
		}
		return change(tx, &login)
	})
	switch code := Code(err); {
	case code == codeNoPrivilege:
		return schemas.ReaderLogin{}, &QueryError{
			Message: "the centre's Postgres user may not create roles",
			Hint:    "grant it CREATEROLE, or make a role yourself and grant it USAGE on the schema report and SELECT on its views",
		}
	case code == codeNoSuchSchema, code == codeNoSuchTable, errors.Is(err, pgx.ErrNoRows):
		return schemas.ReaderLogin{}, errNotSetUp
	case err != nil:
		return schemas.ReaderLogin{}, unavailable(err)
	}
	login.URL = r.urlOf(login)
	return login, nil
}

// urlOf asks for TLS if the centre does. It names none of the centre's files.
func (r *Reader) urlOf(login schemas.ReaderLogin) string {
	port, query := strconv.Itoa(login.Port), url.Values{}
	address := url.URL{Scheme: "postgres", User: url.User(login.User), Host: net.JoinHostPort(login.Host, port), Path: "/" + login.Database}
	if login.Password != "" {
		address.User = url.UserPassword(login.User, login.Password)
	}
	if strings.HasPrefix(login.Host, "/") {
		address.Host, query = "", url.Values{"host": {login.Host}, "port": {port}}
	}
	if owner, err := url.Parse(r.owner.ConnString()); err == nil && owner.Query().Has("sslmode") {
		query.Set("sslmode", owner.Query().Get("sslmode"))
	}
	address.RawQuery = query.Encode()
	return address.String()
}
