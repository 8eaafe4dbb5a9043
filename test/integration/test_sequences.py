"""currval and lastval give a client its own values, or fail."""
import pytest

from support import messages as m
from support.statements import send

INSERT = "insert into t default values returning id"
LATEST = "create function latest() returns int8 language sql as 'select lastval()'"


@pytest.fixture
def pooler(db, make_pooler):
    db.sql("create table t (id serial); create table u (id int generated always as identity (start 100), parent int)")
    return make_pooler(default_pool_size=1)


@pytest.fixture
def clients(pooler, wire):
    """Two, in a pool that has seen such a call."""
    assert wire(pooler).query("select lastval()").sqlstates == ["55000"]
    return wire(pooler), wire(pooler)


def test_the_first_call_in_a_pool_gives_its_own_value_or_none(pooler, wire):
    first, second = wire(pooler), wire(pooler)
    first.run(INSERT)
    second.run(INSERT)
    assert first.query("select lastval()").sqlstates == ["55000"]


def test_a_lone_client_has_its_value_from_the_start(pooler, wire):
    client = wire(pooler)
    assert client.value(INSERT) == client.value("select lastval()")
    wire(pooler).run(INSERT)
    assert client.value("select currval('t_id_seq')") == "1"


@pytest.mark.parametrize("question", [
    "SELECT LASTVAL()", "select pg_catalog.currval(pg_get_serial_sequence('t', 'id'))", m.extended("select lastval()"),
    m.extended("SELECT CURRVAL($1)", ["t_id_seq"]), m.run_prepared("last"), "begin; select lastval(); commit"])
def test_each_client_gets_its_own_value(db, pooler, wire, clients, question):
    direct = wire(db)
    for client in (*clients, direct):
        client.synced(m.parse("select lastval()", "last"))
    for _ in range(2):
        ids = [client.value(INSERT) for client in clients]
        answers = [send(client, question) for client in clients]
        assert [answer.rows for answer in answers] == [[(n,)] for n in ids]
        pooler.console("RECONNECT")
    direct.run(INSERT)
    assert [reply.body for reply in answers[0].of("T")] == [reply.body for reply in send(direct, question).of("T")]


def test_old_and_new_values_meet_in_one_statement(clients):
    client, other = clients
    parent = client.value(INSERT)
    other.run(INSERT)
    assert client.query("insert into u (parent) values (currval('t_id_seq')) returning *").rows == [("100", parent)]
    other.run(INSERT, "insert into u default values")
    client.run("begin", INSERT)
    assert client.query("select lastval(), currval('t_id_seq'), currval('u_id_seq')").rows == [("4", "4", "100")]


@pytest.mark.parametrize("question", [
    "select lastval()", "select currval('t_id_seq')", "select latest()", "insert into t values (50); select lastval()",
    "do $$ begin perform lastval(); end $$", "do $$ begin execute reverse(')(lavtsal tceles'); end $$"])
def test_a_client_without_a_value_gets_none(db, clients, question):
    db.sql(LATEST)
    clients[0].run(INSERT)
    assert clients[1].query(question).sqlstates == ["55000"]


def test_a_write_that_draws_no_value_does_not_show_a_strangers(pooler, wire):
    wire(pooler).run(INSERT)
    client = wire(pooler)
    client.run("begin", "insert into t values (50)")
    assert client.query("select lastval()").sqlstates == ["55000"]


@pytest.mark.parametrize("form", [str, m.extended], ids=["simple", "extended"])
def test_the_first_call_in_a_transaction_tells_its_values_from_a_strangers(pooler, wire, form):
    wire(pooler).run(INSERT)
    client = wire(pooler)
    client.run("begin", "insert into u default values", "savepoint s")
    assert send(client, form("select currval('t_id_seq')")).sqlstates == ["55000"]
    client.run("rollback to s")
    assert send(client, form("select lastval(), currval('u_id_seq')")).rows == [("100", "100")]
    assert send(client, form("insert into t values (currval('u_id_seq')) returning id")).rows == [("100",)]


def test_the_first_call_in_a_pipeline_has_its_own_value(pooler, wire):
    wire(pooler).run(INSERT)
    assert wire(pooler).synced(m.extended(INSERT) + m.extended("select lastval()")).rows == [("2",), ("2",)]


def test_a_function_has_the_value_of_its_transaction_from_the_start(db, pooler, wire):
    db.sql(LATEST)
    wire(pooler).run(INSERT)
    client = wire(pooler)
    client.run("begin", INSERT)
    assert client.value("select latest()") == "2"


@pytest.mark.parametrize("requests", [
    [m.query("begin; select 1/0"), m.query("select lastval()"), m.query("rollback"), m.query("select lastval()")],
    [m.extended("select 1/0") + m.extended("select lastval()") + m.sync(), m.query("select lastval()")],
    [m.query("begin; select 1/0"), m.query("rollback; select lastval()")]], ids=["failed", "skipped", "one query"])
def test_an_error_in_front_does_not_leave_a_strangers_value(clients, requests):
    clients[0].run(INSERT)
    replies = clients[1].exchange(*requests, count=len(requests))
    assert (replies.rows, replies.sqlstates[-1]) == ([], "55000")


def test_discard_forgets_the_values(clients):
    clients[0].run(INSERT, "discard sequences")
    assert clients[0].query("select lastval()").sqlstates == ["55000"]


def test_a_stored_call_is_left_as_it_is(db, clients):
    clients[0].run(INSERT, "create view v as select lastval()")
    assert "lastval()" in db.value("select pg_get_viewdef('v')")
