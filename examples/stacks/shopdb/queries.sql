-- name: CreateOrder :exec
INSERT INTO orders (id, cents) VALUES ($1, $2);

-- name: CreateInvoice :one
INSERT INTO invoices (order_id, cents) VALUES ($1, $2) RETURNING *;
