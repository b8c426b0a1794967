package main

import (
	"context"
	"io"

	"github.com/inorder/inorder/migrations"
)

type migrateCmd struct {
	Up  migrateUpCmd  `cmd:"" help:"Apply what is missing. Safe to run from many processes at once."`
	SQL migrateSQLCmd `cmd:"" name:"sql" help:"Print the SQL, for another migration tool. Needs no database."`
}

type migrateUpCmd struct{}

func (migrateUpCmd) Run(ctx context.Context, s *session) error {
	pool, err := s.connect(ctx)
	if err != nil {
		return err
	}
	s.progress("migrating schema %s; open transactions may keep that waiting", s.Schema)
	if err := migrations.Up(ctx, pool, s.Schema); err != nil {
		return err
	}
	version, err := migrations.Version(ctx, pool, s.Schema)
	if err != nil {
		return err
	}
	return s.show(map[string]int{"version": version}, func(p *page) { p.line("schema %s is at version %d", s.Schema, version) })
}

type migrateSQLCmd struct {
	From int `placeholder:"VERSION" help:"The version that the schema is at now; 0 for none."`
}

func (c migrateSQLCmd) Run(s *session) error {
	script, err := migrations.SQL(s.Schema, c.From)
	if err != nil {
		return err
	}
	_, err = io.WriteString(s.stdout, script)
	return err
}
