-- An upgrade first locks all that it names, so that nothing after this waits.
--
-- Writers take those tables in any order, and a deadlock fails whichever side looks
-- for it first. So this lets go of everything before anybody would look, and tries
-- again with the busy table first, until it has learned the writers' order.
DO $$
DECLARE
    home      regnamespace := (SELECT typnamespace FROM pg_type WHERE oid = pg_typeof(NULL::inorder.epoch));
    look      interval     := current_setting('deadlock_timeout');
    usual     text         := current_setting('lock_timeout');
    -- How long an attempt waits for a table. It grows, to outlast slow transactions.
    patience  interval     := '50 ms';
    let_go_at timestamptz;
    busy      regclass;
    targets   regclass[]   := ARRAY(
        SELECT oid FROM pg_class WHERE relnamespace = home AND relkind IN ('r', 'v') AND relname = ANY ('{@names}') ORDER BY oid);
BEGIN
    FOR attempt IN 1 .. 50 LOOP
        BEGIN
            let_go_at := NULL;
            FOREACH busy IN ARRAY targets LOOP
                PERFORM set_config('lock_timeout',
                    greatest(1, round(1000 * extract(epoch FROM least(let_go_at - clock_timestamp(), patience))))::text, true);
                -- This changes nothing. LOCK would also take the tables under a view.
                EXECUTE (SELECT format('ALTER TABLE %s OWNER TO %s', busy, relowner::regrole) FROM pg_class WHERE oid = busy);
                IF let_go_at IS NULL THEN
                    -- A waiter looks once, when it has waited for deadlock_timeout.
                    SELECT least(clock_timestamp(), min(waitstart)) + look / 2 INTO let_go_at
                    FROM pg_locks WHERE waitstart > clock_timestamp() - look;
                END IF;
            END LOOP;
            PERFORM set_config('lock_timeout', usual, true);

            -- New objects belong to the owner of the old ones, whoever migrates.
            PERFORM set_config('inorder_upgrade.role', current_setting('role'), true);
            PERFORM set_config('role', pg_get_userbyid(relowner), true) FROM pg_class WHERE relnamespace = home AND relname = 'epoch';
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            targets := busy || array_remove(targets, busy);
            PERFORM pg_sleep_for(patience);
            patience := least(patience * 1.2, '2 s');
        END;
    END LOOP;
    RAISE lock_not_available USING MESSAGE = format(
        '%s stayed in use, by the processes %s; end their transactions, and migrate again',
        busy, ARRAY(SELECT DISTINCT pid FROM pg_locks WHERE relation = busy AND granted
                    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())));
END $$;
