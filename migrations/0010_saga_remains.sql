-- An instance is the key of a saga's streams, and its time begins each command id.
-- Rows under those keys stay for ever, so their indexes should grow at one end.
ALTER TABLE inorder.sagas ALTER COLUMN instance SET DEFAULT inorder.new_id()::uuid;

-- The replies to commands that will never be sent again. Relays delete them after the
-- saga retention. The row in saga_commands stays, since an undo may still come.
CREATE TABLE inorder.saga_replies (
    stored_at timestamptz NOT NULL DEFAULT now(),
    id        text COLLATE "C" PRIMARY KEY,
    reply     text NOT NULL
);
CREATE INDEX saga_replies_by_age ON inorder.saga_replies (stored_at);

CREATE OR REPLACE FUNCTION inorder.saga_command(command_id text) RETURNS SETOF inorder.saga_commands
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    command inorder.saga_commands;
BEGIN
    SELECT * INTO command FROM inorder.saga_commands WHERE id = command_id FOR UPDATE;
    IF FOUND THEN
        -- A statement of its own sees what the lock's last holder stored.
        command.reply := coalesce((SELECT reply FROM inorder.saga_replies WHERE id = command_id), command.reply);
        RETURN NEXT command;
    END IF;
END $$;

SELECT inorder.grant_to('participant', 'SELECT, INSERT', 'saga_replies');
SELECT inorder.grant_to('relay', 'SELECT, DELETE', 'saga_replies');
