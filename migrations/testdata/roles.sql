-- The roles and grants of docs/stacks.md in release 1d70eb5, word for word.

CREATE ROLE inorder_writer;      -- appends
CREATE ROLE inorder_relay;
CREATE ROLE inorder_consumer;
CREATE ROLE inorder_saga_client; -- starts, signals and reads sagas
CREATE ROLE inorder_saga_engine IN ROLE inorder_saga_client, inorder_writer, inorder_consumer;
CREATE ROLE inorder_participant IN ROLE inorder_writer, inorder_consumer;
CREATE ROLE inorder_monitor;     -- status, doctor, the page, and the gauges at /metrics
CREATE ROLE inorder_operator IN ROLE inorder_saga_client, inorder_monitor;

GRANT USAGE ON SCHEMA inorder TO inorder_writer, inorder_relay, inorder_consumer, inorder_saga_client, inorder_monitor;
GRANT SELECT ON inorder.inorder_migrations TO inorder_relay, inorder_consumer;

GRANT SELECT, INSERT ON inorder.events TO inorder_writer;
GRANT SELECT ON inorder.cursors TO inorder_writer;
GRANT INSERT ON inorder.last_seed TO inorder_writer;
GRANT SELECT, UPDATE ON SEQUENCE inorder.notified TO inorder_writer; -- only to notify

GRANT SELECT, DELETE ON inorder.events TO inorder_relay;
GRANT SELECT, INSERT ON inorder.epoch TO inorder_relay;
GRANT SELECT, UPDATE ON inorder.positions, inorder.shards TO inorder_relay;
GRANT SELECT, INSERT, UPDATE ON inorder.cursors TO inorder_relay;
GRANT SELECT, INSERT, UPDATE, DELETE ON inorder.holds, inorder.relays TO inorder_relay;

GRANT SELECT, INSERT, UPDATE ON inorder.consumer_cursors, inorder.set_aside TO inorder_consumer;
GRANT SELECT, INSERT, UPDATE, DELETE ON inorder.parked TO inorder_consumer;

GRANT SELECT, INSERT, UPDATE ON inorder.sagas TO inorder_saga_client;
GRANT SELECT ON inorder.saga_history TO inorder_saga_client;
GRANT DELETE ON inorder.sagas TO inorder_saga_engine;
GRANT INSERT, DELETE ON inorder.saga_history TO inorder_saga_engine;
GRANT SELECT, INSERT, UPDATE ON inorder.saga_commands TO inorder_participant;

GRANT SELECT ON ALL TABLES IN SCHEMA inorder TO inorder_monitor;

GRANT INSERT, UPDATE ON inorder.events, inorder.cursors, inorder.holds TO inorder_operator;
GRANT INSERT ON inorder.epoch TO inorder_operator;
GRANT UPDATE ON inorder.last_seed TO inorder_operator;
GRANT INSERT, UPDATE (done) ON inorder.audit TO inorder_operator;
GRANT UPDATE ON inorder.consumer_cursors, inorder.parked TO inorder_operator;
GRANT DELETE ON inorder.parked, inorder.set_aside TO inorder_operator;
