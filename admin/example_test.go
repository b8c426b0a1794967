package admin_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
)

func ExampleAdmin_Status() {
	ctx := context.Background()
	pool := must(pgxpool.New(ctx, os.Getenv("DATABASE_URL")))
	defer pool.Close()

	status, err := must(admin.New(pool, admin.Config{})).Status(ctx)
	if err != nil {
		log.Panic(err)
	}
	for _, problem := range status.Problems {
		fmt.Println(problem.What, "->", problem.Do)
	}
}

func ExampleAdmin_Backlog() {
	pool := must(pgxpool.New(context.Background(), os.Getenv("DATABASE_URL")))
	defer pool.Close()
	ops := must(admin.New(pool, admin.Config{}))

	http.HandleFunc("POST /orders", func(w http.ResponseWriter, r *http.Request) {
		if backlog, err := ops.Backlog(r.Context()); err == nil && backlog.Events > 100_000 {
			http.Error(w, "try again later", http.StatusServiceUnavailable)
			return
		}
		w.WriteHeader(http.StatusCreated)
	})
}
