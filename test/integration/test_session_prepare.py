"""PREPARE, EXECUTE and DEALLOCATE in SQL."""
import pytest

from support import messages as m
from support.statements import backend_statements
from support.client import same_replies
from support.postgres import GATE
from support.system import wait_until

NEW_FUNCTION = "create function one() returns int language sql as 'select 1'"


@pytest.fixture
def pooler(make_pooler):
    return make_pooler(default_pool_size=1)


@pytest.fixture
def as_direct(db, pooler, cleanup):
    """Compares requests with a direct connection. Between transactions, a stranger takes over the names p and s."""
    stranger = cleanup.enter_context(pooler.wire())

    def compare(*requests):
        def script(client):
            replies = m.Replies()
            for request in requests:
                replies += client.query(request) if isinstance(request, str) else client.synced(request)
                if replies.status == "I":
                    assert not stranger.query("deallocate all; prepare p as select 'stranger', 0; "
                                              "prepare s as select 'stranger'").errors
            return replies
        return same_replies(db, pooler, script)
    return compare


def test_statements_follow_their_client(as_direct):
    replies = as_direct(
        "execute p", "prepare p (int) as select $1 + 1 -- comment", "execute p(1)", "prepare p as select 0",
        "explain (costs off) execute p(2)", "begin; create table t as execute p(3); select t::text from t; rollback",
        m.extended("execute p(4)"), m.parse("execute p(5)", "s"), m.bind("s") + m.describe_portal() + m.execute(),
        "deallocate p", "deallocate p", m.extended("prepare p as select 7"), "execute p")
    assert replies.sqlstates == ["26000", "42P05", "26000"]
    assert [row for row, in replies.rows if "Result" not in row] == ["2", "(4)", "5", "6", "7"]


def test_describing_an_execute(as_direct):
    replies = as_direct("prepare p as select 1 as mine", m.parse("execute p", "s"), m.describe_statement("s"),
                        m.parse("execute p"), m.describe_statement())
    assert [reply.columns[0].name for reply in replies.of("T")] == ["mine", "mine"]


def test_the_protocol_reaches_what_sql_has_prepared(as_direct):
    replies = as_direct(
        m.run_prepared("p"), m.describe_statement("p"), m.close_statement("p"),
        "prepare p (text) as select set_config('app.v', $1, false)", m.describe_statement("p"),
        m.run_prepared("p", ["x"]), "show app.v", m.parse("select", "p"), m.close_statement("p"), "execute p('y')",
        "begin; select 1/0", m.describe_statement("p"), "rollback")
    assert replies.rows == [("x",), ("x",)]
    assert replies.sqlstates == ["26000", "26000", "42P05", "26000", "22012", "26000"]


def test_closing_a_name_spares_other_clients(pooler):
    with pooler.wire() as a, pooler.wire() as b:
        a.query("prepare p as select 1")
        assert b.synced(m.close_statement("p")).kinds == "3Z"
        assert a.value("execute p") == "1"


def test_a_statement_survives_a_rollback(as_direct):
    assert as_direct("begin; prepare p as select 1; rollback", "execute p",
                     "prepare q as select 2; select 1/0; prepare r as select 3", "execute q",
                     "execute r").rows == [("1",), ("2",)]


def test_errors_point_into_the_text_of_the_client(as_direct):
    replies = as_direct("prepare p (int) as select 'é', $1", "select 'é'; execute p(nonsense)",
                        "execute p(1); select nonsense", "execute p(1); selec")
    assert all("P" in error for error in replies.errors) and len(replies.errors) == 3


def test_deallocate_of_a_protocol_statement(db, as_direct):
    db.sql("create table t (n int)")
    replies = as_direct(m.parse("insert into t values (1)", "s"), "begin", m.run_prepared("s"), "deallocate s",
                        "commit", m.run_prepared("s"), m.parse("select 2", "s"), m.extended("DEALLOCATE s"),
                        m.extended("select 3", name="s") + m.extended("deallocate s") + m.run_prepared("s"))
    assert replies.sqlstates == ["26000"] * 2 and "COMMIT" in replies.tags
    assert db.value("select count(*) from t") == 2


def test_deallocate_of_a_name_whose_parse_was_skipped(db, pooler):
    pipeline = [m.run_prepared("missing"), m.parse("select 1", "s"), m.sync(), m.query("deallocate s")]
    assert same_replies(db, pooler, lambda client: client.exchange(*pipeline, count=2)).sqlstates == ["26000"] * 2


@pytest.mark.parametrize("mode", ["replay", "ignore"])
def test_dropping_all_names_spares_other_clients(make_pooler, mode):
    pooler = make_pooler(default_pool_size=1, session_state=mode)
    with pooler.wire() as a, pooler.wire() as b:
        b.synced(m.parse("select 'b'", "s"))
        b.query("prepare q as select 'bq'")
        for drop in [m.query("deallocate all"), m.query("discard all"), m.extended("discard all") + m.sync()]:
            assert not a.synced(m.parse("select 'a'", "s"), m.extended("prepare p as select 1")).errors
            replies = a.exchange(drop, m.run_prepared("s"), m.sync(), m.query("execute p"), count=3)
            assert replies.sqlstates == ["26000", "26000"]
            assert b.synced(m.run_prepared("s")).rows == [("b",)]
            assert mode == "ignore" or b.value("execute q") == "bq"


def test_a_server_keeps_a_bounded_number(pooler):
    with pooler.wire() as client:
        for n in range(300):
            assert not client.query(f"prepare p{n} as select {n}").errors
        wait_until(lambda: len(backend_statements(client)) <= 256, "the oldest are closed")
        assert client.query("; ".join(f"execute p{n}" for n in range(300))).rows == [(str(n),) for n in range(300)]


def test_a_text_is_never_read_under_other_rules(pooler):
    with pooler.wire() as a, pooler.wire() as b:
        a.query(r"prepare p as select 'a\n'")
        a.query("set standard_conforming_strings = off")
        b.query("deallocate all")
        assert a.query("execute p").sqlstates == ["0A000"]
        a.query("reset standard_conforming_strings")
        assert a.value("execute p") == r"a\n"


def test_a_streamed_bind_is_refused_whole(pooler):
    with pooler.wire() as a, pooler.wire() as b:
        a.run(r"prepare p (text) as select 'a\n', $1", "set standard_conforming_strings = off")
        b.run("deallocate all")
        assert a.synced(m.run_prepared("p", ["x" * 1_000_000])).sqlstates == ["0A000"]
        assert a.value("select 1") == "1"


def test_nothing_passes_a_discard_that_waits_behind_copy(db, pooler):
    """This COPY asks for data and then fails without reading any, so the server does run what was sent behind it."""
    db.sql(f"""create table t (n int);
               create function fail() returns trigger language plpgsql as $$ begin perform {GATE}; raise 'no'; end $$;
               create trigger fail before insert on t execute function fail()""")
    with pooler.wire() as client:
        with db.gate():
            client.exchange(*map(m.query, ["copy t from stdin", "discard all", "prepare p as select 1"]), until="G")
        assert [(error["S"], error["C"]) for error in client.read_to_close().errors] == [("FATAL", "08P01")]
    assert pooler.value("select 1") == 1


@pytest.fixture
def locked_out(db, pooler, wire):
    """A client that has prepared q, and a direct connection that has since locked the table of q."""
    db.sql("create table t as select 7 as n")
    client, locker = wire(pooler), wire(db)
    client.run("prepare q as table t")
    pooler.wait_for_rest()
    locker.run("begin", "lock t")
    return client, locker


@pytest.mark.parametrize("moved", [False, True], ids=["same-server", "other-server"])
@pytest.mark.parametrize("queries", [
    pytest.param(["begin", NEW_FUNCTION, "select one()", "commit"], id="new-code"),
    pytest.param(["do $$ begin execute 'select ' || 1; end $$"], id="dynamic-sql")])
def test_a_client_does_not_wait_for_the_tables_of_a_statement_that_it_is_not_using(pooler, locked_out, moved, queries):
    """Code that the pooler cannot see might run the statement, or make it anew."""
    client, locker = locked_out
    if moved:
        pooler.console("RECONNECT")
    client.run(*queries)
    pooler.wait_for_rest()
    assert client.value("show lock_timeout") == "0"
    locker.run("commit")
    assert client.value("execute q") == "7"


def test_a_statement_that_was_not_waited_for_is_waited_for_when_it_is_used(db, pooler, locked_out):
    client, locker = locked_out
    pooler.console("RECONNECT")
    client.run("begin", NEW_FUNCTION)
    client.send(m.extended("select one()") + m.extended_query("execute q"))
    wait_until(lambda: db.backends("wait_event = 'relation' and clock_timestamp() - query_start > '0.2s'"))
    locker.run("commit")
    assert client.read_until().rows == [("1",), ("7",)]
