-- Every saga deadline is in the database's time. Package sagatest replaces this
-- function, in a schema of its own, with a clock that tests control.
CREATE FUNCTION inorder.saga_now() RETURNS timestamptz
LANGUAGE sql VOLATILE
RETURN clock_timestamp();

-- A waiting saga is this row and nothing else. Its lock is the only claim on it,
-- so a replica that dies frees its sagas at once. Going from one local step to
-- the next changes no indexed column, and pages leave room for such updates.
CREATE TABLE inorder.sagas (
    -- Random. It names the saga's streams, so that no two databases number the same one.
    instance    uuid        NOT NULL DEFAULT gen_random_uuid(),
    started_at  timestamptz NOT NULL,
    -- When an engine should next look. NULL while only a message can move the saga.
    due_at      timestamptz,
    -- Since when engines have been putting off work that is due, which moves due_at on.
    stalled_at  timestamptz,
    finished_at timestamptz,
    -- A hash of the outline. An engine takes only sagas of the shapes that it knows.
    shape       bigint      NOT NULL,
    revision    integer     NOT NULL DEFAULT 0,
    -- KiB of signals received, each rounded up. They are kept in this row, so they are bounded.
    signal_kib  integer     NOT NULL DEFAULT 0,
    -- Past the point of no return.
    committed   boolean     NOT NULL,
    id          text COLLATE "C" PRIMARY KEY,
    definition  text COLLATE "C" NOT NULL,
    -- The steps that it was started with, one on each line.
    outline     text        NOT NULL,
    status      text        NOT NULL DEFAULT 'running',
    -- JSON, as text because jsonb rewrites numbers and refuses an escaped NUL.
    state       text        NOT NULL,
    progress    text        NOT NULL DEFAULT '{}',
    -- The W3C headers of the span that started it, if any. Its steps continue that trace.
    trace       jsonb,
    -- Replies, results, signals and requests that no engine has seen yet, as JSON.
    inbox       text[]      NOT NULL DEFAULT '{}'
) WITH (fillfactor = 70);
CREATE INDEX sagas_by_due_time ON inorder.sagas (definition, shape, due_at) WHERE finished_at IS NULL;
CREATE INDEX sagas_by_finish ON inorder.sagas (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX sagas_stuck ON inorder.sagas (id) WHERE status = 'stuck';

-- What each of a saga's transactions did, as a JSON array.
CREATE TABLE inorder.saga_history (
    at       timestamptz NOT NULL,
    revision integer     NOT NULL,
    saga_id  text COLLATE "C" NOT NULL,
    entries  text        NOT NULL,
    PRIMARY KEY (saga_id, revision)
);

-- A participant's record of each command that it took. Rows stay for ever: an
-- undo may come at any time, and a missing row tells it that there is nothing to undo.
CREATE TABLE inorder.saga_commands (
    received_at timestamptz NOT NULL DEFAULT now(),
    id          text COLLATE "C" PRIMARY KEY,
    -- deferred, done, refused or undone
    status      text NOT NULL,
    participant text NOT NULL,
    name        text NOT NULL,
    reply_to    text NOT NULL,
    -- JSON. While the reply is deferred, only the fields that name the command.
    reply       text NOT NULL
);

-- The statements below share transactions with users' queries. As functions
-- they can keep to their indexes, whatever the statistics said when they were
-- planned, without changing how anything else is planned.

-- Returns NULL if it started the saga, or else the definition of the one that has the id.
CREATE FUNCTION inorder.saga_start(saga_id text, saga_definition text, saga_shape bigint, saga_outline text,
                                   saga_committed boolean, saga_state text, saga_trace jsonb) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    at     timestamptz := inorder.saga_now();
    holder text;
BEGIN
    LOOP
        INSERT INTO inorder.sagas (id, definition, shape, outline, committed, state, trace, started_at, due_at)
        VALUES (saga_id, saga_definition, saga_shape, saga_outline, saga_committed, saga_state, saga_trace, at, at)
        ON CONFLICT DO NOTHING;
        EXIT WHEN FOUND;
        SELECT definition INTO holder FROM inorder.sagas WHERE id = saga_id;
        EXIT WHEN FOUND; -- Otherwise it was swept just now.
    END LOOP;
    RETURN holder;
END $$;

CREATE FUNCTION inorder.saga_get(saga_id text) RETURNS SETOF inorder.sagas
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY SELECT * FROM inorder.sagas WHERE id = saga_id;
END $$;

-- Locks the saga that has been due for longest, of the first definition that has one.
-- For the very first, it looks no further back than since.
CREATE FUNCTION inorder.saga_claim(definitions text[], shapes bigint[], since timestamptz) RETURNS SETOF inorder.sagas
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    at timestamptz := inorder.saga_now();
BEGIN
    FOR i IN 1 .. cardinality(definitions) LOOP
        RETURN QUERY SELECT * FROM inorder.sagas
            WHERE definition = definitions[i] AND shape = shapes[i] AND due_at BETWEEN since AND at AND finished_at IS NULL
            ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED;
        EXIT WHEN FOUND;
        since := '-infinity';
    END LOOP;
END $$;

CREATE FUNCTION inorder.saga_lock(saga_id text) RETURNS SETOF inorder.sagas
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY SELECT * FROM inorder.sagas WHERE id = saga_id FOR UPDATE;
END $$;

-- Locks a saga again if it is still as the caller saved it, which spares reading
-- it. Returns the time, or else NULL.
CREATE FUNCTION inorder.saga_keep(saga_id text, saved_revision integer, saved_due_at timestamptz) RETURNS timestamptz
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM inorder.sagas
    WHERE id = saga_id AND revision = saved_revision AND due_at = saved_due_at AND cardinality(inbox) = 0
    FOR UPDATE SKIP LOCKED;
    RETURN CASE WHEN FOUND THEN inorder.saga_now() END;
END $$;

CREATE FUNCTION inorder.saga_save(saga_id text, new_revision integer, new_status text, new_state text, new_progress text,
                                  new_committed boolean, new_due_at timestamptz, stalled boolean, messages_seen integer,
                                  log text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    moment timestamptz := inorder.saga_now();
BEGIN
    UPDATE inorder.sagas SET
        status = new_status, state = coalesce(new_state, state), progress = new_progress, committed = new_committed,
        revision = new_revision, inbox = '{}', due_at = new_due_at,
        stalled_at = CASE WHEN stalled THEN coalesce(stalled_at, moment) END,
        finished_at = CASE WHEN new_status IN ('completed', 'compensated') THEN moment END
    WHERE id = saga_id AND cardinality(inbox) = messages_seen;
    IF NOT FOUND THEN
        RAISE 'a step cannot signal or cancel its own saga; it can change the state, or refuse';
    END IF;
    IF log IS NOT NULL THEN
        INSERT INTO inorder.saga_history (saga_id, revision, at, entries) VALUES (saga_id, new_revision, moment, log);
    END IF;
END $$;

-- Puts a message, a JSON object, in a saga's inbox. Returns NULL, or why it did not.
CREATE FUNCTION inorder.saga_post(saga_id text, saga_instance text, subject text, name text, message text) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    s       record;
    at      timestamptz;
    problem text;
BEGIN
    SELECT instance, status, committed, signal_kib, outline INTO s FROM inorder.sagas WHERE id = saga_id FOR UPDATE;
    problem := CASE
        WHEN NOT FOUND OR s.instance::text <> saga_instance THEN 'not found'
        WHEN subject = 'cancel' AND (s.committed OR s.status = 'completed') THEN 'too late'
        WHEN subject = 'cancel' AND s.status <> 'running' THEN 'needless'
        WHEN subject = 'resume' AND s.status <> 'stuck' THEN 'not stuck'
        WHEN subject = 'signal' AND strpos(s.outline, ' signal "' || name || '"') = 0 THEN 'unknown signal'
        -- A call's result is heard even then: it may have come after its undo.
        WHEN subject <> 'result' AND s.status IN ('completed', 'compensated') THEN 'finished'
        WHEN subject = 'signal' AND s.signal_kib >= 1000 THEN 'too many signals'
    END;
    IF problem IS NULL THEN
        at := inorder.saga_now();
        UPDATE inorder.sagas SET
            inbox = inbox || ('{"at":' || to_json(at) || ',' || substr(message, 2)),
            due_at = least(due_at, at), finished_at = NULL,
            signal_kib = signal_kib + CASE WHEN subject = 'signal' THEN 1 + octet_length(message) / 1024 ELSE 0 END,
            status = CASE WHEN subject NOT IN ('cancel', 'resume') THEN status
                          WHEN committed THEN 'running' ELSE 'compensating' END
        WHERE id = saga_id;
    END IF;
    RETURN problem;
END $$;

CREATE FUNCTION inorder.saga_command(command_id text) RETURNS SETOF inorder.saga_commands
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY SELECT * FROM inorder.saga_commands WHERE id = command_id FOR UPDATE;
END $$;

CREATE FUNCTION inorder.saga_settle(command_id text, new_status text, its_participant text, its_name text,
                                    its_reply_to text, new_reply text, undoes text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    INSERT INTO inorder.saga_commands (id, status, participant, name, reply_to, reply)
    VALUES (command_id, new_status, its_participant, its_name, its_reply_to, new_reply)
    ON CONFLICT (id) DO UPDATE SET status = excluded.status, reply = excluded.reply;
    IF undoes IS NOT NULL THEN
        UPDATE inorder.saga_commands SET status = 'undone' WHERE id = undoes;
    END IF;
END $$;
