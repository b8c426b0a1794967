-- The steps of each shape of a definition. There is no unique key, or a saga's
-- start would wait for another transaction's. Of several rows the newest counts.
CREATE TABLE inorder.saga_definitions (
    stated_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    shape      bigint      NOT NULL,
    definition text COLLATE "C" NOT NULL,
    steps      jsonb       NOT NULL,
    -- Each signal that the saga takes, with the fields of its payload. An engine
    -- states them again when it starts, since they can change within a shape.
    signals    jsonb       NOT NULL
);
CREATE INDEX saga_definitions_by_shape ON inorder.saga_definitions (definition, shape, stated_at);

-- The definitions that running engines know. It only informs operators; no claim rests on it.
CREATE TABLE inorder.saga_engines (
    expires_at timestamptz NOT NULL,
    shape      bigint      NOT NULL,
    definition text COLLATE "C" NOT NULL,
    engine     text COLLATE "C" NOT NULL,
    PRIMARY KEY (definition, shape, engine)
) WITH (fillfactor = 50);

-- What a large saga keeps outside its row, so that a step or a message writes only
-- its own share: each branch, each branch's element, and what overflowed the inbox.
-- The lock on the saga's row covers them.
CREATE TABLE inorder.saga_parts (
    saga_id text COLLATE "C" NOT NULL,
    name    text COLLATE "C" NOT NULL,
    body    text NOT NULL,
    PRIMARY KEY (saga_id, name)
) WITH (fillfactor = 70);

-- An index of sagas.labels, as a table because building one would read every saga.
CREATE TABLE inorder.saga_labels (
    name    text COLLATE "C" NOT NULL,
    value   text COLLATE "C" NOT NULL,
    saga_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (name, value, saga_id)
);

ALTER TABLE inorder.sagas
    -- Only a saga started by a program of schema 4 has one.
    ALTER outline SET DEFAULT '',
    -- Each branch sends its commands in a stream of its own. A saga from before this
    -- column keeps to one, since an undo must follow its action in the same stream.
    ADD branch_streams boolean NOT NULL DEFAULT false,
    ADD has_parts      boolean NOT NULL DEFAULT false,
    -- It has not turned back. Only for a stuck saga does the status not say so.
    ADD goes_forward   boolean NOT NULL DEFAULT false,
    -- Its contents are gone. The row stays so that a repeated start is still no new saga.
    ADD erased         boolean NOT NULL DEFAULT false,
    -- The id of its outermost parent. It is not swept while that is unfinished.
    ADD root           text COLLATE "C",
    -- Why the last engine that took it could not advance it.
    ADD problem        text,
    ADD labels         jsonb,
    -- A hash of each signal that came with an id.
    ADD signal_ids     uuid[];
ALTER TABLE inorder.sagas ALTER branch_streams SET DEFAULT true;

-- Engines of schema 4 would misread a saga in parts, and sweep by their own
-- retention. Under these names they can neither lock a saga nor delete one.
ALTER FUNCTION inorder.saga_claim RENAME TO saga_lock_due;
ALTER FUNCTION inorder.saga_lock RENAME TO saga_lock_by_id;
ALTER FUNCTION inorder.saga_keep RENAME TO saga_lock_again;
ALTER TABLE inorder.saga_history RENAME saga_id TO saga;
DROP FUNCTION inorder.saga_save;

CREATE FUNCTION inorder.saga_definition(its_name text, its_shape bigint) RETURNS inorder.saga_definitions
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN (SELECT d FROM inorder.saga_definitions d WHERE definition = its_name AND shape = its_shape ORDER BY stated_at DESC LIMIT 1);
END $$;

-- Schema 4 kept a saga's steps in its row, one on each line. This returns those at a
-- path as saga_definitions has them, for a shape that no later program has stated.
CREATE FUNCTION inorder.saga_steps_of_schema_4(outline text, path text DEFAULT '') RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
            'name', m[2], 'kind', m[3], 'signal', m[4], 'participant', m[5], 'command', m[6],
            'undoable', m[7] IS NOT NULL, 'undo_command', m[8],
            'branches', (SELECT jsonb_agg(branch ORDER BY i)
                         FROM generate_series(1, CASE WHEN m[3] IN ('parallel', 'each') THEN lines END) i,
                              inorder.saga_steps_of_schema_4(outline, path || m[2] || '/' || i || '/') branch
                         WHERE branch IS NOT NULL))) ORDER BY n)
        FROM cardinality(string_to_array(outline, E'\n')) lines,
             string_to_table(outline, E'\n') WITH ORDINALITY t(line, n),
             regexp_match(line, '^(.*/)?([^/:]+): ([a-z-]+)(?: signal "([^"]*)"| ([^ ,]+) ([^,"]+))?(, undo(?: (.*))?)?$') m
        WHERE strpos(outline, path) > 0 AND coalesce(m[1], '') = path);
END $$;

-- Returns NULL if it started the saga, or else the definition of the one that has the id.
CREATE FUNCTION inorder.saga_create(new_id text, its_definition text, its_shape bigint, its_steps text, its_signals text,
                                    is_committed boolean, its_state text, its_trace jsonb, its_labels jsonb, its_root text,
                                    its_progress text) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    at     timestamptz := inorder.saga_now();
    holder text;
BEGIN
    LOOP
        INSERT INTO inorder.sagas (id, definition, shape, committed, state, trace, labels, root, progress, started_at, due_at)
        VALUES (new_id, its_definition, its_shape, is_committed, its_state, its_trace, its_labels, its_root, its_progress, at, at)
        ON CONFLICT DO NOTHING;
        EXIT WHEN FOUND;
        SELECT definition INTO holder FROM inorder.sagas WHERE id = new_id;
        IF FOUND THEN -- Otherwise it was swept just now.
            RETURN holder;
        END IF;
    END LOOP;
    IF NOT EXISTS (SELECT FROM inorder.saga_definitions WHERE definition = its_definition AND shape = its_shape) THEN
        INSERT INTO inorder.saga_definitions (definition, shape, steps, signals)
        VALUES (its_definition, its_shape, its_steps::jsonb, its_signals::jsonb);
    END IF;
    IF its_labels IS NOT NULL THEN
        INSERT INTO inorder.saga_labels SELECT key, value, new_id FROM jsonb_each_text(its_labels) ON CONFLICT DO NOTHING;
    END IF;
    RETURN NULL;
END $$;

-- False if another transaction has the saga locked. A parent and its child each write
-- to the other with their own row locked, so neither may wait.
CREATE FUNCTION inorder.saga_try_lock(saga_id text) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM inorder.sagas WHERE id = saga_id FOR UPDATE SKIP LOCKED;
    RETURN FOUND OR NOT EXISTS (SELECT FROM inorder.sagas WHERE id = saga_id);
END $$;

CREATE FUNCTION inorder.saga_parts_of(id text) RETURNS SETOF inorder.saga_parts
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY SELECT * FROM inorder.saga_parts WHERE saga_id = id;
END $$;

-- The parts whose names have a prefix, as a JSON object. As a subquery it would slow the reading of sagas without any.
CREATE FUNCTION inorder.saga_parts_named(id text, prefix text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT json_object_agg(name, body) FROM inorder.saga_parts_of(id) WHERE starts_with(name, prefix));
END $$;

-- Writes parts, and deletes those whose body is NULL.
CREATE FUNCTION inorder.saga_save_parts(id text, names text[], bodies text[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    FOR i IN 1 .. cardinality(names) LOOP
        IF bodies[i] IS NULL THEN
            DELETE FROM inorder.saga_parts WHERE (saga_id, name) = (id, names[i]);
        ELSE
            INSERT INTO inorder.saga_parts VALUES (id, names[i], bodies[i]) ON CONFLICT (saga_id, name) DO UPDATE SET body = excluded.body;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION inorder.saga_update(saga_id text, old_revision integer, messages_seen integer, new_status text, new_state text,
                                    new_progress text, in_parts boolean, is_committed boolean, forward boolean,
                                    new_due_at timestamptz, stalled boolean, log text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    moment timestamptz := inorder.saga_now();
BEGIN
    UPDATE inorder.sagas SET
        status = new_status, state = coalesce(new_state, state), progress = new_progress, has_parts = in_parts,
        committed = is_committed, goes_forward = forward, revision = revision + 1, inbox = '{}', due_at = new_due_at, problem = NULL,
        stalled_at = CASE WHEN stalled THEN coalesce(stalled_at, moment) END,
        finished_at = CASE WHEN new_status IN ('completed', 'compensated', 'terminated') THEN moment END
    WHERE id = saga_id AND revision = old_revision AND cardinality(inbox) = messages_seen;
    IF NOT FOUND THEN
        RAISE 'a step cannot signal or cancel its own saga; it can change the state, or refuse';
    END IF;
    IF log IS NOT NULL THEN
        INSERT INTO inorder.saga_history (saga, revision, at, entries) VALUES (saga_id, old_revision + 1, moment, log);
    END IF;
END $$;

-- Puts a message, a JSON object, in a saga's inbox. Returns NULL, or why it did not.
-- Without a message, it only says why it would not.
CREATE FUNCTION inorder.saga_deliver(target text, its_instance text, subject text, signal text, signal_id text, message text) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    hash    uuid := encode(substr(sha256(convert_to(signal || '/' || signal_id, 'UTF8')), 1, 16), 'hex');
    s       record;
    at      timestamptz;
    refusal text;
BEGIN
    SELECT instance, definition, shape, outline, status, committed, signal_kib, signal_ids, revision, erased,
           status IN ('completed', 'compensated', 'terminated') AS finished,
           status IN ('compensating', 'compensated') OR status = 'stuck' AND NOT committed AND NOT goes_forward AS turned_back,
           pg_column_size(inbox) > 2000 AS overflows
    INTO s FROM inorder.sagas WHERE id = target FOR UPDATE;
    refusal := CASE
        -- A branch's instance differs from its saga's in the last group of digits.
        WHEN NOT FOUND OR left(s.instance::text, 24) <> left(its_instance, 24) THEN 'not found'
        WHEN s.erased THEN 'finished'
        WHEN hash = ANY (s.signal_ids) THEN 'repeated'
        WHEN s.status = 'terminated' AND subject <> 'undo' THEN 'finished'
        WHEN subject = 'cancel' AND (s.committed OR s.status = 'completed') THEN 'too late'
        WHEN subject = 'cancel' AND s.turned_back THEN 'needless'
        WHEN subject = 'resume' AND s.status <> 'stuck' THEN 'not stuck'
        WHEN subject = 'signal' AND NOT coalesce((inorder.saga_definition(s.definition, s.shape)).signals ? signal,
                                                 strpos(s.outline, ' signal "' || signal || '"') > 0) THEN 'unknown signal'
        -- A call's result may have come after its undo, and a parent undoes a child that has completed.
        WHEN s.finished AND subject NOT IN ('result', 'undo') THEN 'finished'
        WHEN subject = 'signal' AND s.signal_kib >= 1000 THEN 'too many signals'
    END;
    IF refusal IS NOT NULL OR message IS NULL THEN
        RETURN refusal;
    END IF;
    IF s.overflows THEN -- Or each message would write all those before it again.
        INSERT INTO inorder.saga_parts
        SELECT id, 'inbox ' || lpad(revision::text, 10, '0'), array_to_json(inbox) FROM inorder.sagas WHERE id = target;
        UPDATE inorder.sagas SET inbox = '{}', has_parts = true, revision = revision + 1 WHERE id = target;
    END IF;
    at := inorder.saga_now();
    UPDATE inorder.sagas SET
        inbox = inbox || ('{"at":' || to_json(at) || ',' || substr(message, 2)),
        due_at = least(due_at, at), finished_at = NULL,
        signal_kib = signal_kib + CASE WHEN subject = 'signal' THEN 1 + octet_length(message) / 1024 ELSE 0 END,
        signal_ids = CASE WHEN hash IS NULL THEN signal_ids ELSE signal_ids || hash END,
        status = CASE WHEN subject NOT IN ('cancel', 'resume', 'resolve', 'terminate') THEN status
                      WHEN subject = 'cancel' OR s.turned_back THEN 'compensating' ELSE 'running' END
    WHERE id = target;
    RETURN NULL;
END $$;

-- Programs of schema 4 call this, and saga_start.
CREATE OR REPLACE FUNCTION inorder.saga_post(saga_id text, saga_instance text, subject text, name text, message text) RETURNS text
LANGUAGE sql RETURN inorder.saga_deliver(saga_id, saga_instance, subject, name, NULL, message);

-- A command on which a participant's function fails is parked, and its error names the
-- saga. That learns only that no answer came, so the error must outlast the command's expiry.
CREATE TABLE inorder.saga_command_failures (
    since          timestamptz NOT NULL,
    attempts       integer     NOT NULL,
    aggregate_type text        NOT NULL,
    event_type     text        NOT NULL,
    last_error     text        NOT NULL
);
CREATE INDEX saga_command_failures_by_time ON inorder.saga_command_failures (since);

-- Each failure that is kept deletes a few old ones, so a participant needs no sweep.
CREATE FUNCTION inorder.saga_keep_failure() RETURNS trigger
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    INSERT INTO inorder.saga_command_failures VALUES (OLD.since, OLD.attempts, OLD.aggregate_type, OLD.event_type, OLD.last_error);
    DELETE FROM inorder.saga_command_failures WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM inorder.saga_command_failures WHERE since < now() - interval '30 days' ORDER BY since LIMIT 10 FOR UPDATE SKIP LOCKED));
    RETURN NULL;
END $$;
CREATE TRIGGER saga_keep_failure AFTER DELETE ON inorder.parked FOR EACH ROW
    WHEN (OLD.aggregate_type LIKE '%.commands' AND strpos(OLD.last_error, 'saga "') > 0) EXECUTE FUNCTION inorder.saga_keep_failure();

SELECT inorder.grant_to('saga_client', 'SELECT, INSERT', 'saga_definitions', 'saga_parts', 'saga_labels');
SELECT inorder.grant_to('saga_client', 'SELECT', 'saga_engines');
-- By column, because a grant of the whole table is what marks an operator, or an engine.
SELECT inorder.grant_to('saga_client', 'INSERT (actor, note, action, subject, detail, done)', 'audit');
SELECT inorder.grant_to('saga_client', 'INSERT (saga, revision, at, entries)', 'saga_history');
SELECT inorder.grant_to('saga_engine', 'DELETE', 'saga_definitions', 'saga_labels');
SELECT inorder.grant_to('saga_engine', 'UPDATE, DELETE', 'saga_parts');
SELECT inorder.grant_to('saga_engine', 'INSERT, UPDATE, DELETE', 'saga_engines');
SELECT inorder.grant_to(job, 'SELECT, INSERT, UPDATE, DELETE', 'saga_command_failures') FROM unnest('{consumer,operator}'::text[]) job;
