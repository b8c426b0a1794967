-- What the replicas of a consumer must agree on, and what they report.

CREATE TABLE inorder.consumers (
    name       text COLLATE "C" PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- A reset raises it, deletes the consumer's cursors, parked events and losses, and winds
    -- its positions back. It first takes the advisory lock that handlers' transactions share.
    generation bigint      NOT NULL DEFAULT 1,
    -- The chosen start. An event created before it only moves its cursor, and an
    -- aggregate begins at the first version that is met.
    start_at   timestamptz,
    -- An aggregate begins at the first version that is met, whenever it was created.
    first_seen boolean     NOT NULL DEFAULT false,
    -- It ran before positions were kept here, so a partition with none carries on from the group's offset.
    adopts     boolean     NOT NULL DEFAULT false
);
INSERT INTO inorder.consumers (name, adopts) SELECT DISTINCT consumer, true FROM inorder.consumer_cursors;

-- What a replica does with an event that it has no handler for is decided here,
-- so that an older replica cannot pass over what a newer one handles.
CREATE TABLE inorder.consumer_types (
    consumer       text COLLATE "C" NOT NULL REFERENCES inorder.consumers ON DELETE CASCADE,
    aggregate_type text COLLATE "C" NOT NULL,
    -- Empty for every type that has no row of its own, other than a passed one.
    event_type     text COLLATE "C" NOT NULL,
    -- handled: some replica has had a handler, so one without it parks the event.
    -- ignored: code or an operator gave it up by name.
    -- passed:  it only counts. Nothing ever handled it, though its aggregate type has handlers.
    state          text        NOT NULL CHECK (state IN ('handled', 'ignored', 'passed')),
    -- When a replica last reported that it has the handler.
    handled_at     timestamptz,
    -- Events that were passed over. A crash may leave a few uncounted.
    passed         bigint      NOT NULL DEFAULT 0,
    -- A handler has been given an event of the type, so its name is no mistake.
    met            boolean     NOT NULL DEFAULT false,
    PRIMARY KEY (consumer, aggregate_type, event_type)
) WITH (fillfactor = 50);

-- The topics that a consumer reads. A row stays until an operator deletes it.
CREATE TABLE inorder.consumer_topics (
    consumer   text COLLATE "C" NOT NULL REFERENCES inorder.consumers ON DELETE CASCADE,
    topic      text COLLATE "C" NOT NULL,
    -- Empty if the subscriber does not say.
    group_name text COLLATE "C" NOT NULL,
    -- Whether its subscriber keeps positions.
    positioned boolean     NOT NULL,
    -- When a replica last reported.
    seen_at    timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (consumer, topic)
) WITH (fillfactor = 50);

-- Running replicas, which report every two seconds. A clean stop deletes the row.
CREATE TABLE inorder.consumer_replicas (
    consumer      text COLLATE "C" NOT NULL,
    topic         text COLLATE "C" NOT NULL,
    id            text COLLATE "C" NOT NULL,
    started_at    timestamptz NOT NULL DEFAULT now(),
    expires_at    timestamptz NOT NULL,
    -- Set once events have waited for some seconds with none finishing, as when handlers hang in every transaction.
    stalled_since timestamptz,
    PRIMARY KEY (consumer, topic, id),
    FOREIGN KEY (consumer, topic) REFERENCES inorder.consumer_topics ON DELETE CASCADE
) WITH (fillfactor = 50);

-- How far each partition has been read. A position is written after the effects
-- below it, in the same database, so a restore takes both back together.
CREATE TABLE inorder.consumer_positions (
    consumer     text COLLATE "C" NOT NULL,
    topic        text COLLATE "C" NOT NULL,
    partition    integer     NOT NULL,
    topic_id     text        NOT NULL DEFAULT '',
    -- NULL, like the columns after it, until a replica has read the partition.
    next_offset  bigint,
    leader_epoch integer,
    -- The partition's end, and when the broker said so.
    end_offset   bigint,
    end_read_at  timestamptz,
    -- Every record that reached the partition before this is below next_offset.
    read_through timestamptz,
    -- The topic's. NULL if it is unknown, or for ever.
    retention    interval,
    -- When the row was made, until a replica saves it.
    saved_at     timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (consumer, topic, partition),
    FOREIGN KEY (consumer, topic) REFERENCES inorder.consumer_topics ON DELETE CASCADE
) WITH (fillfactor = 30);

-- Records that were gone before the consumer read them. A row stays until
-- verification finds nothing missing, or an operator accepts the loss.
CREATE TABLE inorder.consumer_losses (
    consumer    text COLLATE "C" NOT NULL REFERENCES inorder.consumers ON DELETE CASCADE,
    topic       text COLLATE "C" NOT NULL,
    partition   integer     NOT NULL,
    cause       text        NOT NULL,
    -- The position that was given up, and where reading went on.
    from_offset bigint      NOT NULL,
    to_offset   bigint      NOT NULL,
    at          timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (consumer, topic, partition, cause, from_offset, to_offset)
);

-- Consumers of schema 4 would pass over what others handle. Without this column they fail, and ack nothing.
ALTER TABLE inorder.consumer_cursors RENAME was_id TO was_last_id;
ALTER TABLE inorder.consumer_cursors
    -- The outbox whose events these are, if their records said. Versions below
    -- outbox_from came from another, before the producer moved.
    ADD outbox        text   NOT NULL DEFAULT '',
    ADD outbox_from   bigint NOT NULL DEFAULT 1,
    -- The version at which the consumer began. Earlier ones were never applied.
    ADD first_version bigint NOT NULL DEFAULT 1,
    -- The last applied version that no previous id ties to what followed, so that a fork there could not show.
    ADD uncompared    bigint,
    -- The consumer's start, if the aggregate began before it. It tells a replica that remembers another of the reset.
    ADD start_at      timestamptz;

-- It is volatile so as to see a reset that its caller's statement has waited for.
CREATE FUNCTION inorder.start_of(consumer text) RETURNS timestamptz LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN (SELECT start_at FROM inorder.consumers WHERE name = consumer);
END $$;

-- unhandled: it is owed to a handler that the replica lacked. It has no next_try; a replica that can take it finds it by type.
-- conflict:  another outbox wrote it, under an aggregate's name that is in use. It waits for an operator.
-- To hand a consumer an event, insert it as shelved, with the cause 'gap', an empty topic and a next_try.
ALTER TABLE inorder.parked
    ADD outbox text NOT NULL DEFAULT '',
    DROP CONSTRAINT parked_cause_check,
    ADD CONSTRAINT parked_cause_check CHECK (cause IN ('gap', 'failed', 'fork', 'unhandled', 'conflict')) NOT VALID;
CREATE INDEX parked_unhandled ON inorder.parked (topic, consumer, aggregate_type, event_type)
    WHERE cause = 'unhandled' AND next_try IS NULL;
-- Failed events are claimed apart from the others, so that neither kind waits behind many of the other.
DROP INDEX inorder.parked_by_next_try;
CREATE INDEX parked_failed ON inorder.parked (topic, consumer, next_try) WHERE next_try IS NOT NULL AND cause = 'failed';
CREATE INDEX parked_due ON inorder.parked (topic, consumer, next_try) WHERE next_try IS NOT NULL AND cause <> 'failed';

-- Whether an event must wait for a replica that has its handler.
CREATE FUNCTION inorder.is_owed(consumer text, aggregate_type text, event_type text) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    marks constant text := E' \t\r\n"''_-.:/';
BEGIN
    RETURN (SELECT coalesce(bool_or(t.state = 'handled') FILTER (WHERE t.event_type = event_type),
                            -- A handler whose type differs only in case, spaces, quotes or punctuation was meant for it.
                            bool_or(true) FILTER (WHERE t.state = 'handled'
                                AND translate(lower(t.event_type), marks, '') = translate(lower(event_type COLLATE "C"), marks, '')),
                            bool_or(t.state = 'handled') FILTER (WHERE t.event_type = ''),
                            NOT bool_or(t.state = 'handled'), true)
            FROM inorder.consumer_types t
            WHERE t.consumer = consumer AND t.aggregate_type = aggregate_type AND t.state <> 'passed');
END $$;

-- Each version is a lookup of its own. As "= ANY" they would filter all that the aggregate has parked.
DROP FUNCTION inorder.parked_among;
CREATE FUNCTION inorder.parked_among(consumer text, aggregate_type text, aggregate_id text, versions bigint[])
RETURNS TABLE (version bigint, id text, attempts integer, adopted boolean, shelved boolean, disputed boolean)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
BEGIN
    RETURN QUERY
    SELECT p.* FROM unnest(versions) wanted(version), LATERAL (
        SELECT p.version, p.id, p.attempts, p.adopted, p.shelved, p.cause IN ('fork', 'conflict') FROM inorder.parked p
        WHERE p.consumer = consumer AND p.aggregate_type = aggregate_type AND p.aggregate_id = aggregate_id
          AND p.version = wanted.version OFFSET 0) p;
END $$;

SELECT inorder.grant_to('consumer', 'SELECT, INSERT', 'epoch', 'consumers', 'consumer_losses');
SELECT inorder.grant_to('consumer', 'SELECT', 'policy'); -- A Service finds its consumers' topics there.
SELECT inorder.grant_to('consumer', 'UPDATE (first_seen)', 'consumers');
SELECT inorder.grant_to('consumer', 'SELECT, INSERT, UPDATE', 'consumer_types', 'consumer_topics');
SELECT inorder.grant_to('consumer', 'SELECT, INSERT, UPDATE, DELETE', 'consumer_replicas', 'consumer_positions');
SELECT inorder.grant_to('operator', 'INSERT, UPDATE, DELETE', 'consumers', 'consumer_types', 'consumer_topics', 'consumer_positions',
                        'consumer_losses', 'consumer_cursors', 'parked');
