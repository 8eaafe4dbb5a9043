"""A prepared statement keeps the parameters and the columns that it had when its client made it."""
import struct

import pytest

from support import messages as m
from support.client import HOLD
from support.statements import InStep, backend_statements, send
from support.system import wait_until

CHANGES = ["alter table t alter b type real", "alter table t drop b, add c int default 3",
           "alter table t rename b to c", "alter table t add c int", "alter table t alter a type varchar(9)"]


def binary_two(name):
    return m.bind(name, [struct.pack("!i", 2)], formats=[1]) + m.execute()


@pytest.fixture
def pooler(db, make_pooler):
    db.sql("create table t (a varchar(5), b int); insert into t values ('x', 2)")
    return make_pooler(default_pool_size=1)


@pytest.fixture(params=["new-server", "same-server"])
def both(request, db, pooler, wire):
    """Before each request the server is replaced, or another client makes anew all that has been prepared."""
    twin, history = wire(pooler), []

    def repeat(upcoming):
        twin.query("select")
        for earlier in history:
            twin.synced(m.close_statement("s"), m.close_statement("q"))
            send(twin, earlier)
        if upcoming[:1] == b"P" or upcoming[:7] == "prepare":
            history.append(upcoming
                           if isinstance(upcoming, str) else upcoming[:1 + int.from_bytes(upcoming[1:5], "big")])

    between = repeat if request.param == "same-server" else lambda _: pooler.console("RECONNECT")
    return InStep(wire(db), wire(pooler), between)


@pytest.mark.parametrize("change", CHANGES)
def test_changed_columns_fail_the_statement(db, both, change):
    both(m.parse("select * from t", "s"), "prepare q as select * from t")
    db.sql(change)
    replies = both(m.run_prepared("s"), m.describe_statement("s"), "execute q", m.run_prepared("q"), "execute s",
                   "begin", m.run_prepared("s"), "select 1", "rollback")
    assert replies.sqlstates == ["0A000"] * 6 + ["25P02"]
    assert {error["R"] for error in replies.errors[:6]} == {"RevalidateCachedQuery"}, "drivers retry on seeing this"
    assert len(both(m.close_statement("s"), m.extended("select * from t", name="s")).rows) == 1


@pytest.mark.parametrize("first_use", [
    pytest.param(b"", id="parsed"), pytest.param(m.describe_statement(), id="described"),
    pytest.param(m.run_prepared(), id="run"), pytest.param(m.bind() + m.describe_portal() + m.execute(), id="libpq")])
def test_changed_columns_fail_the_unnamed_statement(db, both, first_use):
    both(m.parse("select * from t") + first_use)
    assert both(m.run_prepared()).rows == [("x", "2")]
    db.sql(CHANGES[0])
    assert both(m.run_prepared()).sqlstates == ["0A000"]


def test_the_statement_works_again_once_its_columns_are_back(db, both):
    both(m.parse("select b from t", "s"), "prepare q as select b from t")
    db.sql("alter table t alter b type real")
    assert both(m.run_prepared("s"), "execute q").sqlstates == ["0A000"] * 2
    db.sql("drop table t")
    assert both("execute q").sqlstates == ["42P01"]
    db.sql("create table t as select 7 as b")
    assert both(m.run_prepared("s"), "execute q").rows == [("7",)] * 2


def test_a_write_with_changed_columns_does_not_run(db, pooler, wire):
    db.sql("create sequence runs")
    client = wire(pooler)
    sql = "update t set b = nextval('runs') returning b"
    client.synced(m.parse(sql, "s"))
    client.run(f"prepare q as {sql}")
    db.sql(CHANGES[0])
    pooler.console("RECONNECT")
    assert (client.synced(m.run_prepared("s")) + client.query("execute q")).sqlstates == ["0A000"] * 2
    assert db.value("select nextval('runs')") == 1


@pytest.mark.parametrize("name, definition", [
    ("s", m.parse("insert into t (b) values ($1)", "s")), ("", m.parse("insert into t (b) values ($1)")),
    ("", m.parse("insert into t (b) values ($1)") + binary_two("")),
    ("s", m.parse("insert into t (b) values ($1) returning a", "s")),
    ("q", "prepare q as insert into t (b) values ($1)")], ids=["named", "unnamed", "run", "returning", "sql"])
def test_parameters_keep_their_types(db, both, name, definition):
    both(definition)
    db.sql("alter table t alter b type real")
    assert not both(binary_two(name), m.describe_statement(name), binary_two(name)).errors
    assert db.sql("select distinct b from t") == [(2,)]


def test_execute_casts_its_arguments_to_the_old_types(db, both):
    both("prepare q as insert into t (b) values ($1)", m.parse("insert into t (b) values ($1)", "s"))
    db.sql("alter table t alter b type real")
    assert both("execute q(1.7)", "execute s(1.7)", "execute q('1.7')").sqlstates == ["22P02"]
    assert db.sql("select distinct b from t") == [(2,)]


def test_old_and_new_parameter_types_have_a_copy_each(db, pooler, wire):
    old, new = wire(pooler), wire(pooler)
    sql = "insert into t (b) values ($1)"
    old.synced(m.parse(sql, "s"))
    db.sql("alter table t alter b type real")
    new.synced(m.parse(sql, "s"))
    assert not (old.synced(binary_two("s")) + new.synced(m.run_prepared("s", ["2.5"]))).errors
    assert backend_statements(old).count(sql) == 2


@pytest.mark.parametrize("changed", [False, True])
def test_a_copy_that_is_older_than_the_parse_is_replaced(db, make_pooler, wire, changed):
    db.sql("create schema app; create table public.t as select 1 as b")
    pooler = make_pooler(default_pool_size=2)
    earlier, later = wire(pooler), wire(pooler)
    earlier.exchange(m.query("begin"), m.extended("select b from t", name="s"), m.sync(), count=2)
    db.sql("create table app.t as select 2 as b")
    later.exchange(m.query("begin"), m.parse("select b from t", "s"), m.sync(), count=2)
    later.run("commit")
    holder = wire(pooler)
    holder.run(HOLD)
    earlier.run("commit")
    if changed:
        db.sql("alter table app.t alter b type real; alter table public.t alter b type real")
    replies = later.synced(m.run_prepared("s"))
    assert (replies.sqlstates, replies.rows) == ((["0A000"], []) if changed else ([], [("2",)]))


def test_a_change_in_the_same_query_as_the_prepare(db, pooler, wire):
    client = wire(pooler)
    client.run("prepare q as select b from t; alter table t alter b type real")
    pooler.console("RECONNECT")
    assert client.query("execute q").sqlstates == ["0A000"]


def test_a_statement_fails_only_where_it_is_executed(db, both):
    both("prepare q as select b from t")
    db.sql(CHANGES[0])
    replies = both("select 1; execute q; select 2", "begin; savepoint p; execute q", "rollback to p; select 3",
                   "select 4; execute q", "rollback; execute q")
    assert (replies.rows, replies.sqlstates) == ([("1",), ("3",), ("4",)], ["0A000"] * 4)


@pytest.mark.parametrize("ending", ["rollback", "commit", "rollback to p", "abort and chain"])
def test_execute_behind_the_end_of_a_failed_transaction(both, ending):
    replies = both("prepare q as select b from t", "begin isolation level serializable; savepoint p; select 1 / 0",
                   "execute q", f"{ending}; execute q; selec", f"{ending}; execute q; show transaction_isolation")
    assert (replies.rows[0], replies.sqlstates) == (("2",), ["22012", "25P02", "42601"])


def test_execute_behind_the_setting_that_finds_its_table(db, both):
    db.sql("create schema s; create table s.t as select 'other' as b; create table s.u as select 1")
    path = "begin; set local search_path = s;"
    both(f"{path} prepare p as table t; prepare r as table u; commit")
    assert both(f"{path} execute p; execute r; commit").rows == [("other",), ("1",)]


def test_describe_in_a_failed_transaction(both):
    both(m.parse("insert into t (b) values ($1)", "s"), "prepare q as table t", "begin; select 1 / 0")
    assert both(m.describe_statement("s"), m.describe_statement("q")).kinds == "tnZEZ"


def test_a_parsed_execute_keeps_its_description(both):
    both(m.parse("execute q", "s"), "prepare q as select 1")
    assert both(m.run_prepared("s") + m.describe_statement("s")).kinds == "2DCtnZ"


def test_a_change_of_settings_leaves_the_shared_copy_alone(db, pooler, wire):
    """The server reads the text again after ANALYZE, under the settings of whoever binds it next."""
    sql = "select extract(epoch from timestamptz '1970-01-02')::int from t"
    traveller, resident = wire(pooler), wire(pooler)
    for client in (traveller, resident):
        client.synced(m.parse(sql, "s"))
        client.run(f"prepare q as {sql}")
    traveller.run("set timezone = 'Asia/Tokyo'")
    for request in (m.run_prepared("s"), "execute q"):
        db.sql("analyze t; grant select on t to public")
        assert [send(client, request).rows for client in (traveller, resident)] == [[("54000",)], [("86400",)]]


@pytest.mark.parametrize("set_tenant", ["set app.tenant = '{}'", "begin; set local app.tenant = '{}'"])
def test_a_plan_that_holds_a_setting_is_not_shared(db, pooler, wire, set_tenant):
    db.sql("""create function tenant() returns text immutable language plpgsql as
                  $$ begin return current_setting('app.tenant'); end $$;
              insert into t values ('y', 3);
              alter table t enable row level security, force row level security;
              create policy own on t using (a = tenant())""")
    clients = {"x": wire(pooler), "y": wire(pooler)}
    for client in clients.values():
        client.synced(m.parse("select a from t", "s"))
        client.run("prepare q as select a from t")
    for tenant, client in [*clients.items()] * 3:
        client.run(set_tenant.format(tenant))
        assert (client.synced(m.run_prepared("s")) + client.query("execute q")).rows == [(tenant,)] * 2
        client.run("commit")


def test_a_parsed_text_is_never_read_under_other_rules(pooler, wire):
    client = wire(pooler)
    client.synced(m.parse(r"select 'a\n'", "s"))
    client.run("set standard_conforming_strings = off")
    assert client.synced(m.run_prepared("s")).rows == [(r"a\n",)]
    pooler.console("RECONNECT")
    assert client.synced(m.run_prepared("s")).sqlstates == ["0A000"]


def test_a_parse_that_another_database_accepted_waits_for_a_server(db, pg, cleanup, make_pooler, wire):
    other = pg.create_database()
    cleanup.callback(other.drop_database)
    other.sql("create table t ()")
    pooler = make_pooler(default_pool_size=1, databases={db.dbname: {}, "other": {"dbname": other.dbname}})
    assert not wire(pooler, dbname="other").synced(m.parse("table t", "s")).errors
    holder, client = wire(pooler), wire(pooler)
    holder.run(HOLD)
    client.send(m.parse("table t", "s"), m.sync())
    pooler.wait_for_pool(cl_waiting=1)
    holder.run("commit")
    assert client.read_until().sqlstates == ["42P01"]


def test_a_parse_that_needed_no_server_never_gets_other_types(db, pooler, wire):
    holder, client = wire(pooler), wire(pooler)
    parse = m.parse("insert into t (b) values ($1)", "s")
    holder.synced(parse)
    holder.run(HOLD)
    assert client.synced(parse).kinds == "1Z"
    holder.run("commit")
    db.sql("alter table t alter b type real")
    assert client.synced(binary_two("s")).sqlstates == ["0A000"]


def test_a_parse_of_a_text_that_has_since_failed_waits_for_a_server(db, pooler, wire):
    holder, client = wire(pooler), wire(pooler)
    holder.synced(m.parse("table t", "s"))
    db.sql("drop table t")
    assert holder.synced(m.run_prepared("s")).sqlstates == ["42P01"]
    holder.run(HOLD)
    client.send(m.parse("table t", "s"), m.sync())
    pooler.wait_for_pool(cl_waiting=1)
    holder.run("commit")
    assert client.read_until().sqlstates == ["42P01"]


def test_a_cancel_ends_a_request_whose_statement_is_being_prepared(db, pooler, wire):
    client, locker = wire(pooler), wire(db)
    client.run("prepare q as table t")
    pooler.wait_for_rest()
    pooler.console("RECONNECT")
    locker.run("begin; lock t")
    client.send(m.query("execute q"))
    wait_until(lambda: db.backends("wait_event = 'relation'"), "the PREPARE waits")
    client.cancel()
    assert client.read_until().sqlstates == ["57014"]
    locker.run("commit")
    assert client.query("execute q").rows == [("x", "2")]
