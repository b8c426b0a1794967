-- What was erased. Kafka still has those events, and so may another database, so they can come again.
CREATE TABLE inorder.erasures (
    erased_at      timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- The last version that this database had met. To the consumers that it waited for, later ones are new.
    through        bigint      NOT NULL,
    -- They were appended here, so there was no later version, in the topic or anywhere.
    own            boolean     NOT NULL DEFAULT false,
    -- None of them was created later. After a fork, a new event can have an erased one's version.
    created_by     timestamptz NOT NULL,
    -- Empty where the id is a saga's instance, for its records that came without headers.
    aggregate_type text COLLATE "C" NOT NULL,
    aggregate_id   text COLLATE "C" NOT NULL,
    PRIMARY KEY (aggregate_type, aggregate_id, erased_at)
);
-- Consumers look up no event that is newer than all of these.
CREATE INDEX erasures_by_creation ON inorder.erasures (created_by);

-- When it was first run, or last reset.
ALTER TABLE inorder.consumers ADD began_at timestamptz NOT NULL DEFAULT now();
-- When the type last became handled.
ALTER TABLE inorder.consumer_types ADD began_at timestamptz NOT NULL DEFAULT now();
-- When the consumer began to read the topic.
ALTER TABLE inorder.consumer_topics ADD began_at timestamptz NOT NULL DEFAULT now();

-- When an event was first erased, or NULL.
CREATE FUNCTION inorder.erased_at(aggregate_type text, aggregate_id text, version bigint, created_at timestamptz) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
#variable_conflict use_variable
BEGIN
    RETURN (SELECT min(e.erased_at) FROM (
                SELECT * FROM inorder.erasures e WHERE e.aggregate_type = aggregate_type AND e.aggregate_id = aggregate_id OFFSET 0) e
            WHERE version <= e.through AND created_at <= e.created_by);
END $$;

-- Whether an event was erased before the consumer began to take such events: before its start, its topic or its handler.
-- Nothing waited for it then, so the topic may have had versions that the erasure never met, and only their age tells.
-- What was erased later it may have yet to apply, such as the event that tells it to forget the customer.
CREATE FUNCTION inorder.erased_before(consumer text, topic text, aggregate_type text, aggregate_id text, event_type text,
                                      version bigint, created_at timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    erased timestamptz := (SELECT min(e.erased_at) FROM (
            SELECT * FROM inorder.erasures e WHERE e.aggregate_type = aggregate_type AND e.aggregate_id = aggregate_id OFFSET 0) e
        WHERE (version <= e.through OR NOT e.own) AND created_at <= e.created_by);
BEGIN
    IF erased IS NULL THEN
        RETURN false;
    END IF;
    RETURN erased < greatest(
        (SELECT c.began_at FROM inorder.consumers c WHERE c.name = consumer),
        (SELECT coalesce(min(t.began_at), 'infinity') FROM inorder.consumer_topics t WHERE t.consumer = consumer AND t.topic = topic
         HAVING topic <> ''),
        (SELECT coalesce(min(t.began_at), 'infinity') FROM inorder.consumer_types t
         WHERE t.consumer = consumer AND t.state = 'handled' AND t.aggregate_type IN (aggregate_type, '') AND t.event_type IN (event_type, '')));
END $$;

-- The key of an advisory lock. Whoever parks or sets aside shares it, and an erasure takes it alone.
-- So either the erasure sees the new row, or the row's trigger sees the erasure.
CREATE FUNCTION inorder.erasure_lock() RETURNS integer
LANGUAGE sql STABLE
RETURN pg_typeof(NULL::inorder.cold_event)::oid::integer;

-- An erased event is parked as a marker, whoever parks it.
CREATE FUNCTION inorder.park_erased() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(inorder.erasure_lock(), 0);
    IF inorder.erased_at(NEW.aggregate_type, NEW.aggregate_id, 0, NEW.created_at) IS NULL THEN -- Most events need only this lookup.
        RETURN NEW;
    END IF;
    IF inorder.erased_at(NEW.aggregate_type, NEW.aggregate_id, NEW.version, NEW.created_at) IS NOT NULL
       OR inorder.erased_before(NEW.consumer, NEW.topic, NEW.aggregate_type, NEW.aggregate_id, NEW.event_type, NEW.version, NEW.created_at)
    THEN
        NEW.event_type := 'inorder:skipped';
        NEW.headers    := '{}';
        NEW.payload    := '';
        NEW.last_error := '';
        IF NEW.cause IN ('failed', 'unhandled') THEN -- A marker needs no handler.
            NEW.cause    := 'gap';
            NEW.attempts := 0;
            NEW.next_try := clock_timestamp();
        END IF;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER park_erased BEFORE INSERT OR UPDATE OF payload ON inorder.parked FOR EACH ROW EXECUTE FUNCTION inorder.park_erased();

-- What a set-aside record's headers say that it is. Its version is 0 if they give none.
CREATE FUNCTION inorder.named_event(headers bytea[], OUT aggregate_type text, OUT aggregate_id text, OUT version bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT min(convert_from(value, 'UTF8')) FILTER (WHERE name = 'aggregate_type'),
           min(convert_from(value, 'UTF8')) FILTER (WHERE name = 'aggregate_id'),
           coalesce(min(substring(encode(value, 'escape') FROM '^[0-9]{1,18}$')::bigint) FILTER (WHERE name = 'aggregate_version'), 0)
    INTO aggregate_type, aggregate_id, version
    FROM generate_series(1, cardinality(headers), 2) i, LATERAL (SELECT headers[i], headers[i + 1]) h(name, value);
EXCEPTION WHEN character_not_in_repertoire THEN -- No aggregate has such a name.
END $$;

-- A record of an erased event or saga is not kept. It moves no cursor, so it needs no marker.
CREATE FUNCTION inorder.drop_erased() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(inorder.erasure_lock(), 0);
    IF (SELECT inorder.erased_at(aggregate_type, aggregate_id, version, '-infinity') FROM inorder.named_event(NEW.headers)) IS NOT NULL
       OR inorder.erased_at('', substring(encode(NEW.payload, 'escape') FROM '"instance"[[:space:]]*:[[:space:]]*"([0-9a-f-]{36})"'), 0, '-infinity') IS NOT NULL
    THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER drop_erased BEFORE INSERT ON inorder.set_aside FOR EACH ROW EXECUTE FUNCTION inorder.drop_erased();

SELECT inorder.grant_to('consumer', 'SELECT', 'erasures');
SELECT inorder.grant_to('operator', 'INSERT', 'erasures');
SELECT inorder.grant_to('operator', 'UPDATE (events, bytes)', 'blocks');
SELECT inorder.grant_to('operator', 'UPDATE (digest)', 'given_ids');
SELECT inorder.grant_to('operator', 'UPDATE (note)', 'audit');
SELECT inorder.grant_to('operator', 'UPDATE (reply)', 'saga_commands');
SELECT inorder.grant_to('operator', 'DELETE', 'saga_history', 'saga_parts', 'saga_labels', 'saga_replies');
