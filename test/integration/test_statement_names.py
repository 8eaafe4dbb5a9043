"""A client has one set of statement names, whatever makes, lists or drops them, and no other client sees it."""
import time

import pytest

from support import messages as m
from support.client import HOLD
from support.queries import counted
from support.statements import InStep

LIST = "select name, statement, parameter_types, from_sql from pg_prepared_statements order by 1"
FUNCTIONS = """
create function make() returns void language plpgsql as $$ begin prepare q (int) as select $1 + 1 as made; end $$;
create function unmake() returns void language sql as 'deallocate q';
create function run(code text) returns void language plpgsql as $$ begin execute code; end $$;
create function fetch_q() returns int language plpgsql as
    $$ declare n int; begin execute 'execute q(1)' into n; return n; end $$;
create view mine as select name from pg_prepared_statements"""


@pytest.fixture
def pooler(db, make_pooler):
    db.sql(FUNCTIONS)
    return make_pooler(default_pool_size=1)


@pytest.fixture
def both(db, pooler, wire):
    """Between transactions a stranger, whose own statements must go on working, uses the same names."""
    stranger = wire(pooler)
    stranger.run("prepare q as select 'stranger'")
    stranger.synced(m.parse("select 'stranger'", "s"))

    def disturb(_):
        replies = stranger.query("execute q; execute s") + stranger.synced(m.run_prepared("s"))
        assert replies.rows == [("stranger",)] * 3, replies
        assert stranger.query("execute r").sqlstates == ["26000"]

    return InStep(wire(db), wire(pooler), disturb)


def test_a_client_lists_its_own_statements(both):
    assert both(LIST).rows == []
    both("prepare q (int) as select $1, $2::text;", m.parse("select $1::date", "s"), m.parse("begin", "b", [23]))
    assert [row[0] for row in both(LIST).rows] == ["b", "q", "s"]
    assert len(both(m.extended(LIST), m.extended(LIST, name="l"), m.run_prepared("l"), "table mine").rows) == 15
    assert both("deallocate s", m.close_statement("q"), "begin", "table mine").rows == [("b",), ("l",)]


def test_a_statement_that_no_longer_works_is_still_listed(db, both):
    db.sql("create table t (n int)")
    both("prepare q as table t", m.parse("table t", "s"))
    db.sql("drop table t")
    assert both("table mine order by 1", "begin", m.extended("table mine order by 1")).rows == [("q",), ("s",)] * 2


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_rewritten_queries_are_not_listed(make_pooler, wire, mode):
    client = wire(make_pooler(pool_mode=mode, auto_prepare="always", auto_prepare_threshold=0))
    for n in range(5):
        client.run(f"select {n}")
        assert client.query(LIST).rows == []


@pytest.mark.parametrize("make", [
    "do $$ begin prepare q (int) as select $1 + 1; end $$", "select make()", m.extended("select make()"),
    "select run('prep' || 'are q (int) as select $1 + 1; prepare r as select')", "begin; select make(); rollback",
    "do $$ begin prepare q (int) as select $1 + 1; raise 'stop'; end $$",
    """do $$ begin if not exists (select from pg_prepared_statements where name = 'q')
             then prepare q (int) as select $1 + 1; end if; end $$"""])
def test_code_prepares_for_its_client_alone(both, make):
    both(make)
    replies = both("execute q(1)", m.run_prepared("q", [2]), "select fetch_q()", m.parse("select", "q"),
                   "select make()")
    assert (replies.rows, replies.sqlstates) == ([("2",), ("3",), ("2",)], ["42P05"] * 2)


@pytest.mark.parametrize("make", ["prepare q as select 1", m.parse("select 1", "q")], ids=["sql", "parse"])
@pytest.mark.parametrize("drop", ["do $$ begin deallocate q; end $$", "select unmake()",
                                  "do $$ begin deallocate all; end $$", "select run('dealloc' || 'ate all')"])
def test_code_deallocates_for_its_client_alone(both, make, drop):
    assert both("select unmake()", make, drop, "execute q", m.run_prepared("q"), make).sqlstates == ["26000"] * 3
    assert both("execute q").rows == [("1",)]


def test_code_replaces_a_statement(both):
    replies = both("prepare q as select 'old'", "begin; select unmake(), make()", m.run_prepared("q", [1]), "commit",
                   "execute q(2)")
    assert replies.rows[1:] == [("2",), ("3",)]


def test_the_protocol_sees_at_once_what_code_has_done(both):
    replies = both(m.parse("select 1", "q"), "begin; select unmake()", m.extended("select 2", name="q"),
                   "select run('prep' || 'are r as select 3')", m.run_prepared("r"), m.parse("select", "r"), "rollback",
                   m.run_prepared("q"), "execute r")
    assert ([row for row, in replies.rows if row], replies.sqlstates) == (["2", "3", "2", "3"], ["42P05"])


def test_what_connect_query_prepares_stays_for_all(db, make_pooler, wire):
    pooler = make_pooler(default_pool_size=1, databases={db.dbname: {"connect_query": "prepare common as select 1"}})
    first, second = wire(pooler), wire(pooler)
    first.run("do $$ begin prepare q as select; end $$")
    assert [first.value("execute common"), second.value("execute common")] == ["1", "1"]


def test_a_parse_of_a_prepared_name_is_refused_while_no_server_is_free(pooler, wire):
    holder, client = wire(pooler), wire(pooler)
    client.run("prepare q as select 1")
    holder.synced(m.parse("select 2", "q"))
    holder.run(HOLD)
    client.send(m.parse("select 2", "q"), m.sync())
    pooler.wait_for_pool(cl_waiting=1)
    holder.run("commit")
    assert client.read_until().sqlstates == ["42P05"]


@pytest.mark.parametrize("settings", [{}, {"track_queries": 0, "session_state": "ignore"}], ids=["defaults", "off"])
def test_a_name_changes_even_if_the_commit_behind_it_fails(db, make_pooler, wire, settings):
    db.sql("create table t (n int unique deferrable initially deferred)")
    both = InStep(wire(db), wire(make_pooler(default_pool_size=1, **settings)), lambda _: None)
    doomed = "insert into t values (1), (1);"
    replies = both(m.parse("select 1", "s"), f"{doomed} deallocate all", m.run_prepared("s"),
                   m.parse("select 1", "s"), f"{doomed} deallocate s", m.run_prepared("s"),
                   f"{doomed} prepare q as select 2", "execute q", f"{doomed} prepare r as table missing", "execute r")
    assert (replies.rows, replies.sqlstates) == ([("2",)], ["23505", "26000"] * 2 + ["23505", "42P01", "26000"])


def test_one_limit_holds_for_parse_and_prepare(pooler, wire):
    client = wire(pooler)
    for start in range(0, 99_000, 1000):
        client.synced(*(m.parse("", f"s{n}") for n in range(start, start + 1000)))
    client.run(";".join(f"prepare p{n} as select" for n in range(1000)))
    replies = client.query("prepare extra as select") + client.synced(m.parse("", "extra"))
    assert replies.sqlstates == ["54000"] * 2 and "100000" in replies.errors[0]["M"]
    client.run("deallocate s0; prepare extra as select", "execute p0")


@pytest.mark.parametrize("settings", [{}, {"pool_mode": "session"}, {"session_state": "ignore"}], ids=str)
def test_an_execute_is_counted_under_what_its_name_means_now(make_pooler, wire, settings):
    pooler = make_pooler(default_pool_size=1, **settings)
    client = wire(pooler)
    client.run("prepare q as select 1 as old; execute q")
    client.synced(m.close_statement("q"), m.parse("select now()", "q"))
    client.run("execute q", "execute q")
    calls = counted(pooler, "calls")
    assert (calls["select $1 as old"], calls["select now()"]) == (1, 2)


def test_a_statement_is_not_inherited_when_an_error_skips_its_close(make_pooler, wire):
    pooler = make_pooler(default_pool_size=1)
    wire(pooler).run("prepare q as select 'secret'")
    client = wire(pooler)
    client.synced(m.extended("select 1/0") + m.extended("do $$ begin execute reverse('tceles'); end $$"))
    assert client.query("execute q").sqlstates == ["26000"]


def test_a_second_prepare_in_one_query_changes_nothing(both):
    assert both("prepare q as select 3; prepare q as select 5", "select run('select')", "execute q").rows[-1] == ("3",)


@pytest.mark.parametrize("sql", ["select 1", "select name from pg_prepared_statements"])
def test_a_name_is_made_twice_in_one_batch_behind_dynamic_sql(both, sql):
    anew = m.close_statement("s") + m.extended(sql, name="s")
    assert not both("begin", "select run('select')", anew + anew, "commit", anew + anew).errors


def test_a_statement_is_not_inherited_from_a_client_that_leaves_while_the_catalog_is_read(db, pooler, wire):
    """The authors leave at many moments of the time that a reading takes."""
    db.sql(";".join(f"create function f{n}() returns int language sql as 'select {n}'" for n in range(2000)))
    heir = wire(pooler)
    heir.run("select f0()")
    began = time.monotonic()
    heir.run("create table t ()", "select f0()")
    reading = time.monotonic() - began
    for number in range(10, 25):
        with wire(pooler) as author:
            author.run(f"create table t{number} (); select run('prepare q as select ''secret''')")
            time.sleep(reading * number / 24)
        assert heir.query("execute q").sqlstates == ["26000"]


def test_code_that_is_too_new_for_the_snapshot_sees_only_its_clients_statements(db, both):
    both("prepare r as select 1")
    for number, code in enumerate(["execute q", "prepare r as select 2", "execute r"]):
        db.sql(f"create function new{number}() returns void language plpgsql as $$ begin execute '{code}'; end $$")
        replies = both("begin", "select 1", f"select new{number}()", "commit")
        assert replies.sqlstates == [["26000"], ["42P05"], []][number]


def test_a_broken_statement_does_not_fail_a_batch_that_meets_a_new_table(db, both):
    db.sql("create table t (n int)")
    both("prepare r as table t")
    db.sql("drop table t; create table fresh (n int)")
    assert not both("begin", m.extended("select 1") + m.extended("table fresh"), "commit").errors
