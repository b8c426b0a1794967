package store

import (
	"time"

	"github.com/inorder/inorder/internal/pg"
)

// Slots selects the replication slots whose names begin with prefix, and the WAL that each retains.
func Slots(prefix string) pg.Statement {
	return pg.Exec(`
		SELECT slot_name::text AS name, coalesce(active_pid, 0) AS process,
		       greatest(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - restart_lsn, 0)::bigint AS retained_bytes
		FROM pg_replication_slots
		WHERE database = current_database() AND starts_with(slot_name::text, $1::text || '_') ORDER BY 1`, prefix)
}

// Server is what bears on the promises in the server's own state.
type Server struct {
	// Role is the current one, quoted for SQL.
	Role            string
	Standby, NoSync bool
	// HidesOthers means that other roles' transactions cannot be seen, for want of pg_read_all_stats.
	HidesOthers bool
}

// ReadServer reads the server's state.
func ReadServer(s *Server) pg.Statement {
	return pg.Exec(`SELECT quote_ident(current_user), pg_is_in_recovery(), current_setting('fsync') = 'off',
		EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND usesysid IS NOT NULL AND backend_type IS NULL)`,
	).Into(&s.Role, &s.Standby, &s.NoSync, &s.HidesOthers)
}

// OldTransaction is one that has been open for long. A prepared one has a Prepared name, quoted for SQL, and no process.
type OldTransaction struct {
	Process                     int32
	Prepared, Role, Application string
	Age                         time.Duration
}

// OldTransactions selects the oldest. It leaves out their statements, which may hold payloads.
func OldTransactions(age time.Duration) pg.Statement {
	return pg.Exec(`
		SELECT process, prepared, role::text, application, date_trunc('second', clock_timestamp() - since) AS age FROM (
			SELECT pid, '', usename, application_name, xact_start FROM pg_stat_activity
			WHERE datname = current_database() AND backend_type = 'client backend' AND xact_start < now() - $1::float8 * interval '1 s'
			UNION ALL
			-- No session stands behind these, so they are listed at any age that a live coordinator would not leave them.
			SELECT 0, quote_literal(gid), owner, '', prepared FROM pg_prepared_xacts
			WHERE database = current_database() AND prepared < now() - least($1::float8, 1) * interval '1 s'
		) t(process, prepared, role, application, since) ORDER BY since LIMIT 20`, age.Seconds())
}

// LackingGrants selects the privileges that the role needs, and lacks, to examine the set-up.
func LackingGrants(schema pg.Schema) pg.Statement {
	return pg.Exec(`
		SELECT privilege FROM pg_namespace n, LATERAL (
			SELECT format('USAGE ON SCHEMA %I', nspname) WHERE NOT has_schema_privilege(n.oid, 'USAGE')
			UNION ALL
			SELECT 'SELECT ON ' || string_agg(format('%I.%I', nspname, relname), ', ' ORDER BY relname) FROM pg_class c
			WHERE relnamespace = n.oid AND NOT has_table_privilege(c.oid, 'SELECT')
			  AND relname IN ('inorder_migrations', 'policy', 'relays', 'shards', 'cursors', 'holds', 'backlog_candidates') HAVING count(*) > 0
			UNION ALL
			SELECT format('EXECUTE ON FUNCTION %I.%I', nspname, proname) FROM pg_proc p
			WHERE pronamespace = n.oid AND proname = 'aggregate_hash' AND NOT has_function_privilege(p.oid, 'EXECUTE')
		) lacking(privilege) WHERE nspname = $1::name`, schema.Name())
}
