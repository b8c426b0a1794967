package cursor_test

import (
	"fmt"

	"github.com/inorder/inorder/cursor"
)

func ExampleCursor_Gate() {
	at := cursor.Cursor{Next: 10}
	fmt.Println(at.Gate(9) == cursor.Passed, at.Gate(10) == cursor.Due, at.Gate(11) == cursor.Early)
	fmt.Println(cursor.Cursor{}.Gate(1) == cursor.Due)
	// Output:
	// true true true
	// true
}
