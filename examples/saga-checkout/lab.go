package main
import "context"
func runLab(context.Context, *stage, options) error { return nil }
