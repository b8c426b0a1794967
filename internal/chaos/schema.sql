-- Both databases get these tables. The consumers use only effects.

-- The business rows. Each is written in its event's transaction, so they are the truth of what committed.
CREATE TABLE ledger (
    -- A retry that appended its event again leaves this row as it was, so the copy shows as a phantom.
    token          text   PRIMARY KEY,
    aggregate_type text   NOT NULL,
    aggregate_id   text   NOT NULL,
    version        bigint NOT NULL,
    -- Empty where the outbox chose it.
    id             text   NOT NULL,
    event_type     text   NOT NULL,
    payload        bytea  NOT NULL
);

-- One row for each effect. With no key, a double effect is stored and not refused.
CREATE TABLE effects (
    seq            bigint GENERATED ALWAYS AS IDENTITY,
    consumer       text   NOT NULL,
    aggregate_type text   NOT NULL,
    aggregate_id   text   NOT NULL,
    version        bigint NOT NULL,
    id             text   NOT NULL,
    event_type     text   NOT NULL,
    payload        bytea  NOT NULL
);

-- How many events each lane has committed, which is where it resumes.
CREATE TABLE progress (lane text PRIMARY KEY, events bigint NOT NULL);

-- The share of its events that each lane may have written by now.
CREATE TABLE pace (allowed float8 NOT NULL);
INSERT INTO pace VALUES (0);
