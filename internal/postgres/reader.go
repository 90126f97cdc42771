package postgres

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// Limits on one query.
const (
	QueryTimeout   = 30 * time.Second
	MaxRows        = 100_000
	MaxResultBytes = 32 << 20
)

const (
	// maxQueries run at once; others wait their turn.
	maxQueries = 8
	// valueOverheadBytes is the memory that a value takes beside its text.
	valueOverheadBytes = 24
	// timeoutGrace lets the server's own timeout come first.
	timeoutGrace = 2 * time.Second
	catchUpWait  = 2 * time.Second
)

const sessionSettings = `
SET default_transaction_read_only = on; SET search_path = report; SET timezone = 'UTC';
SET intervalstyle = 'postgres'; SET bytea_output = 'hex'; SET jit = off;
SET statement_timeout = %[1]d; SET idle_in_transaction_session_timeout = %[1]d`

const findRole = `
SELECT coalesce(role_name, ''), coalesce(password, ''), current_setting('is_superuser')::boolean FROM projection.reader`

// Reader runs users' queries on the report schema. Each has a connection of
// its own, as a role that can only select from that schema, and a read-only
// transaction that is never committed.
type Reader struct {
	owner   *pgx.ConnConfig
	timeout time.Duration
	turns   chan struct{}

	open  context.Context
	close context.CancelFunc
}

// NewReader returns a reader for the database that ingest writes to with the same URL. It does not connect yet.
func NewReader(url string) (*Reader, error) {
	owner, err := ParseURL(url)
	if err != nil {
		return nil, err
	}
	owner.DefaultQueryExecMode = pgx.QueryExecModeExec // no connection lasts long enough to reuse a statement
	r := &Reader{owner: owner, timeout: QueryTimeout, turns: make(chan struct{}, maxQueries)}
	r.open, r.close = context.WithCancel(context.Background())
	return r, nil
}

// Close ends the queries that are running, and refuses any more.
func (r *Reader) Close() { r.close() }

// Checkpoint is how far the projection has read a log.
type Checkpoint struct {
	Log    string
	Record uint64
}

// Query runs one SELECT statement on one tenant's rows or, with none, on all, once the projection has reached a checkpoint or has
// had a moment to. Its error is a *QueryError, wraps ErrUnavailable, or is that of ctx.
func (r *Reader) Query(ctx context.Context, sql, tenant string, fresh Checkpoint) (schemas.Rows, error) {
	if strings.Trim(sql, "; \t\r\n") == "" || strings.ContainsRune(sql, 0) {
		return schemas.Rows{}, &QueryError{Message: "the statement is empty or holds a NUL byte", Hint: "try SELECT * FROM report.tasks"}
	}
	return r.answer(ctx, request{sql: sql, narrow: "add LIMIT, or select fewer columns"}, tenant, fresh)
}

// request is a statement to run. One that is this package's own is not searched for the names of functions, as a tenant may have one.
type request struct {
	sql string
	own bool
	// narrow says how to get a smaller result.
	narrow string
}

func (r *Reader) answer(ctx context.Context, asked request, tenant string, fresh Checkpoint) (schemas.Rows, error) {
	select {
	case r.turns <- struct{}{}:
		defer func() { <-r.turns }()
	case <-ctx.Done():
		return schemas.Rows{}, ctx.Err()
	}
	limited, cancel := context.WithTimeout(ctx, catchUpWait+r.timeout+timeoutGrace)
	defer cancel()
	defer context.AfterFunc(r.open, cancel)()

	conn, err := r.connect(limited, tenant, fresh)
	if err != nil {
		return schemas.Rows{}, errors.Join(ctx.Err(), err)
	}
	defer func() { _ = conn.Close(limited) }()
	started := time.Now()
	rows, err := r.run(limited, conn, asked)
	switch {
	case err == nil:
		return rows, nil
	case ctx.Err() != nil:
		return schemas.Rows{}, ctx.Err()
	case Code(err) == codeCancelled && time.Since(started) >= r.timeout:
		return schemas.Rows{}, &QueryError{Message: fmt.Sprintf("the query was stopped after %s", r.timeout), Hint: "narrow it with WHERE or LIMIT"}
	}
	return schemas.Rows{}, translate(err)
}

// connect asks the owner for the reader's role, and signs in as that.
func (r *Reader) connect(ctx context.Context, tenant string, fresh Checkpoint) (*pgx.Conn, error) {
	if r.open.Err() != nil {
		return nil, fmt.Errorf("%w: the server is stopping", ErrUnavailable)
	}
	conn, err := pgx.ConnectConfig(ctx, r.owner)
	if err != nil {
		return nil, unavailable(err)
	}
	config := r.owner.Copy()
	var isSuperuser bool
	if _, err = awaitCheckpoint(ctx, conn, fresh); err == nil {
		err = conn.QueryRow(ctx, findRole).Scan(&config.User, &config.Password, &isSuperuser)
	}
	switch {
	case err != nil:
	case config.User != "" && tenant != "":
		config.User, config.Password, err = tenantRole(ctx, conn, config.User, tenant)
	case config.User == "" && tenant != "":
		_ = conn.Close(ctx)
		return nil, fmt.Errorf("%w: a tenant's queries need a role of their own, and the centre's Postgres user lacks CREATEROLE", ErrUnavailable)
	case config.User == "" && !isSuperuser:
		return conn, nil // it may not create roles, so the other guards have to do
	}
	_ = conn.Close(ctx)
	switch code := Code(err); {
	case code == codeNoSuchSchema, code == codeNoSuchTable, errors.Is(err, pgx.ErrNoRows), err == nil && config.User == "":
		return nil, errNotSetUp
	case err != nil:
		return nil, unavailable(err)
	}
	if config.Database == "" {
		config.Database = r.owner.User // Postgres' default is the user's name
	}
	conn, err = pgx.ConnectConfig(ctx, config)
	if strings.HasPrefix(Code(err), classAuthorization) {
		return nil, fmt.Errorf("%w: Postgres does not let the role %s sign in with a password; allow that in pg_hba.conf: %w", ErrUnavailable, config.User, err)
	}
	if err != nil {
		return nil, unavailable(err)
	}
	return conn, nil
}

// awaitCheckpoint returns how far the projection has come. It fails with pgx.ErrNoRows if the database holds another log, or none.
func awaitCheckpoint(ctx context.Context, conn *pgx.Conn, fresh Checkpoint) (uint64, error) {
	for deadline := time.Now().Add(catchUpWait); ; {
		var record uint64
		err := conn.QueryRow(ctx, "SELECT position FROM projection.checkpoints WHERE stream = $1 AND life = $2", schemas.StreamEvents, fresh.Log).Scan(&record)
		if record >= fresh.Record || time.Now().After(deadline) || conn.IsClosed() || !wake.Sleep(ctx, pollEvery) {
			return record, err
		}
	}
}

func (r *Reader) run(ctx context.Context, conn *pgx.Conn, asked request) (schemas.Rows, error) {
	if _, err := conn.Exec(ctx, fmt.Sprintf(sessionSettings, r.timeout.Milliseconds())); err != nil {
		return schemas.Rows{}, err
	}
	query, err := vet(ctx, conn, asked.sql)
	if err == nil && !asked.own {
		err = checkFunctions(ctx, conn, asked.sql)
	}
	if err != nil {
		return schemas.Rows{}, err
	}
	if _, err := conn.Exec(ctx, "BEGIN READ ONLY"); err != nil {
		return schemas.Rows{}, err
	}
	rows, err := collect(ctx, conn.PgConn(), query.sql, asked.narrow)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		refusal.Position = 0 // it would count in the wrapped text
	}
	return schemas.Rows{Columns: query.columns, Rows: rows}, err
}

// collect reads a result within the limits. If it fails, the connection is good only for closing.
func collect(ctx context.Context, conn *pgconn.PgConn, sql, narrow string) ([][]json.RawMessage, error) {
	tooLarge := &QueryError{
		Message: fmt.Sprintf("the result is larger than %d rows or %d MiB", MaxRows, MaxResultBytes>>20),
		Hint:    narrow,
	}
	conn.Frontend().SetMaxBodyLen(MaxResultBytes)
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	result := conn.ExecParams(ctx, sql, nil, nil, nil, nil)
	rows, size := [][]json.RawMessage{}, 0
	for result.NextRow() {
		row := make([]json.RawMessage, len(result.Values()))
		for i, value := range result.Values() {
			if value == nil {
				value = []byte("null")
			}
			row[i] = bytes.Clone(value)
			size += len(value) + valueOverheadBytes
		}
		if rows = append(rows, row); len(rows) > MaxRows || size > MaxResultBytes {
			abandon()
			_, _ = result.Close()
			return nil, tooLarge
		}
	}
	_, err := result.Close()
	if _, ok := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); ok {
		return nil, tooLarge
	}
	return rows, err
}
