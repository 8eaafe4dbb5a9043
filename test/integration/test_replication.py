"""Replication connections, with PostgreSQL's own programs."""
import re

import pytest

from support import messages as m
from support.system import wait_until


@pytest.mark.parametrize("mode", ["session", "statement"])
def test_a_physical_connection_has_its_own_server(make_pooler, db, mode):
    pooler = make_pooler(databases={"db": {"connect_query": "select 1"}}, pool_mode=mode)
    assert pooler.value("select 1") == 1
    with pooler.wire(replication="true", application_name="standby one") as client:
        assert client.query("IDENTIFY_SYSTEM").rows[0][0] == str(db.admin("select system_identifier from "
                                                                          "pg_control_system()")[0][0])
        row, = [row for row in pooler.console("SHOW SERVERS") if row["replication"] == "physical"]
        query = "select application_name from pg_stat_replication where pid = %s"
        assert db.admin(query, [row["remote_pid"]]) == [("standby one",)]
    wait_until(lambda: [row["replication"] for row in pooler.console("SHOW SERVERS")] in ([], ["none"]))


def test_a_logical_connection_runs_sql_and_can_be_cancelled(make_pooler, db):
    with make_pooler().wire(replication="database", timezone="Asia/Tokyo") as client:
        assert client.query("IDENTIFY_SYSTEM").rows[0][3] == db.dbname
        assert client.value("show timezone") == "Asia/Tokyo"
        client.send(m.query("select pg_sleep(60)"))
        wait_until(lambda: db.admin("select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = %s",
                                    [db.dbname]))
        client.cancel()
        assert client.read_until("Z").sqlstates == ["57014"]


def test_a_refusal_by_the_server_reaches_the_client(make_pooler):
    done = make_pooler().tool("psql", "-d", "replication=database", "-c", "IDENTIFY_SYSTEM", user="scram_user",
                              check=False)
    assert done.returncode and re.search("FATAL: .* to start (walsender|WAL sender)", done.stderr)


@pytest.mark.threaded
def test_pg_basebackup(make_pooler, make_cluster, tmp_path):
    server = make_cluster()
    pooler = make_pooler(server=server, databases={"*": {}}, tls=True, workers=4)
    pooler.tool("pg_basebackup", "--no-sync", "--checkpoint=fast", "--wal-method=stream", "-D", tmp_path / "backup")
    assert "successfully verified" in pooler.tool("pg_verifybackup", "--no-parse-wal", tmp_path / "backup").stdout
    assert any(path.is_file() for path in (tmp_path / "backup" / "pg_wal").iterdir())


def test_pg_recvlogical(make_pooler, db, tls):
    pooler = make_pooler(tls=tls)
    slot = ["pg_recvlogical", "-d", db.dbname, "--slot", f"slot_{db.dbname}"]
    db.sql("create table t (n int)")
    pooler.tool(*slot, "--create-slot")
    try:
        pooler.sql("set local synchronous_commit = on; insert into t select generate_series(1, 2000)")
        end = db.value("select pg_current_wal_lsn()::text")
        changes = pooler.tool(*slot, "--start", "--no-loop", "--endpos", end, "-f", "-").stdout
        assert changes.count("table public.t: INSERT") == 2000
    finally:
        wait_until(lambda: db.value("select not active from pg_replication_slots where database = current_database()"))
        pooler.tool(*slot, "--drop-slot")
