"""State that cannot follow a client: temporary objects, LISTEN, advisory locks and held cursors."""
import collections

import pytest

from support import messages as m
from support.system import wait_until

State = collections.namedtuple("State", "reason cause make end")
STATES = [
    State("temp objects", "temporary object", "create temp table t (n int)", "drop table t"),
    State("LISTEN", "LISTEN", "listen news", "unlisten news"),
    State("advisory lock", "advisory lock", "select pg_advisory_lock(1)", "select pg_advisory_unlock(1)"),
    State("held cursor", "WITH HOLD", "declare c cursor with hold for select 1", "close c"),
]
COUNT_HELD = """select (select count(*) from pg_class where relnamespace = pg_my_temp_schema())
                     + (select count(*) from pg_listening_channels()) + (select count(*) from pg_cursors)
                     + (select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid())"""


@pytest.fixture
def pooler(make_pooler):
    return make_pooler(session_state="pin", default_pool_size=1)


def wait_for_pins(pooler, *reasons):
    wait_until(lambda: [row["pinned"] for row in pooler.console("SHOW ACTIVITY") if row["pinned"]] == list(reasons),
               f"the pins are {reasons}")


def test_pin_lasts_as_long_as_the_state(make_varied_pooler, wire):
    pooler = make_varied_pooler(session_state="pin", default_pool_size=1)
    a, b = wire(pooler), wire(pooler)
    for state in STATES:
        for end in [m.query(state.end), m.query("discard all"), m.extended(state.end) + m.sync()]:
            a.run(state.make)
            wait_for_pins(pooler, state.reason)
            b.send(m.query(COUNT_HELD))
            pooler.wait_for_pool(cl_waiting=1)
            assert a.value(COUNT_HELD) == "1"
            assert not a.exchange(end).errors
            assert b.read_until().rows == [("0",)]
            wait_for_pins(pooler)


@pytest.mark.parametrize("settings", [{"session_state": "pin"}, {"pool_mode": "session"}], ids=["pin", "session"])
@pytest.mark.parametrize("farewell", [m.terminate(), b""], ids=["terminate", "vanish"])
def test_the_server_is_cleaned_for_the_next_client(make_pooler, settings, farewell):
    pooler = make_pooler(default_pool_size=1, **settings)
    with pooler.wire(user="postgres") as a:
        a.run(*(state.make for state in STATES), "set role app", "set statement_timeout = '1h'",
              "set default_transaction_read_only = on", "prepare p as select 1")
        pid = a.value("select pg_backend_pid()")
        a.send(farewell)
    with pooler.wire(user="postgres") as b:
        assert b.query(f"{COUNT_HELD}; select current_user; show statement_timeout; show transaction_read_only").rows \
            == [("0",), ("postgres",), ("0",), ("off",)]
        assert b.query("execute p").sqlstates == ["26000"]
        assert b.value("select pg_backend_pid()") == pid or not farewell


def test_replay_counts_and_warns_once(make_pooler, wire):
    pooler = make_pooler(default_pool_size=1, session_state="replay")
    a, b = wire(pooler), wire(pooler)
    a.run(*(f"select pg_advisory_lock({key})" for key in range(3)), "select pg_try_advisory_lock(3)")
    a.synced(m.extended("select pg_advisory_lock($1)", ["4"]))
    a.run("select pg_advisory_unlock_all()", *(state.make for state in STATES if "lock" not in state.make))
    pooler.wait_for_log("WITH HOLD cannot follow")
    assert [pooler.log().count(f"{state.cause} cannot follow") for state in STATES] == [1, 1, 2, 1]
    assert pooler.console("SHOW SESSION_TOTALS")[0]["unreplayable"] == 8
    assert b.value(COUNT_HELD) == "0"
    assert b.query("notify news").kinds == "CZ"
    wait_for_pins(pooler)


def test_reject(make_pooler, wire):
    pooler = make_pooler(default_pool_size=1, session_state="reject")
    client = wire(pooler)
    client.run("create table log (n int)", "set work_mem = '9MB'")
    for cause, sql in [*((state.cause, state.make) for state in STATES),
                       ("computed name", "select set_config('a.' || lower('b'), '1', false)")]:
        for request in [m.query(f"insert into log values (1); {sql}"),
                        m.extended("insert into log values (1)") + m.extended(sql) + m.sync()]:
            replies = client.exchange(request)
            error, = replies.errors
            assert (error["S"], error["C"], replies.status) == ("ERROR", "0A000", "I")
            assert cause in error["M"] and "session_state" in error["M"]
    client.run("begin", "savepoint s")
    assert client.query("listen news").status == "E"
    assert pooler.console("SHOW SESSION_TOTALS")[0]["rejected"] == 11
    client.run("rollback to s", "create temp table t (n int) on commit drop", "select pg_advisory_xact_lock(1)",
               "declare c cursor for select 1", "commit", "notify news", "unlisten *",
               "select pg_advisory_unlock_all()")
    assert client.query(f"{COUNT_HELD}; select count(*) from log; show work_mem").rows == [("0",), ("0",), ("9MB",)]


def test_reject_leaves_session_mode_alone(make_pooler, wire):
    wire(make_pooler(session_state="reject", pool_mode="session")).run(*(state.make for state in STATES))


def test_the_mode_can_differ_by_database_and_user(make_pooler, wire):
    pooler = make_pooler(session_state="reject", databases={"strict": {}, "lax": {"session_state": "pin"}},
                         users={"md5_user": {"session_state": "pin"}})
    assert wire(pooler).query("listen a").sqlstates == ["0A000"]
    wire(pooler, dbname="lax").run("listen a")
    wire(pooler, user="md5_user").run("listen a")
    wait_for_pins(pooler, "LISTEN", "LISTEN")


def test_a_pooler_started_from_a_url_pins(db, make_pooler, wire):
    pooler = make_pooler(start=False)
    pooler.env = {"PGTALLY_LISTEN_PORT": pooler.port, "PGTALLY_UNIX_SOCKET_DIR": pooler.dir}
    pooler.start(f"postgres://app:{db.passwords['app']}@{db.host}:{db.port}/{db.dbname}")
    wire(pooler).run("listen a")
    wait_for_pins(pooler, "LISTEN")


def test_what_leaves_nothing_does_not_pin(db, pooler, wire, cleanup):
    cleanup.enter_context(db.connect()).execute("select pg_advisory_lock(9)")
    a, b = wire(pooler), wire(pooler)
    for sql in ["begin; listen a; rollback", "create temp table t (n nonsense)", "select pg_try_advisory_lock(9)",
                "create temp table t (n int) on commit drop", "select pg_advisory_xact_lock(1)",
                "create temp table t (n int); drop table t", "select 'listen a'", "do $$ begin end $$",
                "begin; declare c cursor with hold for select 1; rollback"]:
        a.query(sql)
        assert b.value(COUNT_HELD) == "0"


def test_a_pin_lasts_until_all_is_gone(pooler, wire):
    client = wire(pooler)
    client.run(*(state.make for state in STATES), "select pg_advisory_lock(1)")
    wait_for_pins(pooler, "temp objects, LISTEN, advisory lock, held cursor")
    assert pooler.console("SHOW SESSION_TOTALS")[0]["pins"] == 1
    client.run(*(state.end for state in STATES))
    wait_for_pins(pooler, "advisory lock")
    client.run("listen a", "select pg_advisory_unlock(1)", "begin; unlisten a; rollback")
    wait_for_pins(pooler, "LISTEN")


@pytest.mark.parametrize("script", [
    ["select 1 into temp t"], ["create function pg_temp.f() returns int language sql as 'select 1'"],
    ["create type pg_temp.e as enum ()"], ["set search_path = pg_temp", "create table t (n int)"],
    ["begin", "set local search_path = pg_temp", "select 1 into t", "commit"],
    ["do $$ begin execute 'create ' || 'temp table t (n int)'; end $$"]], ids=lambda script: script[-1][:20])
def test_other_ways_to_a_temporary_object(pooler, wire, script):
    wire(pooler).run(*script)
    wait_for_pins(pooler, "temp objects")


def test_what_a_function_does_to_a_pinned_client_is_found(db, pooler, wire):
    db.sql("""create function take() returns void language sql as 'select pg_advisory_lock(1)';
              create function give() returns bool language sql as 'select pg_advisory_unlock(1)'""")
    client = wire(pooler)
    client.run("listen a", "select take()", "unlisten a")
    wait_for_pins(pooler, "advisory lock")
    client.run("select give()")
    wait_until(lambda: client.value("select 1") and not any(row["pinned"] for row in pooler.console("SHOW ACTIVITY")))


def test_a_computed_name_pins_until_reset_all(pooler, wire):
    a, b = wire(pooler), wire(pooler)
    a.run("select set_config('app.' || lower('v'), 'x', false)")
    wait_for_pins(pooler, "unknown settings")
    assert a.value("show app.v") == "x"
    a.run("reset all")
    assert b.value("show app.v") == ""


def test_notifications_reach_an_idle_listener(db, make_pooler, wire):
    pooler = make_pooler(session_state="pin", default_pool_size=2, idle_transaction_timeout=0.2)
    listener = wire(pooler)
    listener.run("listen news")
    wait_for_pins(pooler, "LISTEN")
    assert listener.is_silent(0.6)
    db.sql("notify news, 'hello'")
    assert listener.read().notification == ("news", "hello")


def test_a_pinned_client_is_closed_with_its_server(db, pooler, wire):
    client = wire(pooler)
    client.run("select pg_advisory_lock(1)")
    wait_for_pins(pooler, "advisory lock")
    db.terminate()
    assert client.read_to_close().sqlstates == ["57P01"]


def test_pause_waits_for_a_pinned_client(pooler, wire):
    client, console = wire(pooler), wire(pooler, user="postgres", dbname="pgbouncer")
    client.run("select pg_advisory_lock(1)")
    wait_for_pins(pooler, "advisory lock")
    console.send(m.query("PAUSE"))
    assert console.is_silent(0.3)
    assert client.value("select pg_advisory_unlock(1)") == "t"
    assert console.read_until().tags == ["PAUSE"]


def test_statement_mode(make_pooler, wire):
    pooler = make_pooler(pool_mode="statement", session_state="pin", default_pool_size=2)
    a, b = wire(pooler), wire(pooler)
    a.run("set work_mem = '9MB'", "prepare p as select 1")
    assert b.value("show work_mem") == "4MB"
    a.run("create temp table t as execute p")
    assert b.query("table t").sqlstates == ["42P01"]
    assert a.query("table t; show work_mem").rows == [("1",), ("9MB",)]


def test_what_connect_query_made_outlives_a_pin(db, make_pooler):
    pooler = make_pooler(session_state="pin", default_pool_size=1,
                         databases={db.dbname: {"connect_query": "create temp table base as select 1"}})
    for _ in range(2):
        with pooler.wire() as client:
            assert client.value(COUNT_HELD) == "1"
            client.run("table base", "listen a")
