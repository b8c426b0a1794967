package migrations_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/inorder/inorder/migrations"
)

func TestAnUpgradeLeavesTheReleasedRolesWithTheGrantsThatTheManualGivesToday(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	must(t, migrations.Up(t.Context(), w.Connect("owner"), ""))
	must(t, migrations.Up(t.Context(), w.superuser, "fresh"))
	page, err := os.ReadFile("../docs/stacks.md")
	must(t, err)
	grants := regexp.MustCompile("(?s)GRANT USAGE ON SCHEMA inorder[^`]*").Find(page)
	exec(t, w.superuser, strings.NewReplacer("inorder.", "fresh.", "SCHEMA inorder", "SCHEMA fresh").Replace(string(grants)))

	privileges := func(schema string) []string {
		return w.column(`
			SELECT concat_ws(' ', rolname, privilege, relname, (
				SELECT string_agg(attname, ', ' ORDER BY attname) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
				AND NOT has_table_privilege(r.oid, c.oid, privilege) AND has_column_privilege(r.oid, c.oid, attnum, privilege)))
			FROM pg_class c, pg_roles r, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
			WHERE relnamespace = '` + schema + `'::regnamespace AND relkind IN ('r', 'p', 'v', 'S') AND rolname ~ '^inorder_(?!owner)'
				AND CASE privilege WHEN 'DELETE' THEN has_table_privilege(r.oid, c.oid, privilege) ELSE has_any_column_privilege(r.oid, c.oid, privilege) END
			ORDER BY 1`)
	}
	if diff := cmp.Diff(privileges("inorder"), privileges("fresh")); diff != "" {
		t.Errorf("(-migrations +docs/stacks.md)\n%s", diff)
	}
}
