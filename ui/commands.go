package ui

import (
	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/shell"
)

func (h *handler) command(words ...string) string { return shell.Command(h.db.Schema, words...) }

// resume says what to do about a stuck saga.
func (h *handler) resume(id string) []admin.Advice {
	return []admin.Advice{{Words: "remove the cause, and run", Command: h.command(append([]string{"sagas", "resume"}, shell.Operands(id)...)...)}}
}
