"""Pool modes, lost servers, and limits that hold across workers."""
import selectors
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import messages as m
from support.client import HOLD, LoginRefused
from support.postgres import GATE
from support.system import DEADLINE, wait_until

PID = "select pg_backend_pid()"
USERS = ["app", "md5_user", "scram_user"]


def test_pool_modes_session(make_pooler, workers, tls):
    pooler = make_pooler(workers=workers, tls=tls, pool_mode="session", default_pool_size=1)
    with pooler.wire() as first, pooler.wire() as second:
        pid = first.value("create temp table mine (); " + PID)
        second.send(m.query("select pg_backend_pid(), to_regclass('mine')"))
        pooler.wait_for_pool(cl_waiting=1)
        assert first.value("select count(*) from mine") == "0"
        first.send(m.terminate())
        assert second.read_until().rows == [(pid, None)]


def test_pool_modes_transaction(make_pooler, workers, tls):
    pooler = make_pooler(workers=workers, tls=tls, default_pool_size=1)
    with pooler.wire() as first, pooler.wire() as second:
        pid = first.value("begin; " + PID)
        second.send(m.query(PID))
        pooler.wait_for_pool(cl_waiting=1)
        assert first.query("select 1/0").status == "E"
        assert second.is_silent()
        first.query("rollback")
        assert second.read_until().rows == [(pid,)]
        assert first.value(PID) == pid


def test_pool_modes_statement(db, make_pooler, workers, tls):
    db.sql("create table t (n int)")
    pooler = make_pooler(workers=workers, tls=tls, pool_mode="statement", default_pool_size=1)
    with pooler.wire() as first, pooler.wire() as second:
        assert first.value(PID) == second.value(PID)
        assert first.query("begin; insert into t values (1); commit").status == "I"
        first.send(m.query("begin; insert into t values (2)"))
        assert first.read_to_close().errors[0]["M"] == "transaction blocks not allowed in statement pooling mode"
        assert second.query("select n from t").rows == [("1",)]


def test_servers_open_in_parallel(db, make_pooler, make_relay, workers, cleanup):
    relay = make_relay(db)
    pooler = make_pooler(workers=workers, databases={"db": relay.entry}, default_pool_size=5)
    clients = [cleanup.enter_context(pooler.wire()) for _ in range(5)]
    clients[0].query(HOLD)
    relay.stall()
    for client in clients[1:]:
        client.send(m.query(HOLD))
    wait_until(lambda: len(relay.accepted) == 5, "all are logging in at once")
    relay.resume()
    assert [client.read_until().status for client in clients[1:]] == ["T"] * 4


def test_backend_terminated_while_idle(db, varied_pooler):
    with varied_pooler.wire() as client:
        for _ in range(5):
            pid = client.value(PID)
            assert int(pid) in db.terminate()
            assert client.value(PID) != pid


def test_backend_terminated_mid_query(db, varied_pooler):
    db.sql("create sequence runs")
    with varied_pooler.wire() as client, db.gate():
        client.send(m.query(f"select nextval('runs'), {GATE}"))
        db.wait_at_gate()
        db.terminate("wait_event = 'advisory'")
        assert [(error["S"], error["C"]) for error in client.read_to_close().errors] == [("FATAL", "57P01")]
    assert varied_pooler.value("select nextval('runs')") == 2


def test_link_to_the_server_drops_in_a_transaction(db, make_pooler, make_relay, workers):
    relay = make_relay(db)
    pooler = make_pooler(workers=workers, databases={"db": relay.entry})
    with pooler.wire() as client, pooler.wire() as idle:
        client.query(HOLD)
        relay.drop()
        assert [error["M"] for error in client.read_to_close().errors] == ["server conn crashed?"]
        assert idle.value("select 1") == "1"


@pytest.mark.parametrize("limit", ["default_pool_size", "max_db_connections", "max_user_connections"])
def test_workers_race_for_the_last_server(db, make_pooler, make_relay, workers, cleanup, limit):
    relay = make_relay(db)
    pooler = make_pooler(workers=workers, databases={"db": relay.entry}, **{limit: 3})
    clients = [cleanup.enter_context(pooler.wire()) for _ in range(24)]
    pooler.console("RECONNECT")
    wait_until(lambda: not db.backends() and not pooler.console("SHOW SERVERS"), "the pool is empty")
    before = len(relay.accepted)
    relay.stall()
    for client in clients:
        client.send(m.query(PID))
    pooler.wait_for_pool(cl_waiting=24, sv_login=3)
    relay.resume()
    assert len({client.read_until().rows[0] for client in clients}) <= 3
    assert len(relay.accepted) - before == 3


def test_workers_race_for_the_last_client_slot(make_pooler, workers, cleanup):
    pooler = make_pooler(workers=workers, max_client_conn=5)

    def attempt(_):
        try:
            return pooler.wire()
        except LoginRefused as refusal:
            assert refusal.fields["M"] == "no more connections allowed (max_client_conn)"

    with ThreadPoolExecutor(20) as threads:
        admitted = [cleanup.enter_context(client) for client in threads.map(attempt, range(40)) if client]
    assert len(admitted) == 5
    admitted[0].close()
    cleanup.enter_context(wait_until(lambda: attempt(0), "the slot is free again"))


@pytest.mark.threaded
def test_idle_server_moves_to_the_worker_that_needs_it(make_pooler, cleanup):
    pooler = make_pooler(workers=4, default_pool_size=4)
    clients = [cleanup.enter_context(pooler.wire()) for _ in range(8)]
    assert sum(row["clients"] > 0 for row in pooler.console("SHOW WORKERS")) > 1
    pooler.reload(default_pool_size=1)
    assert len({client.value(PID) for client in clients * 3}) == 1


def keep_busy(clients, query, rounds):
    """Each client asks again as soon as it has an answer, until all have had `rounds`. Returns their counts."""
    answered = dict.fromkeys(clients, 0)
    with selectors.DefaultSelector() as selector:
        for client in clients:
            selector.register(client.sock, selectors.EVENT_READ, client)
            client.send(query)
        while selector.get_map():
            events = selector.select(DEADLINE)
            assert events, f"stuck at {list(answered.values())}"
            for key, _ in events:
                assert not key.data.read_until().errors
                answered[key.data] += 1
                if min(answered.values()) < rounds:
                    key.data.send(query)
                else:
                    selector.unregister(key.fileobj)
    return list(answered.values())


@pytest.mark.parametrize("users, limit", [(["app"], {"default_pool_size": 1}), (USERS, {"max_db_connections": 2})],
                         ids=["one-pool", "three-users"])
def test_everyone_progresses(make_pooler, workers, cleanup, users, limit):
    pooler = make_pooler(workers=workers, **limit)
    clients = [cleanup.enter_context(pooler.wire(user=users[n % len(users)])) for n in range(9)]
    counts = keep_busy(clients, m.query("select pg_sleep(0.005)"), 10)
    assert max(counts) <= 100, counts


def test_one_worker_serves_in_arrival_order(db, make_pooler, cleanup):
    db.sql("create sequence turn")
    pooler = make_pooler(default_pool_size=1)
    holder, *clients = [cleanup.enter_context(pooler.wire()) for _ in range(7)]
    holder.query(HOLD)
    for queued, client in enumerate(reversed(clients), 1):
        client.send(m.query("select nextval('turn')"))
        pooler.wait_for_pool(cl_waiting=queued)
    holder.query("commit")
    assert [int(client.read_until().rows[0][0]) for client in clients] == [6, 5, 4, 3, 2, 1]
