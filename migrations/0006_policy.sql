-- What replicas and operators have stated about where data goes and when it is
-- deleted. Replicas only add rows, so starting one can never keep less; an
-- operator replaces a setting's rows. A new schema has none, and nothing but a
-- random id is unique, so a data-only restore brings its policy along.
CREATE TABLE inorder.policy_statements (
    id        uuid        PRIMARY KEY DEFAULT gen_random_uuid(),
    stated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- A column of the view below, or 'topic'.
    setting   text COLLATE "C" NOT NULL,
    -- The aggregate type, for a topic.
    subject   text COLLATE "C" NOT NULL DEFAULT '',
    -- A retention is in microseconds, or NULL for one that is yet to be decided.
    value     text
);
CREATE INDEX policy_statements_by_setting ON inorder.policy_statements (setting, subject, stated_at);

-- Earlier releases kept the retention in each replica's settings. Any of them
-- may have been told to keep more than the default.
INSERT INTO inorder.policy_statements (setting)
SELECT unnest('{event_retention,saga_retention}'::text[])
WHERE EXISTS (SELECT FROM inorder.inorder_migrations WHERE applied_at < now());

-- Their relays did record a mapping. It is kept where they agree.
INSERT INTO inorder.policy_statements (setting, subject, value)
SELECT 'topic', key, min(value) FROM inorder.relays, jsonb_each_text(topics) GROUP BY key HAVING count(DISTINCT value) = 1;

-- A type that they published and did not map went to its own name. This reads one cursor of each type.
WITH RECURSIVE published (type) AS (
    SELECT min(aggregate_type) FROM inorder.cursors
    UNION ALL
    SELECT (SELECT min(aggregate_type) FROM inorder.cursors WHERE aggregate_type > type) FROM published WHERE type IS NOT NULL
)
INSERT INTO inorder.policy_statements (setting, subject, value)
SELECT 'topic', type, type FROM published WHERE NOT (SELECT bool_or(jsonb_exists(topics, type)) FROM inorder.relays);

-- The policy in force. Of retentions the longest holds, and of names the first.
-- A retention of NULL deletes nothing.
CREATE VIEW inorder.policy AS
WITH stated AS NOT MATERIALIZED (
    SELECT setting, value FROM inorder.policy_statements ORDER BY setting, subject, stated_at
)
SELECT (SELECT CASE count(*) WHEN 0 THEN interval '168 hours' ELSE max(value::bigint) * interval '1 microsecond' END
        FROM stated WHERE setting = 'event_retention') AS event_retention,
       EXISTS (SELECT FROM stated WHERE setting = 'archive') AS archive,
       (SELECT CASE count(*) WHEN 0 THEN interval '168 hours' ELSE max(value::bigint) * interval '1 microsecond' END
        FROM stated WHERE setting = 'saga_retention') AS saga_retention,
       (SELECT value FROM inorder.policy_statements WHERE setting = 'cluster' ORDER BY stated_at LIMIT 1) AS cluster,
       (SELECT value FROM inorder.policy_statements WHERE setting = 'outbox' ORDER BY stated_at LIMIT 1) AS outbox,
       (SELECT coalesce(jsonb_object_agg(subject, value), '{}')
        FROM (SELECT DISTINCT ON (subject) subject, value FROM inorder.policy_statements
              WHERE setting = 'topic' ORDER BY subject, stated_at) t) AS topics;

ALTER TABLE inorder.relays
    DROP COLUMN topics,
    -- It has an archive, so it may also sweep the shards of replicas that have none.
    ADD COLUMN archives  boolean NOT NULL DEFAULT false,
    -- Its broker is making it wait.
    ADD COLUMN throttled boolean NOT NULL DEFAULT false,
    -- What keeps failing, by kind, for the status to show.
    ADD COLUMN troubles  jsonb   NOT NULL DEFAULT '{}';

-- What the last reconciliation saw. Rows that were loaded since call for another.
ALTER TABLE inorder.shards ADD COLUMN reconciled_to pg_snapshot NOT NULL DEFAULT '1:1:';

-- The versions that seeding passed, which verification would otherwise take for swept.
ALTER TABLE inorder.cursors ADD COLUMN seeded int8range;

-- A hold's reason, given the version at its cursor. What went wrong is void once
-- the cursor passes that version, and the hold itself once it passes them all.
CREATE FUNCTION inorder.hold_reason(reason text, version bigint, through bigint, next bigint) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN next <= version THEN reason WHEN next <= through THEN 'behind' END;

CREATE OR REPLACE VIEW inorder.held_aggregates AS
SELECT h.aggregate_type, h.aggregate_id, standing.reason, c.next AS version, h.through,
       coalesce(e.version, h.through + 1) - c.next AS missing,
       CASE WHEN e.version = c.next THEN e.event_type ELSE '' END AS event_type,
       CASE WHEN e.version = c.next THEN e.size ELSE 0 END AS bytes,
       CASE WHEN standing.reason = h.reason THEN h.attempts ELSE 0 END AS attempts,
       CASE WHEN standing.reason = h.reason THEN h.last_error ELSE '' END AS last_error,
       h.since,
       -- Filtering on this too spares other holds their lookups.
       h.reason AS stored_reason
FROM inorder.holds h
CROSS JOIN LATERAL (SELECT coalesce((SELECT next_version FROM inorder.cursors
                                     WHERE aggregate_type = h.aggregate_type AND aggregate_id = h.aggregate_id), 1) OFFSET 0) c(next)
CROSS JOIN LATERAL (SELECT inorder.hold_reason(h.reason, h.version, h.through, c.next)) standing(reason)
LEFT JOIN LATERAL (SELECT version, event_type, size FROM inorder.events
                   WHERE hash = inorder.aggregate_hash(h.aggregate_type, h.aggregate_id) AND aggregate_type = h.aggregate_type
                     AND aggregate_id = h.aggregate_id AND version >= c.next ORDER BY version LIMIT 1) e ON true
WHERE standing.reason IS NOT NULL;

SELECT inorder.grant_to(job, 'SELECT', 'policy'), inorder.grant_to(job, 'SELECT, INSERT', 'policy_statements')
FROM unnest('{relay,saga_engine,operator}'::text[]) job;
SELECT inorder.grant_to('operator', 'DELETE', 'policy_statements');
