CREATE TABLE orders (
    id     text    PRIMARY KEY,
    status text    NOT NULL, -- placed, confirmed or cancelled
    cents  integer NOT NULL
);

-- The warehouse and the books only count and append. No key or check would
-- hide a message that took effect twice, so the audit would see it.
CREATE TABLE stock (
    sku       text    PRIMARY KEY,
    available integer NOT NULL,
    reserved  integer NOT NULL DEFAULT 0,
    shipped   integer NOT NULL DEFAULT 0
);

CREATE TABLE journal (
    line     bigint  GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    order_id text    NOT NULL,
    version  bigint  NOT NULL,
    event    text    NOT NULL,
    revenue  integer NOT NULL
);

-- The payment provider's.
CREATE TABLE charges (
    key      text    PRIMARY KEY,
    order_id text    NOT NULL,
    cents    integer NOT NULL,
    refunded boolean NOT NULL
);
