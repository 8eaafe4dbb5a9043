"""`pgtally -R` takes over from a running pooler, and no client notices."""
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import messages as m
from support.client import HOLD, LoginRefused
from support.endpoint import PASSWORDS
from support.postgres import GATE
from support.queries import counted
from support.system import DEADLINE, wait_until

PID = "select pg_backend_pid()"


def finish(pooler):
    """Takes over, and waits until the old process has nothing left but tunnels."""
    old = pooler.take_over()
    pooler.wait_for_log(f"process {old.pid} has handed over its last connection")
    return old


def clients_of(pooler):
    return [row for row in pooler.console("SHOW CLIENTS") if row["database"] != "pgbouncer"]


def test_a_client_keeps_its_settings_and_statements(make_pooler, wire, workers, tls):
    pooler = make_pooler(workers=workers, tls=tls, default_pool_size=2)
    client, other = wire(pooler, application_name="first"), wire(pooler)
    client.run("set work_mem = '5MB'", "set app.tenant = 'a'", "set application_name = 'second'",
               "prepare q(int) as select $1 + 1")
    client.synced(m.parse("select $1::int * 2", "s"), m.parse("select 'unnamed'"))
    for _ in range(2):
        finish(pooler)
        assert client.synced(m.run_prepared()).rows == [("unnamed",)]
        assert client.synced(m.run_prepared("s", [4])).rows == [("8",)]
        assert other.query("execute q(1)").sqlstates == ["26000"]
        assert other.value("select count(*) from pg_prepared_statements") == "0"
        assert other.value("select coalesce(current_setting('app.tenant', true), '')") == ""
        assert client.query("execute q(1); show work_mem; show app.tenant").rows == [("2",), ("5MB",), ("a",)]
        client.synced(m.parse("select 'unnamed'"))
    client.run("reset all")
    assert client.value("show application_name") == "first"


def test_servers_pass_and_the_old_process_exits(db, make_pooler, wire):
    pooler = make_pooler(default_pool_size=1, pidfile="pid")
    client = wire(pooler)
    backend = client.value(PID)
    pooler.take_over()
    pooler.wait_for_predecessors()
    assert client.value(PID) == backend and db.backends() == [int(backend)]
    assert (pooler.dir / "pid").read_text() == f"{pooler.pid}\n"
    pooler.stop()
    assert not list(pooler.dir.glob("pid*")) and not list(pooler.dir.glob(".s.*"))


@pytest.mark.parametrize("pool_mode", ["transaction", "session"])
def test_a_client_keeps_the_server_that_holds_its_state(make_pooler, wire, tls, pool_mode):
    pooler = make_pooler(tls=tls, pool_mode=pool_mode, default_pool_size=2)
    client, other = wire(pooler), wire(pooler)
    client.run("create temp table mine as select 7 as n", "select pg_advisory_lock(1)", "listen news")
    client.synced(m.parse("select n from mine", "s"))
    backend = client.value(PID)
    for _ in range(2):
        finish(pooler)
        assert client.synced(m.run_prepared("s")).rows == [("7",)] and client.value(PID) == backend
        assert other.value("select pg_try_advisory_lock(1)") == "f"
        other.run("notify news")
        assert client.read().kind == "A"
    client.close()
    wait_until(lambda: other.value("select pg_try_advisory_xact_lock(1)") == "t", "the lock is free")
    assert wire(pooler).query("table mine").sqlstates == ["42P01"]


def test_an_encrypted_client_shows_as_before_and_keeps_the_old_process(make_pooler, wire):
    pooler = make_pooler(tls=True)
    client = wire(pooler)
    columns = ("addr", "port", "local_addr", "local_port", "tls", "id", "connect_time")
    before = [[row[name] for name in columns] for row in clients_of(pooler)]
    first, second = finish(pooler), finish(pooler)
    assert second.wait(DEADLINE) == 0 and first.poll() is None
    assert [[row[name] for name in columns] for row in clients_of(pooler)] == before and "TLS" in before[0][4]
    text = "x" * 3_000_000
    assert client.query(f"select '{text}' from generate_series(1, 4)").rows == [(text,)] * 4
    client.close()
    assert first.wait(DEADLINE) == 0


def test_a_transaction_or_a_copy_delays_only_itself(db, make_pooler, wire):
    db.sql("create table t (n int)")
    pooler = make_pooler()
    writer, copier, idle = wire(pooler), wire(pooler), wire(pooler)
    writer.run("begin", "insert into t values (1)")
    copier.exchange(m.query("copy t from stdin"), until="G")
    first = pooler.take_over()
    assert idle.value("select count(*) from t") == "0"
    second = finish(pooler)
    assert second.wait(DEADLINE) == 0 and first.poll() is None
    writer.run("insert into t values (2)", "commit")
    assert copier.exchange(m.copy_data(b"4\n"), m.copy_done()).kinds == "CZ"
    pooler.wait_for_predecessors()
    assert [client.value("select sum(n) from t") for client in (writer, copier, idle)] == ["7"] * 3


def test_a_held_begin_and_sequence_values_pass(db, make_pooler, wire):
    db.sql("create table t (id serial)")
    pooler = make_pooler(defer_begin=60, default_pool_size=1)
    client, inserter = wire(pooler), wire(pooler)
    inserter.run("insert into t default values")
    client.run("begin isolation level serializable")
    pooler.take_over()
    pooler.wait_for_predecessors()
    assert inserter.value("select lastval()") == "1"
    assert client.value("show transaction_isolation") == "serializable"
    assert client.query("select lastval()").sqlstates == ["55000"]


@pytest.mark.parametrize("opening", ["begin", HOLD])
def test_the_first_transaction_in_the_new_process_has_its_sequence_values(db, make_pooler, wire, opening):
    db.sql("create sequence s")
    pooler = make_pooler(default_pool_size=1)
    client, other = wire(pooler), wire(pooler)
    assert client.query("select lastval()").sqlstates == ["55000"]
    assert (client.value("select nextval('s')"), other.value("select nextval('s')")) == ("1", "2")
    finish(pooler)
    client.run(opening)
    wait_until(lambda: db.backends("state = 'idle in transaction'"), "the transaction is open")
    assert client.value("select currval('s')") == "1"


def test_a_begin_that_passes_and_then_goes_alone_has_its_sequence_values(db, make_pooler, wire):
    db.sql("create sequence s")
    pooler = make_pooler(defer_begin=60, default_pool_size=1)
    client, other = wire(pooler), wire(pooler)
    assert client.query("select lastval()").sqlstates == ["55000"]
    assert (client.value("select nextval('s')"), other.value("select nextval('s')")) == ("1", "2")
    client.run("begin")
    pooler.reload(defer_begin=0.01)  # only the new process times this BEGIN again
    finish(pooler)
    wait_until(lambda: db.backends("state = 'idle in transaction'"), "the transaction is open")
    assert client.value("select currval('s')") == "1"


def test_a_queued_client_is_served_within_the_same_limit(db, make_pooler, wire):
    pooler = make_pooler(default_pool_size=1)
    holder, waiter = wire(pooler), wire(pooler)
    holder.run(HOLD)
    waiter.send(m.query(PID))
    pooler.wait_for_pool(cl_waiting=1)
    pooler.take_over()
    pooler.wait_for_pool(cl_waiting=1)
    assert waiter.is_silent(0.3) and len(db.backends()) == 1
    holder.run("commit")
    assert waiter.read_until().rows == [(str(db.backends()[0]),)]


def test_clients_of_both_processes_count_under_max_client_conn(make_pooler, wire):
    pooler = make_pooler(max_client_conn=2)
    staying, moving = wire(pooler), wire(pooler)
    staying.run(HOLD)
    pooler.take_over()
    moving.run("select 1")
    with pytest.raises(LoginRefused, match="max_client_conn"):
        wire(pooler)
    staying.close()
    pooler.wait_for_predecessors()
    assert wire(pooler).value("select 1") == "1"


def test_a_rule_limits_both_processes_together(db, make_pooler, wire):
    pooler = make_pooler()
    running, in_transaction, late = (wire(pooler) for _ in range(3))
    in_transaction.run(HOLD)
    pooler.console("SET RULE one = 'user=app max_active=1'")
    with db.gate():
        running.send(m.query(f"select {GATE}"))
        db.wait_at_gate()
        pooler.take_over()
        for client in (late, in_transaction):
            client.send(m.query("select 1"))
        assert late.is_silent(0.3) and in_transaction.is_silent()
    assert [client.read_until().sqlstates for client in (running, late, in_transaction)] == [[]] * 3
    in_transaction.run("commit")
    assert [row["source"] for row in pooler.console("SHOW RULES")] == ["console"]


def test_a_login_under_way_borrows_a_server_for_its_lookup(make_pooler, wire):
    pooler = make_pooler(tls=True, auth={"postgres": PASSWORDS["postgres"]}, auth_user="postgres", max_db_connections=1)
    earlier, client = wire(pooler), wire(pooler, login=False)
    pooler.take_over()
    assert earlier.value("select 1") == "1"
    client.login("app", pooler.passwords["app"], database=pooler.dbname)
    assert client.value("select current_user") == "app" and earlier.value("select 2") == "2"


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_cancel_reaches_its_query_in_either_process(db, make_pooler, wire, workers, moment):
    pooler = make_pooler(workers=workers)
    client = wire(pooler)
    with db.gate():
        if moment == "after":
            finish(pooler)
        client.send(m.query(f"select {GATE}"))
        db.wait_at_gate()
        if moment == "before":
            pooler.take_over()
        client.cancel()
        assert client.read_until().sqlstates == ["57014"]
    assert client.value("select 1") == "1"


def test_pauses_settings_and_statistics_pass(make_pooler, wire):
    pooler = make_pooler(databases={"open": {}, "held": {}}, stats_file="queries")
    client, held = wire(pooler), wire(pooler, dbname="held")
    client.run(*["select 41"] * 3, HOLD)
    with pooler.connect_console() as console:
        for command in ("PAUSE held", "SET default_pool_size = 3"):
            console.execute(command)
        held.send(m.query("select lower('RESUMED')"))
        pooler.take_over()
        assert counted(pooler, "calls")["select $1"] == 4
        client.run("select 42", "commit")
        pooler.wait_for_predecessors()
        assert counted(pooler, "calls")["select $1"] == 5 and held.is_silent()
        databases = {row["name"]: (row["paused"], row["pool_size"]) for row in console.execute("SHOW DATABASES")}
        assert (databases["open"], databases["held"]) == ((0, 3), (1, 3))
        assert next(row for row in console.execute("SHOW STATS") if row["database"] == "open")["total_query_count"] == 6
        console.execute("RESUME held")
    assert held.read_until().rows == [("resumed",)]
    pooler.stop()
    assert counted(pooler.start(), "calls")["select $1"] == 5


def test_a_pause_that_is_waiting_ends_first(db, make_pooler, wire):
    pooler = make_pooler()
    client, console = wire(pooler), wire(pooler, dbname="pgbouncer", user="postgres")
    client.run("listen news")
    console.send(m.query("PAUSE"))
    with ThreadPoolExecutor() as threads:
        taking = threads.submit(finish, pooler)
        assert console.is_silent(0.5)
        client.close()
        taking.result()
    assert console.read_until().kinds == "CZ" and not db.backends()
    assert console.query("RESUME").kinds == "CZ"


def test_servers_of_another_destination_are_not_used(db, make_pooler, wire):
    pooler = make_pooler()
    client = wire(pooler)
    assert client.value("select current_database()") == db.dbname
    pooler.databases[db.dbname] = {"dbname": "postgres"}
    pooler.write_config()
    finish(pooler)
    assert client.value("select current_database()") == "postgres"


def test_scram_keys_pass_with_their_clients(db, make_pooler, wire):
    pooler = make_pooler(auth={"app": db.secret("app")})
    client = wire(pooler)
    finish(pooler)
    pooler.console("RECONNECT")
    assert client.value("select current_user") == "app"


def test_no_query_fails_or_runs_twice_under_load(db, make_pooler, workers, tls):
    def work(number):
        with pooler.wire() as client:
            client.synced(m.parse("insert into t values ($1, $2)", "add"))
            for serial in range(10**9):
                if over.is_set():
                    return serial
                text = f"insert into t values ({number}, {serial})"
                replies = [lambda: client.query(text), lambda: client.synced(m.run_prepared("add", [number, serial])),
                           lambda: client.exchange(*map(m.query, ["begin", text, "commit"]), count=3),
                           lambda: [client.query(sql) for sql in ("begin", text, "commit")][1]][number % 4]()
                assert not replies.errors

    def log_in():
        while not over.is_set():
            assert pooler.value("select 1") == 1
        return 0

    db.sql("create table t (client int, serial int, primary key (client, serial))")
    db.admin(f"alter database {db.dbname} connection limit 3")
    pooler, over = make_pooler(workers=workers, tls=tls, default_pool_size=3), threading.Event()
    with ThreadPoolExecutor(9) as threads:
        futures = [*(threads.submit(work, number) for number in range(8)), threads.submit(log_in)]
        try:
            for _ in range(5):
                time.sleep(0.1)
                pooler.take_over()
        finally:
            over.set()
    assert pooler.value("select count(*) from t") == sum(future.result() for future in futures)
    assert "too many connections" not in pooler.log() and "WARNING" not in pooler.log()


def test_the_old_process_outlasts_a_signal_to_stop_both(make_pooler, wire):
    pooler = make_pooler(tls=True)
    client = wire(pooler)
    old = finish(pooler)
    client.run(HOLD)
    for process in (old, pooler.process):
        process.send_signal(signal.SIGINT)
    pooler.wait_for_log("got SIGINT", 2)
    assert client.query("commit").kinds == "CZ"
    assert pooler.wait_for_exit() == 0
    client.close()
    pooler.wait_for_predecessors()
