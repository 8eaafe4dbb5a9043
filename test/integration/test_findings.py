"""What the console says in an incident: findings, plans, and the counts of requests that never ran."""
import time

import psycopg
import pytest

from support import messages as m
from support.client import HOLD
from support.queries import counted, queries
from support.system import wait_until


def findings(pooler, kind=None):
    return [row for row in pooler.console("SHOW FINDINGS") if kind in (None, row["kind"])]


def fingerprint(pooler, text):
    return pooler.console(f"SHOW QUERIES WHERE query LIKE '%{text}%'")[0]["fingerprint"]


def test_a_steady_workload_has_no_findings(db, make_pooler, wire):
    db.sql("create table t (n int primary key)")
    pooler = make_pooler()
    client = wire(pooler)
    for n in range(200):
        client.run("begin", f"insert into t values ({n})", f"select * from t where n = {n}", "commit")
    assert findings(pooler) == []


def test_queries_that_became_slower_or_began_to_fail(make_pooler, wire):
    pooler = make_pooler()
    client = wire(pooler, application_name="checkout")
    client.run(*["select pg_sleep(0)", "select 1 / 1"] * 100, *["select pg_sleep(0.1)"] * 8)
    wire(pooler, application_name="shop").run("select 1 / 1")
    for _ in range(6):
        client.query("select 1 / 0")
    slower, = findings(pooler, "slower")
    failing, = findings(pooler, "failing")
    assert slower["query"] == "select pg_sleep($1)" and slower["fingerprint"] in slower["advice"]
    assert "22012" in failing["finding"] and "checkout" in failing["finding"]
    assert "shop" not in queries(pooler)["select $1 / $2"]["error_applications"]


def test_repeats_and_savepoints_in_one_transaction(db, make_pooler, wire):
    db.sql("create table t (n int)")
    pooler = make_pooler()
    client = wire(pooler)
    client.run("begin", *(f"select * from t where n = {n}" for n in range(60)), "commit")
    assert [row["query"] for row in findings(pooler, "n_plus_one")] == ["select * from t where n = $1"]
    client.run("begin", *["savepoint s", "insert into t values (1)"] * 66, "commit")
    assert findings(pooler, "subxact_overflow")


def test_a_heavy_newcomer(make_pooler, wire):
    pooler = make_pooler()
    client = wire(pooler)
    client.run("select 1")
    time.sleep(5.1)  # what a pool runs in its first seconds is not new
    client.run("select pg_sleep(0.6)", "select pg_sleep(0.6)")
    assert [row["query"] for row in findings(pooler, "new_heavy")] == ["select pg_sleep($1)"]


@pytest.mark.parametrize("holding, kind", [(HOLD, "idle_holder"), ("select pg_sleep(60)", "pool_too_small")])
def test_why_clients_wait(make_pooler, wire, holding, kind):
    pooler = make_pooler(default_pool_size=1)
    holder, waiter = wire(pooler), wire(pooler)
    holder.send(m.query(holding))
    pooler.wait_for_pool(sv_active=1)
    waiter.send(m.query("select 2"))
    wait_until(lambda: [row["kind"] for row in findings(pooler)] == [kind])
    first, second = pooler.console("SHOW BLOCKERS")
    assert (first["blocks"], bool(first["server_pid"]), second["state"], second["xact_time"]) == (1, True, "waiting",
                                                                                                  None)
    if kind == "idle_holder":
        assert queries(pooler)["select $1"]["idle_in_xact_time"] >= 10 ** 6


def test_requests_that_die_in_the_queue_are_counted(make_pooler, wire):
    pooler = make_pooler(default_pool_size=1, query_wait_timeout=0.3, defer_begin=60)
    wire(pooler).run(HOLD)
    for opening in [], ["begin"]:
        client = wire(pooler)
        client.run(*opening)
        client.send(m.query("select abs(1)"))
        assert client.read_to_close().errors
    calls, errors, waited = counted(pooler, "calls", "errors", "wait_time")["select abs($1)"]
    assert (calls, errors) == (2, 2) and waited >= 500_000


@pytest.mark.parametrize("settings", [{"defer_begin": 0}, {}], ids=str)
def test_the_wait_of_a_transaction_goes_to_its_first_real_statement(make_pooler, wire, settings):
    pooler = make_pooler(default_pool_size=1, **settings)
    holder, client = wire(pooler), wire(pooler)
    holder.run(HOLD)
    client.send(m.query("begin"))
    pooler.wait_for_pool(cl_waiting=1)
    time.sleep(0.1)
    client.send(m.query("select abs(1)"))
    time.sleep(0.1)
    holder.run("commit")
    client.read_until(count=2)
    waits = counted(pooler, "wait_time")
    assert waits["select abs($1)"] >= 100_000 > waits["begin"]


def test_a_plan_is_shown_without_running_the_query(db, make_pooler, wire):
    db.sql("create table t (n int primary key, s text)")
    db.sql(f"alter database {db.dbname} set compute_query_id = on" if db.version > 13 else "select", user="postgres")
    pooler = make_pooler(stats_users="app")
    wire(pooler).run("insert into t values (1, 'secret')", "update t set s = s || 'secret' where n in (1, 2)",
                     "vacuum t")
    lines = pooler.console(f"SHOW PLAN {fingerprint(pooler, 'update')}")
    text = "\n".join(line["plan"] for line in lines)
    assert "Update on t" in text and "$" in text and "secret" not in text
    assert db.value("select s from t") == "secretsecret"
    if db.version > 13:
        direct, = (line for line, in db.sql("explain verbose update t set s = s || 'x' where n in (3, 4)")
                   if "Query Identifier" in line)
        assert lines[0]["query_id"] == int(direct.split(":")[1])
    with pytest.raises(psycopg.Error, match="cannot be explained"):
        pooler.console(f"SHOW PLAN {fingerprint(pooler, 'vacuum')}")
    with pytest.raises(psycopg.Error, match="admin"):
        pooler.console(f"SHOW PLAN {fingerprint(pooler, 'update')}", user="app")


def test_reports_can_be_narrowed_summed_and_read_in_a_terminal(make_pooler, wire):
    pooler = make_pooler()
    for user in "app", "md5_user":
        wire(pooler, user=user).run(f"select 1 as {'long' * 15}, 2 as {'wide' * 15}", "select abs(1)", "select abs(2)")
    assert pooler.console("SELECT user, calls FROM queries WHERE calls > 1 AND user <> 'app'") == [
        {"user": "md5_user", "calls": 2}]
    assert pooler.console("SELECT user, calls FROM queries GROUP BY fingerprint ORDER BY calls") == [
        {"user": "*", "calls": 4}, {"user": "*", "calls": 2}]
    table = pooler.tool("psql", "-c", "SHOW TOP", user="postgres", dbname="pgbouncer").stdout
    assert max(map(len, table.splitlines())) <= 120 and (" us " in table or " ms " in table or " µs " in table)
