"""Signals, the ways to shut down, and rolling restarts."""
import itertools
import re
import signal
import socket
import subprocess
import threading
import time

import psycopg
import pytest

from support import messages as m
from support.client import HOLD
from support.load import Load
from support.postgres import GATE
from support.system import wait_until


def refuses_tcp(pooler):
    with socket.socket() as probe:
        return probe.connect_ex((pooler.host, pooler.port)) != 0


def begin_shutdown(pooler, number):
    pooler.signal(number)
    wait_until(lambda: refuses_tcp(pooler), "the TCP port is closed")


def test_sigterm_waits_for_clients(make_pooler, workers):
    pooler = make_pooler(workers=workers)
    with pooler.connect_console() as monitor:
        with pooler.wire() as client:
            begin_shutdown(pooler, signal.SIGTERM)
            assert pooler.pool()["cl_active"] == 1 and monitor.execute("SHOW VERSION").fetchone()
            with pytest.raises(psycopg.OperationalError, match="pooler is shutting down"):
                pooler.connect(host=pooler.dir)
            assert [client.value(f"select {n}") for n in range(3)] == ["0", "1", "2"]
        assert pooler.wait_for_exit() == 0
    assert not list(pooler.dir.glob(".s.PGSQL*"))


def test_sigint_waits_for_transactions(db, make_pooler, workers):
    db.sql("create table t (n int)")
    pooler = make_pooler(workers=workers)
    with pooler.wire() as busy, pooler.wire() as late, pooler.wire() as idle:
        busy.query("begin; insert into t values (1)")
        begin_shutdown(pooler, signal.SIGINT)
        assert pooler.pool()["sv_active"] == 1
        late.send(m.query("insert into t values (2)"))
        assert late.read_to_close().errors[0]["M"] == "server shutting down"
        assert busy.query("commit").tags == ["COMMIT"]
        assert pooler.wait_for_exit() == 0 and not idle.read_to_close().rows
    assert db.sql("table t") == [(1,)]


@pytest.mark.parametrize("signals", [["SIGQUIT"], ["SIGTERM", "SIGTERM"], ["SIGTERM", "SIGINT"], ["SIGINT", "SIGTERM"]],
                         ids="-".join)
def test_sigquit_or_a_second_signal_exits_at_once(pg, make_pooler, signals):
    pooler = make_pooler(server=pg)
    with pooler.wire() as client:
        client.query(HOLD)
        for name in signals:
            begin_shutdown(pooler, getattr(signal, name))
        assert pooler.wait_for_exit() == 0 and not client.read_to_close().tags


@pytest.mark.parametrize("ending", ["WAIT_FOR_SERVERS", "WAIT_FOR_CLIENTS", "DRAIN", "upgrade"])
def test_the_query_of_a_vanished_client_is_cancelled_before_the_exit(db, make_pooler, make_relay, ending):
    """With TLS, a cancel request can be sent only once the server has answered."""
    relay = make_relay(db)
    pooler = make_pooler(databases={"db": relay.entry}, tls=True, cancel_wait_timeout=600)
    process = pooler.process
    with db.gate():
        with pooler.wire() as client:
            client.send(m.query(f"select {GATE}"))
            db.wait_at_gate()
            if ending == "upgrade":
                pooler.take_over()
            else:
                pooler.console(f"SHUTDOWN {ending}")
            relay.stall()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(4)  # longer than a closed server keeps its place in the pool
        relay.resume()
        db.wait_at_gate(0)
    if ending == "upgrade":
        pooler.wait_for_predecessors()
    else:
        assert pooler.wait_for_exit() == 0


@pytest.mark.parametrize("command", ["WAIT_FOR_SERVERS", "WAIT_FOR_CLIENTS", "DRAIN"])
def test_a_slow_reader_gets_all_of_a_finished_reply(pg, make_pooler, tls, command):
    """The reply outgrows the sockets' buffers, so its end is still in the pooler when the server is released."""
    pooler = make_pooler(server=pg, tls=tls, tcp_socket_buffer=4096)
    with pooler.wire() as client:
        client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32768)
        client.query(HOLD)
        pooler.console(f"SHUTDOWN {command}")
        client.send(m.query("select repeat('x', 1000) from generate_series(1, 300); commit"))
        for _ in range(30):
            time.sleep(0.01)
            client.read_until("D", 10)
        assert client.read_until("Z").tags == ["SELECT 300", "COMMIT"]
    assert pooler.wait_for_exit() == 0


def test_sigusr1_pauses_and_sigusr2_resumes(pg, make_pooler):
    pooler = make_pooler(server=pg)
    with pooler.wire() as client:
        pooler.signal(signal.SIGUSR1)
        pooler.wait_for_pool(sv_idle=0, sv_used=0)
        client.send(m.query("select 1"))
        pooler.wait_for_pool(cl_waiting=1)
        pooler.signal(signal.SIGUSR2)
        assert client.read_until("Z").rows == [("1",)]
        begin_shutdown(pooler, signal.SIGTERM)
        pooler.signal(signal.SIGUSR2)
        pooler.wait_for_log("got SIGUSR2 while shutting down, ignoring")
    assert pooler.wait_for_exit() == 0


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_drain_closes_each_client_at_its_boundary(db, make_pooler, workers, mode):
    db.sql("create table t (n int)")
    pooler = make_pooler(workers=workers, pool_mode=mode, default_pool_size=2, sigterm_mode="drain")
    with pooler.wire() as in_block, pooler.wire() as running, pooler.wire() as queued, pooler.wire() as idle:
        in_block.query("begin; insert into t values (1)")
        with db.gate():
            running.send(m.query(f"insert into t select 2 from {GATE}"))
            db.wait_at_gate()
            queued.send(m.query("insert into t values (3)"))
            pooler.wait_for_pool(cl_waiting=1)
            begin_shutdown(pooler, signal.SIGTERM)
            assert idle.read_to_close().sqlstates == ["57P01"]
        assert in_block.query("insert into t values (4)").status == "T"
        in_block.send(m.query("commit"))
        for client in (running, queued, in_block):
            replies = client.read_to_close()
            assert (replies.kinds, replies.sqlstates) == ("CZE", ["57P01"])
        assert pooler.wait_for_exit() == 0
    assert db.sql("table t order by 1") == [(1,), (2,), (3,), (4,)]


def test_drain_gives_up_at_its_deadline(db, make_pooler):
    db.sql("create table t (n int)")
    pooler = make_pooler(drain_timeout=0.5)
    with pooler.wire() as client:
        client.query("begin; insert into t values (1)")
        began = time.monotonic()
        pooler.console("SHUTDOWN DRAIN")
        assert pooler.wait_for_exit() == 0 and time.monotonic() - began >= 0.5
    assert "WARNING drain_timeout has passed, closing 1 client connection(s)" in pooler.log()
    assert db.sql("table t") == []


def roll(make_pooler, old, load, rounds, **settings):
    """Replaces the process again and again while the load runs."""
    for _ in range(rounds):
        new = make_pooler(listen_port=old.port, **settings)
        new.wait_for_log("process up")
        load.advance(20)
        old.signal(signal.SIGTERM)
        assert old.wait_for_exit() == 0 and not re.search("drain_timeout|may be reset", old.log())
        load.advance(20)
        old = new


def test_rolling_restart_fails_no_connection(db, make_pooler, workers):
    """Clients that connect for each transaction see no error at all."""
    def transaction():
        with first.wire() as client:
            assert client.query("begin; insert into t default values").status == "T"
            assert client.query("commit").tags == ["COMMIT"]

    db.sql("create table t ()")
    settings = {"workers": workers, "so_reuseport": 1, "auth_type": "trust", "log_connections": 0,
                "log_disconnections": 0}
    first = make_pooler(**settings)
    with Load(transaction, threads=8) as load:
        roll(make_pooler, first, load, 2, **settings)
    assert db.value("select count(*) from t") == load.steps


def test_rolling_restart_by_draining_loses_no_transaction(db, make_pooler, workers):
    """Clients keep their connections. One is closed only between transactions, and what it then sent has not run."""
    def transaction():
        number = next(numbers)
        while True:
            mine.client = getattr(mine, "client", None) or first.wire()
            try:
                opening = mine.client.query(f"begin; insert into t values ({number})")
            except ConnectionError:
                mine.client.close()
                mine.client = None
                reconnections.append(number)
                continue
            assert opening.status == "T" and mine.client.query("commit").tags == ["COMMIT"]
            return

    db.sql("create table t (n int primary key)")
    numbers, mine, reconnections = itertools.count(), threading.local(), []
    settings = {"workers": workers, "so_reuseport": 1, "auth_type": "trust", "sigterm_mode": "drain",
                "default_pool_size": 3}
    first = make_pooler(**settings)
    with Load(transaction, threads=8) as load:
        roll(make_pooler, first, load, 2, **settings)
    assert db.value("select count(*) from t") == load.steps and reconnections
