\set aid random(1, 1000000)
BEGIN;
SET LOCAL app.tenant = ':client_id';
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
COMMIT;
