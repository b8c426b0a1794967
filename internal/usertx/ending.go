package usertx

import "strings"

// endsTransaction reports whether a statement of the script would end the transaction.
// A procedure or a DO block needs no looking into: the server refuses its COMMIT.
func endsTransaction(script string) bool {
	inFunction := false // Between BEGIN ATOMIC and its END.
	for script != "" {
		token, rest := cutToken(script)
		switch {
		case is(token, "COMMIT"), is(token, "ABORT"), is(token, "END") && !inFunction:
			return true
		case is(token, "END"):
			inFunction = false
		case is(token, "PREPARE"):
			if next, _ := cutToken(rest); is(next, "TRANSACTION") {
				return true
			}
		case is(token, "ROLLBACK"):
			next, after := cutToken(rest)
			if is(next, "WORK") || is(next, "TRANSACTION") {
				next, _ = cutToken(after)
			}
			if !is(next, "TO") {
				return true
			}
		}
		if token != ";" && !strings.Contains(strings.TrimRight(rest, "; \t\r\n"), ";") {
			return false
		}
		for token != ";" && rest != "" {
			previous := token
			token, rest = cutToken(rest)
			inFunction = inFunction || is(previous, "BEGIN") && is(token, "ATOMIC")
		}
		script = rest
	}
	return false
}

func is(token, keyword string) bool { return strings.EqualFold(token, keyword) }

// cutToken returns the first word, quoted text or other character of some SQL, and what follows it.
func cutToken(sql string) (token, rest string) {
	if sql = skipBlank(sql); sql == "" {
		return "", ""
	}
	n := 1
	switch {
	case sql[0] == '\'' || sql[0] == '"':
		n = endOf(sql, 1, sql[:1])
	case sql[0] == '$':
		for n < len(sql) && isWordByte(sql[n]) {
			n++
		}
		if n < len(sql) && sql[n] == '$' {
			n = endOf(sql, n+1, sql[:n+1])
		}
	case len(sql) > 1 && is(sql[:2], "E'"):
		for n = 2; n < len(sql) && (sql[n] != '\'' || strings.HasPrefix(sql[n:], "''")); n++ {
			if sql[n] == '\\' || sql[n] == '\'' {
				n++
			}
		}
		n = min(n+1, len(sql))
	case isWordByte(sql[0]):
		for n < len(sql) && (isWordByte(sql[n]) || sql[n] == '$') {
			n++
		}
	}
	return sql[:n], sql[n:]
}

func isWordByte(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_' || b >= 0x80
}

// endOf returns the place just after the next closing mark, or the end.
func endOf(sql string, from int, mark string) int {
	_, rest, _ := strings.Cut(sql[from:], mark)
	return len(sql) - len(rest)
}

// skipBlank skips white space and comments. Those in slashes and stars nest.
func skipBlank(sql string) string {
	for depth := 0; sql != ""; {
		switch {
		case strings.HasPrefix(sql, "/*"):
			depth, sql = depth+1, sql[2:]
		case depth > 0 && strings.HasPrefix(sql, "*/"):
			depth, sql = depth-1, sql[2:]
		case depth > 0 || sql[0] <= ' ':
			sql = sql[1:]
		case strings.HasPrefix(sql, "--"):
			sql = strings.TrimLeftFunc(sql, func(r rune) bool { return r != '\n' && r != '\r' })
		default:
			return sql
		}
	}
	return ""
}
