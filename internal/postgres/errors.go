package postgres

import (
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

// ErrUnavailable says that the projection cannot be queried at present.
var ErrUnavailable = errors.New("SQL is unavailable (apps are unaffected)")

var errNotSetUp = fmt.Errorf("%w: ingest has not set up this database yet; check that the ingest service runs with the same --postgres", ErrUnavailable)

// QueryError is a mistake in a user's statement, or a limit that it met.
type QueryError struct {
	Message string
	// Position counts the statement's characters from 1, and is 0 if the error has no place.
	Position int
	Hint     string
}

func (e *QueryError) Error() string {
	text := e.Message
	if e.Position > 0 {
		text += fmt.Sprintf(" (at character %d)", e.Position)
	}
	if e.Hint != "" {
		text += "; " + e.Hint
	}
	return text
}

func notAQuery() *QueryError {
	return &QueryError{Message: "skerry sql is read-only", Hint: "give one SELECT statement that changes and locks nothing"}
}

func unavailable(err error) error {
	return fmt.Errorf("%w: cannot reach Postgres: %w", ErrUnavailable, err)
}

// translate tells a user's mistake from an outage.
func translate(err error) error {
	if _, ok := errors.AsType[*QueryError](err); ok {
		return err
	}
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok || refusal.SeverityUnlocalized != "ERROR":
		return unavailable(err)
	case refusal.Code == codeReadOnly:
		return notAQuery()
	}
	return &QueryError{Message: refusal.Message, Position: int(refusal.Position), Hint: refusal.Hint}
}
