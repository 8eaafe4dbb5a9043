"""A BEGIN is answered by the pooler, and reaches a server with the first statement or after defer_begin."""
import itertools
import signal

import pytest

from support import messages as m
from support.client import same_replies
from support.console import begin
from support.queries import activity, counted
from support.system import wait_until

LONG = 600
IN_TRANSACTION = "state like 'idle in transaction%'"


simple, extended = m.query, m.extended_query


def described(sql):
    return m.parse(sql) + m.describe_statement() + m.bind() + m.describe_portal() + m.execute() + m.flush() + m.sync()


FORMS = pytest.mark.parametrize("form", [simple, extended, described])


def each(*requests):
    """A script for same_replies."""
    return lambda client: list(itertools.chain(*(client.exchange(request) for request in requests)))


@pytest.fixture
def pooler(make_pooler, db):
    db.sql("create table t (n int)")
    pooler = make_pooler(default_pool_size=1, defer_begin=LONG)
    pooler.sql("select 1")
    return pooler


@FORMS
def test_an_empty_transaction_needs_no_server(pooler, db, wire, form):
    begin(wire(pooler))
    for start, end in [("begin", "commit"), ("BEGIN WORK;", "end transaction"), ("/* a */ begin -- b", "abort"),
                       ("start transaction isolation level repeatable read, read only not deferrable", "rollback;"),
                       ("begin transaction isolation level read committed read write", "commit work")]:
        same_replies(db, pooler, each(form(start), m.sync(), form(end), m.sync()))


def test_a_prepared_begin_needs_no_server(make_pooler, wire):
    pooler = make_pooler(default_pool_size=1, defer_begin=LONG)
    client = wire(pooler)
    client.synced(m.parse("begin", "b"), m.parse("commit", "c"), m.run_prepared("b"), m.run_prepared("c"))
    begin(wire(pooler))
    assert [client.synced(m.run_prepared(name)).status for name in "bc"] == ["T", "I"]


def test_only_what_the_server_would_accept_is_answered(pooler, db):
    texts = ["begin,", "begin read", "begin read only,", "begin , read only", "begin isolation level read", "start",
             "start work", "begin work transaction", 'begin "read" only', "begin not", "begin; select 1", "begin /*",
             "begin isolation level repeatable", "begin deferrable deferrable"]
    for text in texts:
        same_replies(db, pooler, each(simple(text), simple("rollback")))
    for end in ["commit and chain", "rollback to x", "commit prepared 'x'", "commit; select 1", "commit read only"]:
        same_replies(db, pooler, each(simple("begin"), simple(end), simple("rollback")))
    for request in [m.extended("begin", ["1"]), m.parse("begin", types=[23]) + m.run_prepared(),
                    m.parse("begin") + m.bind(formats=[0, 0]) + m.execute()]:
        same_replies(db, pooler, each(request + m.sync(), simple("rollback")))


@FORMS
def test_the_first_statement_runs_in_the_transaction(pooler, db, form):
    for first in ["insert into t values (1)", "show transaction_isolation", "select 1/0", "selec", "vacuum", "begin",
                  "set transaction read only", "set local work_mem = '1MB'", "savepoint s", "", "discard all"]:
        same_replies(db, pooler, each(form("begin isolation level serializable"), form(first), form("show work_mem"),
                                      form("rollback"), form("select count(*) from t")))


@FORMS
def test_the_unnamed_statement_and_portal_are_as_the_begin_left_them(pooler, db, form):
    for request in [m.describe_portal(), m.describe_statement(), m.execute(), m.run_prepared()]:
        same_replies(db, pooler, each(extended("select 7"), form("begin"), request + m.sync(), simple("rollback")))


def test_copy_may_be_the_first_statement(pooler, wire):
    client = wire(pooler)
    client.run("begin")
    client.exchange(m.query("copy t from stdin"), until="G")
    assert client.exchange(m.copy_data("1\n"), m.copy_done()).status == "T"
    client.run("rollback")
    assert client.value("select count(*) from t") == "0"


def test_the_begin_shares_a_write_with_the_first_statement(make_pooler, make_relay, db, wire):
    relay = make_relay(db)
    client = wire(make_pooler(databases={"db": relay.entry}, defer_begin=LONG))
    client.run("select 1")
    relay.record = True
    client.run("begin")
    assert not relay.sent
    client.run("select 2")
    assert b"begin" in relay.sent and relay.received.count(b"Z\0\0\0\5") == 1


def test_a_begin_goes_by_itself_in_time(make_pooler, db, wire, workers):
    client = wire(make_pooler(workers=workers, defer_begin=0.05))
    client.run("begin isolation level repeatable read")
    wait_until(lambda: db.backends(IN_TRANSACTION), "the transaction has begun")
    later = db.value("select clock_timestamp()::text")
    assert client.query(f"select now() < '{later}', current_setting('transaction_isolation')").rows == [
        ("t", "repeatable read")]


def test_a_begin_that_waits_for_a_server_can_be_ended_or_continued(make_pooler, wire):
    pooler = make_pooler(default_pool_size=1, defer_begin=0.001)
    holder, ended, continued = wire(pooler), wire(pooler), wire(pooler)
    begin(holder)
    ended.run("begin")
    continued.run("begin")
    pooler.wait_for_pool(cl_waiting=2)
    assert ended.query("commit").tags == ["COMMIT"]
    continued.send(m.query("select 1"))
    pooler.wait_for_pool(cl_waiting=1)
    holder.run("commit")
    assert continued.read_until("Z").status == "T"


@pytest.mark.parametrize("defer_begin", [LONG, 0.001])
@pytest.mark.parametrize("first", [simple, extended, lambda sql: m.extended(sql) + m.flush()])
def test_a_statement_does_not_run_after_its_begin_has_failed(make_pooler, db, wire, defer_begin, first):
    db.sql("create table t (n int)")
    pooler = make_pooler(default_pool_size=1, defer_begin=defer_begin)
    client, insert = wire(pooler), "insert into t values (1)"
    client.run("select 1")
    assert client.query(b"begin /* \xff */").status == "T"
    if defer_begin != LONG:
        db.wait_for_log("invalid byte sequence")
    replies = client.exchange(first(insert), until="E")
    if first(insert).endswith(m.flush()):
        client.send(m.sync())
    replies += client.read_until("Z")
    assert (replies.kinds, replies.sqlstates, replies.status) == ("EZ", ["22021"], "E")
    assert client.query(insert).sqlstates == ["25P02"]
    assert client.query("commit").tags == ["ROLLBACK"]
    assert client.value("select count(*) from t") == "0"


def test_a_pipeline_does_not_run_after_its_begin_has_failed(pooler, wire):
    client, insert = wire(pooler), "insert into t values (1)"
    client.query(b"begin /* \xff */")
    replies = client.exchange(simple(insert), extended(insert), simple(insert), simple("commit"), count=4)
    assert (replies.sqlstates, replies.tags) == (["22021", "25P02", "25P02"], ["ROLLBACK"])
    assert client.value("select count(*) from t") == "0"


@FORMS
def test_a_cancel_in_the_queue_fails_the_transaction(pooler, wire, form):
    holder, client = wire(pooler), wire(pooler)
    begin(holder)
    client.run("begin")
    client.send(form("insert into t values (1)"))
    pooler.wait_for_pool(cl_waiting=1)
    client.cancel()
    replies = client.read_until("Z")
    assert (replies.sqlstates, replies.status) == (["57014"], "E")
    holder.run("commit")
    assert client.exchange(form("insert into t values (1)")).sqlstates == ["25P02"]
    assert client.exchange(form("commit")).tags == ["ROLLBACK"]
    assert client.value("select count(*) from t") == "0"


def test_a_begin_waits_while_the_pool_is_paused(pooler, wire):
    client = wire(pooler)
    pooler.console("PAUSE")
    client.send(m.query("begin"))
    pooler.wait_for_pool(cl_waiting=1)
    pooler.console("RESUME")
    assert client.read_until("Z").status == "T"


def test_a_begin_is_not_held_in_other_modes_or_when_turned_off(make_pooler, db, wire):
    pooler = make_pooler(defer_begin=LONG, databases={
        "statement": {"pool_mode": "statement"}, "session": {"pool_mode": "session"}, "off": {"defer_begin": 0}})
    for name in ("session", "off"):
        wire(pooler, dbname=name).run("begin")
    assert len(db.backends(IN_TRANSACTION)) == 2
    client = wire(pooler, dbname="statement")
    client.send(m.query("begin"))
    assert "not allowed in statement pooling mode" in client.read_to_close().errors[0]["M"]


@pytest.mark.parametrize("setting, error", [("idle_transaction_timeout", "idle transaction timeout"),
                                            ("transaction_timeout", "transaction timeout")])
def test_timeouts_see_the_transaction(make_pooler, wire, setting, error):
    client = wire(make_pooler(defer_begin=LONG, **{setting: 0.3}))
    client.run("begin")
    assert client.read_to_close().errors[0]["M"] == error


def test_a_shutdown_lets_the_transaction_finish(make_pooler, wire):
    pooler = make_pooler(defer_begin=LONG, sigterm_mode="drain")
    client = wire(pooler)
    client.run("begin")
    pooler.signal(signal.SIGTERM)
    assert client.is_silent(1.5)
    client.run("select 1", "commit")
    client.close()
    assert pooler.wait_for_exit() == 0


def test_the_console_and_the_statistics_see_the_transaction(pooler, wire):
    client = wire(pooler, application_name="mine")
    before, = (row for row in pooler.console("SHOW STATS") if row["database"] == pooler.dbname)
    client.run("begin")
    assert activity(pooler, "mine")["state"] == "idle in transaction"
    assert pooler.pool()["sv_active"] == 0
    client.run("commit", "begin", "select 2", "commit")
    after, = (row for row in pooler.console("SHOW STATS") if row["database"] == pooler.dbname)
    assert [after[name] - before[name] for name in ("total_query_count", "total_xact_count")] == [5, 2]
    assert counted(pooler, "calls") == {"begin": 2, "commit": 2, "select $1": 2}


def test_pgbench_can_prepare_inside_a_transaction(make_pooler):
    pooler = make_pooler(default_pool_size=2, defer_begin=0.001, auth_type="trust")
    script = pooler.write("script.sql", "begin;\nselect 1;\nselect 2;\ncommit;\n")
    assert "160/160" in pooler.tool("pgbench", "-n", "-M", "prepared", "-c", "16", "-t", "10", "-f", script).stdout
