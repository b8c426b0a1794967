package usertx

import "testing"

var scripts = map[bool][]string{
	true: {
		"COMMIT", " commit;", "End Work", "abort", "ROLLBACK", "rollback transaction and chain", "PREPARE TRANSACTION 'x'", ";commit",
		"-- done\r\nCOMMIT", "/* a /* b */ c */commit", "BEGIN; INSERT INTO t VALUES ('a;b'); COMMIT;", "ROLLBACK TO a; ROLLBACK",
		`SELECT 'it''s', E'\'', e'a''\'', '\', "a'b", $1, $a$ $$ $a$, b$c$; end`,
		"CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END; END",
	},
	false: {
		"", ";", "SELECT 1;", "commitment", "ROLLBACK TO a", "rollback work to savepoint a;", "PREPARE p AS SELECT 1", "BEGIN",
		"SELECT '; COMMIT'", `SELECT E'\'; COMMIT'`, `SELECT 1 AS "; commit"`, "SELECT 1 -- ; COMMIT", "SELECT 1 /* /* */ ; COMMIT */",
		"DO $$ BEGIN PERFORM 1; END $$", "DO $a$ BEGIN PERFORM $$; $$; END $a$", "SELECT 1; SELECT CASE WHEN true THEN 1 END",
		"CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END", "SELECT 1; SELECT ';", `; E'\`,
	},
}

func TestOnlyStatementsThatEndATransactionAreTakenForSuch(t *testing.T) {
	for want, all := range scripts {
		for _, script := range all {
			if endsTransaction(script) != want {
				t.Errorf("endsTransaction(%q) is not %v", script, want)
			}
		}
	}
}

func FuzzCommitIsFoundAheadOfAnyText(f *testing.F) {
	for _, script := range append(scripts[true], scripts[false]...) {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		if endsTransaction(script); !endsTransaction("SELECT 1; COMMIT;" + script) {
			t.Errorf("a COMMIT is missed ahead of %q", script)
		}
	})
}
