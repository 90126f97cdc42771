package postgres

import (
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const connectTimeout = 5 * time.Second

// ParseURL reads a connection string. Its error does not quote the string, in
// which a mistake may leave the password anywhere.
func ParseURL(url string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil || url == "" {
		return nil, errors.New("the Postgres URL is not valid, or names a file that cannot be read; " +
			"write postgres://USER:PASSWORD@HOST:5432/DATABASE, with special characters percent-encoded")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "skerry"
	}
	config.RuntimeParams["client_encoding"] = "UTF8"
	return config, nil
}

// The SQLSTATE codes on which this package branches.
const (
	codeNotSupported   = "0A000"
	codeReadOnly       = "25006"
	codeNoSuchSchema   = "3F000"
	codeNoPrivilege    = "42501"
	codeSyntax         = "42601"
	codeNoSuchTable    = "42P01"
	codeCancelled      = "57014"
	classAuthorization = "28"
)

// Code is the SQLSTATE of an error, or empty if it is not the server's.
func Code(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}
