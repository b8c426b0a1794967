-- An aggregate's hash is taken over the bytes of its name. In any other encoding
-- a dump converts those bytes, after which the aggregate's versions start again.
DO $$ BEGIN
    IF current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII') THEN
        RAISE feature_not_supported USING MESSAGE = format(
            'the database''s encoding is %s, and inorder needs UTF8; create one with ENCODING ''UTF8'' (see docs/upgrading.md)',
            current_setting('server_encoding'));
    END IF;
END $$;

-- A program knows the migrations up to some version. It also runs on a newer
-- schema, if each later row has an oldest_program no higher than that version.
-- A migration sets its own row. NULL admits no older program.
ALTER TABLE inorder.inorder_migrations ADD COLUMN oldest_program integer;

-- This stops the relays of version 4, which would delete events by their own
-- settings. They cannot begin another epoch, because they rely on the default.
DELETE FROM inorder.epoch;
ALTER TABLE inorder.epoch ALTER COLUMN token DROP DEFAULT;

-- Migrations call this to extend the roles of docs/stacks.md to new tables, views,
-- sequences and functions. Whoever may monitor may also read each of those tables.
--
-- Roles can have any name, so each job is known by a privilege that it needs.
CREATE FUNCTION inorder.grant_to(job text, privileges text, VARIADIC objects text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    home    regnamespace := (SELECT typnamespace FROM pg_type WHERE oid = pg_typeof(NULL::inorder.epoch));
    mark    text[] := CASE job
        WHEN 'writer'      THEN '{INSERT,events}'
        WHEN 'relay'       THEN '{UPDATE,positions}'
        WHEN 'consumer'    THEN '{INSERT,set_aside}'
        WHEN 'saga_client' THEN '{INSERT,sagas}'
        WHEN 'saga_engine' THEN '{INSERT,saga_history}'
        WHEN 'participant' THEN '{INSERT,saga_commands}'
        WHEN 'monitor'     THEN '{SELECT,audit}'
        WHEN 'operator'    THEN '{INSERT,audit}'
    END;
    object  text;
    kind    text;
    grantee text;
BEGIN
    IF mark IS NULL THEN
        RAISE 'there is no job "%"', job;
    END IF;
    FOREACH object IN ARRAY objects LOOP
        SELECT CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END INTO kind FROM pg_class WHERE relnamespace = home AND relname = object
        UNION ALL SELECT 'ROUTINE' FROM pg_proc WHERE pronamespace = home AND proname = object;
        IF NOT FOUND THEN
            RAISE 'there is no object "%"', object;
        END IF;
        FOR grantee IN
            SELECT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
            FROM pg_class c, aclexplode(c.relacl) a
            WHERE c.relnamespace = home AND c.relname = mark[2] AND a.privilege_type = mark[1] AND a.grantee <> c.relowner
        LOOP
            EXECUTE format('GRANT %s ON %s %s.%I TO %s', privileges, kind, home, object, grantee);
        END LOOP;
        IF kind = 'TABLE' AND job <> 'monitor' THEN
            PERFORM inorder.grant_to('monitor', 'SELECT', object);
        END IF;
    END LOOP;
END $$;
