version: "2"
sql:
  - engine: postgresql
    schema: shopdb/schema.sql
    queries: shopdb/queries.sql
    gen:
      go:
        package: shopdb
        out: shopdb
