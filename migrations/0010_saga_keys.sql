-- An instance is the key of a saga's streams, and its time begins each command id.
-- Rows under those keys stay for ever, so their indexes should grow at one end.
ALTER TABLE inorder.sagas ALTER COLUMN instance SET DEFAULT inorder.new_id()::uuid;
