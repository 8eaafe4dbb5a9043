"""Cancels that arrive while a server is busy with the pooler's own requests: a client's, and an administrator's."""
import pytest

from support import messages as m
from support.postgres import GATE
from support.system import wait_until

PROTOCOLS = {"simple": m.query, "extended": m.extended_query}


@pytest.fixture(params=PROTOCOLS)
def request_of(request):
    return PROTOCOLS[request.param]


@pytest.fixture
def stalled_restore(make_pooler, db, cleanup):
    """Gives a client whose next request rides behind a restore that waits for a lock, and what frees that lock."""
    db.sql("create table t (n int); create text search configuration own (copy = simple)")
    pooler = make_pooler(default_pool_size=1)
    client, other = (cleanup.enter_context(pooler.wire()) for _ in range(2))
    client.run("set default_text_search_config = 'public.own'")
    for each in (other, client, other):
        each.run("insert into t values (0)", "delete from t")
    holder = cleanup.enter_context(db.wire(user="postgres"))
    holder.run("alter text search configuration own owner to postgres", "begin", "lock pg_ts_config")
    return pooler, client, lambda: holder.run("commit")


def wait_for_stall(db):
    return wait_until(lambda: db.backends("wait_event_type = 'Lock' and query like '%default_text_search_config%'"),
                      "the restore waits")


def test_a_cancel_during_a_restore_reaches_the_query_behind_it(stalled_restore, db, request_of):
    _, client, unlock = stalled_restore
    client.send(request_of("insert into t select 1 from pg_sleep(60)"))
    wait_for_stall(db)
    client.cancel()
    unlock()
    replies = client.read_until("Z")
    assert (replies.sqlstates, replies.status) == (["57014"], "I")
    assert client.value("show default_text_search_config") == "public.own"
    assert client.value("select count(*) from t") == "0"


def test_the_timeout_of_a_rule_spares_a_restore(stalled_restore, db):
    pooler, client, unlock = stalled_restore
    pooler.console("set rule slow = 'user=app timeout=0.05'")
    client.send(m.query("select pg_sleep(60)"))
    wait_for_stall(db)
    wait_until(lambda: pooler.console("show rules")[0]["timed_out"], "the rule's time is up")
    unlock()
    assert client.read_until("Z").sqlstates == ["57014"]
    pooler.console("drop rule slow")
    assert client.value("show default_text_search_config") == "public.own"


def test_a_query_does_not_run_behind_a_restore_that_an_administrator_cancels(stalled_restore, db, request_of):
    _, client, unlock = stalled_restore
    client.send(request_of("insert into t values (1)"))
    db.admin("select pg_cancel_backend(%s)", wait_for_stall(db))
    assert client.read_to_close().sqlstates == ["57014"]
    unlock()
    assert db.sql("select count(*) from t") == [(0,)]


@pytest.mark.parametrize("split", [None, 4], ids=["quick", "overtaken"])
def test_a_cancel_is_kept_for_a_query_that_waits_behind_a_question(make_pooler, make_relay, db, cleanup, request_of,
                                                                   split):
    """A query that is passed on in small pieces reaches the server after the cancel, which is then ignored."""
    relay = make_relay(db)
    pooler = make_pooler(databases={"db": relay.entry}, default_pool_size=1)
    client, holder = cleanup.enter_context(pooler.wire()), cleanup.enter_context(db.wire(user="postgres"))
    client.run("create temp table warm ()", "drop table warm", "begin", "declare c cursor with hold for select 1")
    holder.run("begin", "lock pg_cursors")
    relay.split = split
    assert client.query("commit").tags == ["COMMIT"]
    client.send(request_of("select pg_sleep(60)" + " " * 4000))
    wait_until(lambda: db.backends("wait_event_type = 'Lock'") and
               any(row["pkt_avail"] for row in pooler.console("show active_sockets") if row["type"] == "C"),
               "the query waits behind the question")
    client.cancel()
    holder.run("commit")
    assert client.read_until("Z").sqlstates == ["57014"]
    assert client.value("fetch c") == "1"


@pytest.mark.parametrize("sql", ["execute q", "table t", "select no_such_function() from t"])
def test_a_cancel_ends_a_query_behind_a_question_that_waits_for_a_lock(make_pooler, db, wire, request_of, sql):
    """The pooler asks for the description of what a PREPARE has made, and by then another has locked its table.

    A name that the catalog lacks has it send more errands, between that question and the query.
    """
    def waiting(query):
        return wait_until(lambda: db.backends(f"wait_event = 'relation' and query {query}"))

    db.sql("create table t as select 7 as n")
    pooler = make_pooler(default_pool_size=1)
    client, locker = wire(pooler), wire(db)
    with db.gate():
        client.send(m.query(f"prepare q as table t; select {GATE}"))
        db.wait_at_gate()
        locker.send(m.query("begin; lock t"))
        waiting("like '%lock t'")
    assert not client.read_until().errors and not locker.read_until().errors
    waiting("not like '%lock t'")
    client.send(request_of(sql))
    client.cancel()
    assert client.read_until().sqlstates == ["57014"]
    locker.run("commit")
    assert client.value("execute q") == "7"


REMADE = {
    "sql": m.query("execute q"),
    "sql-in-parse": m.extended_query("execute q"),
    "sql-in-batch": m.extended("select 1") + m.extended_query("execute q"),
    "sql-in-code": m.query("do $$ begin execute 'execute q'; end $$"),
    "bind": m.run_prepared("s") + m.sync(),
    "bind-of-sql": m.run_prepared("q") + m.sync(),
    "sql-of-parse": m.query("execute s"),
}


@pytest.mark.parametrize("opening", [None, "begin", "begin; select 1"], ids=["alone", "first", "later"])
@pytest.mark.parametrize("form", REMADE)
def test_a_cancel_ends_the_making_of_a_copy_and_spares_the_next_query(make_pooler, db, wire, form, opening):
    db.sql("create table t as select 7 as n")
    pooler = make_pooler(default_pool_size=1)
    client, locker = wire(pooler), wire(db)
    client.run("prepare q as table t")
    assert not client.synced(m.parse("select n from t", "s"), m.run_prepared("s")).errors
    pooler.wait_for_rest()
    pooler.console("RECONNECT")
    locker.run("begin", "lock t")
    if opening:
        client.run(opening)
    client.send(REMADE[form] + m.query("rollback; select pg_sleep(0.5)"))
    wait_until(lambda: db.backends("wait_event = 'relation'"), "the server waits")
    client.cancel()
    replies = client.read_until()
    assert (replies.sqlstates, replies.status) == (["57014"], "E" if opening else "I")
    assert not client.read_until().errors
    locker.run("commit")
    assert client.value("execute q") == "7" and client.synced(m.run_prepared("s")).rows == [("7",)]


@pytest.mark.parametrize("by", ["client", "administrator"])
def test_a_cancel_that_strikes_a_copy_reaches_no_other_client(make_pooler, make_relay, db, wire, by):
    """A Bind whose code might run any statement has all of them made first."""
    db.sql("create table t as select 7 as n; create function run_q() returns int language plpgsql as "
           "$$ declare n int; begin execute 'execute q' into n; return n; end $$")
    relay = make_relay(db)
    relay.linger = 0.1  # so that the error comes before the cancel is known to have landed
    pooler = make_pooler(databases={"db": relay.entry}, default_pool_size=1)
    client, other, locker = wire(pooler), wire(pooler), wire(db)
    other.run("prepare mine as select 1")
    client.run("prepare q as table t")
    assert client.synced(m.extended("select run_q()", name="s")).rows == [("7",)]
    pooler.wait_for_rest()
    pooler.console("RECONNECT")
    locker.run("begin", "lock t")
    client.send(m.run_prepared("s") + m.sync())
    waiting = wait_until(lambda: db.backends("wait_event = 'relation'"), "the server waits")
    if by == "client":
        client.cancel()
    else:
        db.admin("select pg_cancel_backend(%s)", waiting)
    assert client.read_until().sqlstates == ["57014"]
    assert other.value("execute mine") == "1"
