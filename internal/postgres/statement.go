package postgres

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// maxCuts bounds the search for the semicolon that ends a statement.
const maxCuts = 16

// Postgres marks as volatile every function that has an effect or runs SQL from
// a string. Some, such as pg_terminate_backend on another query of the same
// role, need no privilege and work in a read-only transaction.
const volatileFunctions = `
SELECT DISTINCT lower(proname) FROM pg_catalog.pg_proc
WHERE provolatile = 'v' AND strpos($1, lower(proname)) > 0
  AND NOT (pronamespace = 'pg_catalog'::regnamespace AND proname = ANY ($2))
ORDER BY 1`

var harmlessFunctions = []string{
	"random", "random_normal", "gen_random_uuid", "clock_timestamp", "timeofday", "pg_sleep", "system", "bernoulli",
	"pg_database_size", "pg_relation_size", "pg_table_size", "pg_indexes_size", "pg_total_relation_size",
}

// statement is a user's query, wrapped so that Postgres renders each value as JSON.
type statement struct {
	columns []string
	sql     string
}

// vet has Postgres parse the text, runs none of it, and accepts only one plain query.
func vet(ctx context.Context, conn *pgx.Conn, text string) (statement, error) {
	described, textErr := conn.PgConn().Prepare(ctx, "", text, nil)
	if code := Code(textErr); textErr != nil && (code == "" || code == codeSyntax) {
		return statement{}, textErr
	}
	query, err := asSubquery(ctx, conn.PgConn(), text)
	switch {
	case err != nil:
		return statement{}, err
	case textErr != nil:
		return statement{}, textErr
	case len(described.ParamOIDs) > 0:
		return statement{}, &QueryError{Message: "the statement has parameters such as $1", Hint: "write their values in their place"}
	}

	columns := make([]string, len(described.Fields))
	var aliases, values []string
	for i, field := range described.Fields {
		columns[i] = field.Name
		aliases = append(aliases, fmt.Sprintf("c%d", i))
		values = append(values, fmt.Sprintf("pg_catalog.to_json(c%d)", i))
	}
	if len(aliases) > 0 {
		query += "(" + strings.Join(aliases, ",") + ")"
	}
	return statement{columns: columns, sql: "SELECT " + strings.Join(values, ",") + " FROM " + query}, nil
}

// asSubquery turns text that parses as one statement into an item for FROM.
// Postgres allows only queries there, and none that holds a write.
func asSubquery(ctx context.Context, conn *pgconn.PgConn, text string) (string, error) {
	for range maxCuts {
		text = strings.TrimRight(text, "; \t\r\n")
		subquery := "(" + text + "\n) AS q"
		_, err := conn.Prepare(ctx, "", "SELECT FROM "+subquery, nil)
		code := Code(err)
		if err != nil && code == "" {
			return "", err
		}
		if code == codeNotSupported && strings.Contains(err.Error(), "WITH") {
			break
		}
		if code != codeSyntax {
			return subquery, nil
		}
		// A comment may follow the closing semicolon, and may hold semicolons itself.
		cut := strings.LastIndexByte(text, ';')
		if cut < 0 {
			break
		}
		text = text[:cut]
	}
	return "", notAQuery()
}

// checkFunctions refuses text that names a volatile function. It looks in
// strings and comments too, so it need not agree with Postgres on where they end.
func checkFunctions(ctx context.Context, conn *pgx.Conn, text string) error {
	text = strings.ToLower(text)
	if strings.Contains(text, `u&"`) {
		return &QueryError{Message: `skerry sql does not take names with Unicode escapes (U&"...")`, Hint: "write the characters themselves"}
	}
	rows, _ := conn.Query(ctx, volatileFunctions, text, harmlessFunctions) // CollectRows reports the error
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	for _, name := range names {
		if regexp.MustCompile(`(^|[^a-z_])` + regexp.QuoteMeta(name) + `($|[^a-z0-9_])`).MatchString(text) {
			return &QueryError{
				Message: fmt.Sprintf("skerry sql is read-only, and the function %s may have side effects", name),
				Hint:    "leave that name out, also of strings and comments",
			}
		}
	}
	return nil
}
