package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/migrations"
)

const writeTimeout = time.Minute

// A commit that a crash of Postgres loses takes its checkpoint with it, so none need wait for the disk.
// The keepalives free the lock of an ingest whose machine has vanished.
const sessionSettings = `
SET synchronous_commit = off; SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3`

const takeLock = `SELECT pg_try_advisory_lock(hashtext('skerry ingest'))`

// DELETE, unlike TRUNCATE, leaves the rows in view of other transactions. Usage and requests to clusters stay, and are read again afterwards.
const deleteAll = `
DELETE FROM projection.events WHERE record > %[1]d; DELETE FROM projection.apps; DELETE FROM projection.nodes;
DELETE FROM projection.app_levels WHERE record > %[1]d; DELETE FROM projection.moves WHERE record > %[1]d; DELETE FROM projection.incidents WHERE record > %[1]d;
DELETE FROM projection.tasks WHERE (ended_at <= (SELECT max(time) FROM projection.events)) IS NOT TRUE;
DELETE FROM projection.offers; DELETE FROM projection.updates; DELETE FROM projection.lists;
DELETE FROM projection.checkpoints WHERE stream NOT IN ('USAGE', 'AUDIT'); UPDATE projection.checkpoints SET position = 0`

// store is the one connection that writes to a database. It holds the lock that keeps other writers out.
type store struct {
	mu   sync.Mutex
	conn *pgx.Conn
}

func openStore(ctx context.Context, config *pgx.ConnConfig, log *slog.Logger) (*store, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	db := &store{conn: conn}
	if err := db.prepare(ctx, config, log); err != nil {
		db.close(ctx)
		return nil, err
	}
	return db, nil
}

func (db *store) prepare(ctx context.Context, config *pgx.ConnConfig, log *slog.Logger) error {
	var locked bool
	if err := db.conn.QueryRow(ctx, takeLock).Scan(&locked); err != nil {
		return err
	}
	if !locked {
		return errStandby
	}
	if _, err := db.conn.Exec(ctx, sessionSettings+"; CREATE SCHEMA IF NOT EXISTS projection"); err != nil {
		return err
	}
	if err := migrate(ctx, config); err != nil {
		return fmt.Errorf("migrate the database: %w", err)
	}
	separate, err := postgres.EnsureReaderRole(ctx, db.conn)
	if err == nil && !separate {
		log.Warn("the Postgres user may not create roles, so skerry sql signs in as that user and can read all that it can, and tenants get no SQL; grant it CREATEROLE")
	}
	return err
}

func migrate(ctx context.Context, config *pgx.ConnConfig) error {
	provider, err := goose.NewProvider(goose.DialectPostgres, stdlib.OpenDB(*config), migrations.Files, goose.WithTableName("projection.migrations"))
	if err != nil {
		return err
	}
	defer func() { _ = provider.Close() }()
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if stored > known {
		return fmt.Errorf("it has version %d, and this program knows up to %d; run a newer skerry", stored, known)
	}
	return err
}

func (db *store) close(ctx context.Context) { _ = db.conn.Close(ctx) }

// write commits a batch as one transaction or, within replaceAll, as part of that.
func (db *store) write(ctx context.Context, batch *pgx.Batch) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return db.conn.SendBatch(ctx, batch).Close()
}

// check notices, while there is nothing to write, that the database or its schema has gone.
func (db *store) check(ctx context.Context) error {
	var batch pgx.Batch
	batch.Queue("SELECT FROM projection.checkpoints LIMIT 0")
	return db.write(ctx, &batch)
}

// replaceAll keeps only the history up to a record.
func (db *store) replaceAll(ctx context.Context, kept uint64, fill func() error) error {
	return pgx.BeginFunc(ctx, db.conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, fmt.Sprintf(deleteAll, kept)); err != nil {
			return err
		}
		return fill()
	})
}

// checkpoint is how far one life of a stream has been projected.
type checkpoint struct {
	stream, life string
	position     uint64
}

func (db *store) checkpoint(ctx context.Context, stream string) (checkpoint, error) {
	c := checkpoint{stream: stream}
	err := db.conn.QueryRow(ctx, "SELECT life, position FROM projection.checkpoints WHERE stream = $1", stream).Scan(&c.life, &c.position)
	if errors.Is(err, pgx.ErrNoRows) {
		return c, nil
	}
	return c, err
}

func (c checkpoint) queue(batch *pgx.Batch) {
	batch.Queue(`INSERT INTO projection.checkpoints VALUES ($1, $2, $3)
		ON CONFLICT (stream) DO UPDATE SET life = excluded.life, position = excluded.position`, c.stream, c.life, c.position)
}

// table writes rows of one type, whose JSON names are its columns.
type table[Row any] struct {
	insertSQL, upsertSQL, deleteSQL string
}

func newTable[Row any](name string, key ...string) table[Row] {
	var sets []string
	for field := range reflect.TypeFor[Row]().Fields() {
		column, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		sets = append(sets, column+" = excluded."+column)
	}
	columns, rows := strings.Join(key, ", "), "jsonb_populate_recordset(NULL::projection."+name+", $1)"
	insert := "INSERT INTO projection." + name + " SELECT * FROM " + rows + " ON CONFLICT (" + columns + ") DO "
	return table[Row]{
		insertSQL: insert + "NOTHING",
		upsertSQL: insert + "UPDATE SET " + strings.Join(sets, ", "),
		deleteSQL: "DELETE FROM projection." + name + " WHERE (" + columns + ") IN (SELECT " + columns + " FROM " + rows + ")",
	}
}

// insert keeps the first row with each key.
func (t table[Row]) insert(batch *pgx.Batch, rows []Row) { queueRows(batch, t.insertSQL, rows) }

// upsert takes rows with distinct keys.
func (t table[Row]) upsert(batch *pgx.Batch, rows []Row) { queueRows(batch, t.upsertSQL, rows) }

// remove looks only at the rows' keys.
func (t table[Row]) remove(batch *pgx.Batch, rows []Row) { queueRows(batch, t.deleteSQL, rows) }

// queueRows gives a statement the rows as $1, and any times after them.
func queueRows[Row any](batch *pgx.Batch, sql string, rows []Row, times ...time.Time) {
	for len(rows) > 0 {
		n := min(len(rows), batchRows)
		encoded, _ := json.Marshal(rows[:n]) // every field came from JSON
		query := batch.Queue(sql, json.RawMessage(encoded))
		for _, t := range times {
			query.Arguments = append(query.Arguments, t)
		}
		rows = rows[n:]
	}
}
