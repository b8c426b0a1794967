package admin_test

import (
	"encoding/base64"
	"encoding/hex"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/cold"
	"github.com/inorder/inorder/internal/testharness/localpg"
)

// secret is in all that is to be erased, and bystander in all that must stay.
const secret, bystander = "ada.lovelace@example.com", "charles.babbage@example.org"

// setUpErasing returns two schemas whose Admin has only the operator's rights, as the manual
// grants them. They have a server of their own, for its roles, and so that events can move.
func setUpErasing(t *testing.T) (first, second *fixture) {
	t.Parallel()
	url := testharness.Postgres(t, localpg.Options{}).URL()
	first, second = openOn(t, inordertest.NewDBAt(t, url)), openOn(t, inordertest.NewDBAt(t, url))
	manual := string(must(os.ReadFile("../docs/stacks.md")))
	first.exec(regexp.MustCompile("CREATE ROLE inorder_[^`]*").FindString(manual))
	for _, f := range []*fixture{first, second} {
		grants := regexp.MustCompile("GRANT USAGE ON SCHEMA inorder[^`]*").FindString(manual)
		f.exec(strings.NewReplacer("inorder.", f.db.Schema+".", "SCHEMA inorder", "SCHEMA "+f.db.Schema).Replace(grants))
		config := f.db.Pool.Config()
		config.ConnConfig.RuntimeParams["role"] = "inorder_operator"
		pool := must(pgxpool.NewWithConfig(t.Context(), config))
		t.Cleanup(pool.Close)
		f.Admin = must(admin.New(pool, admin.Config{Schema: f.db.Schema, Actor: "tester"}))
	}
	return first, second
}

// moveAll waits until every event is cold.
func (f *fixture) moveAll() {
	f.Helper()
	testharness.Eventually(f, "every event to move", func() bool {
		must(cold.Move(f.Context(), pg.DB{Pool: f.db.Pool, Schema: pg.Schema(f.db.Schema)}))
		return f.holds(`NOT EXISTS (SELECT FROM events)`)
	})
}

func (f *fixture) holds(condition string, args ...any) (holds bool) {
	f.Helper()
	equal(f, condition, nil, f.db.Pool.QueryRow(f.Context(), `SELECT `+condition, args...).Scan(&holds))
	return holds
}

// spellings returns text as it is and in base64, wherever it begins among the encoded bytes, and each of those in hex.
func spellings(text string) []string {
	all := []string{text}
	for skip := range 3 {
		whole := text[skip:]
		all = append(all, base64.StdEncoding.EncodeToString([]byte(whole[:len(whole)/3*3])))
	}
	for _, spelling := range all {
		all = append(all, hex.EncodeToString([]byte(spelling)))
	}
	return all
}

var copyBlock = regexp.MustCompile(`(?ms)^COPY \w+\.(\w+) \(([^)]*)\) FROM stdin;\n(.*?)^\\\.$`)

// tracesIn lists the columns of a dump that have text in any spelling.
func tracesIn(dump, text string) (columns []string) {
	has := func(value string) bool {
		return slices.ContainsFunc(spellings(text), func(spelling string) bool { return strings.Contains(value, spelling) })
	}
	for _, table := range copyBlock.FindAllStringSubmatch(dump, -1) {
		names := strings.Split(strings.ReplaceAll(table[2], `"`, ""), ", ")
		for row := range strings.Lines(table[3]) {
			for i, value := range strings.Split(row, "\t") {
				if has(value) {
					columns = append(columns, table[1]+"."+names[i])
				}
			}
		}
	}
	if has(copyBlock.ReplaceAllString(dump, "")) {
		columns = append(columns, "outside the tables")
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}
