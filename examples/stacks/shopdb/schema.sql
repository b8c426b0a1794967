CREATE TABLE orders (id text PRIMARY KEY, cents bigint NOT NULL);
CREATE TABLE invoices (
    id        bigserial   PRIMARY KEY,
    order_id  text        NOT NULL,
    cents     bigint      NOT NULL,
    issued_at timestamptz NOT NULL DEFAULT now()
);
