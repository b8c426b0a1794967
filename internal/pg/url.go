package pg

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// errMalformedURL quotes nothing, because any part of such a URL may be the password.
var errMalformedURL = errors.New("the database URL is malformed: it must start with postgres://, " +
	"and have its special characters percent-encoded, such as %40 for an @ in the password")

// ParseURL is pgxpool.ParseConfig, with errors that cannot show the password.
func ParseURL(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, file
	}
	if err != nil || misread(&config.ConnConfig.Config) {
		return nil, errMalformedURL
	}
	return config, nil
}

// HidePassword replaces a failure to connect whose text may hold part of the
// password. Other errors pass unchanged.
func HidePassword(err error) error {
	if failed, ok := errors.AsType[*pgconn.ConnectError](err); ok && misread(failed.Config) {
		return errMalformedURL
	}
	return err
}

// misread reports whether the parser has spread a password over other fields, as
// it does at an unescaped "@" or "/", or when it does not know the URL's scheme.
// The "@" that really ends the password then turns up in one of them.
func misread(config *pgconn.Config) bool {
	fields := config.Host + config.Database
	for _, fallback := range config.Fallbacks {
		fields += fallback.Host
	}
	for name, value := range config.RuntimeParams {
		_, address, _ := strings.Cut(value, "@")
		if strings.ContainsAny(name, "@:/") || strings.ContainsAny(address, ":/") {
			return true
		}
	}
	return strings.Contains(fields, "@")
}
