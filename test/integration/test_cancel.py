"""Cancel requests: keys, routing between workers and peers, races and floods."""
import concurrent.futures
import random
import re
import socket
import threading

import pytest

from support import messages as m
from support.client import HOLD, Client
from support.postgres import GATE
from support.relay import Relay
from support.system import free_port, run, wait_until

PROTOCOL_3_2 = m.PROTOCOL_3_0 + 2
SLEEP = m.query("select pg_sleep(60)")


class CancelGate(Relay):
    """Relays logins at once, and holds cancel requests until `opened` is set."""

    def __init__(self, target):
        self.opened, self.held = threading.Event(), []
        super().__init__(target)

    def serve(self, sock):
        if (packet := sock.recv(512, socket.MSG_PEEK))[4:8] == m.cancel_request(b"")[4:8]:
            self.held.append(packet[8:])
            self.opened.wait()
        super().serve(sock)


@pytest.fixture
def make_gate(cleanup):
    def make(target):
        gate = CancelGate(target)
        cleanup.callback(gate.close)
        cleanup.callback(gate.opened.set)
        return gate
    return make


def sleep_on(server, client):
    sleeping = len(server.backends("wait_event = 'PgSleep'"))
    client.send(SLEEP)
    wait_until(lambda: len(server.backends("wait_event = 'PgSleep'")) > sleeping, "the query runs")


def send_cancel(pooler, key, cleanup):
    """Returns the sender, without waiting for it to be closed."""
    sender = cleanup.enter_context(Client(pooler.host, pooler.port))
    sender.send(m.cancel_request(key))
    return sender


def cancel_through(pooler, key):
    with Client(pooler.host, pooler.port) as sender:
        sender.send(m.cancel_request(key))
        assert sender.read_to_close() == []


def assert_cancelled(client):
    assert client.read_until("Z").sqlstates == ["57014"]
    assert client.value("select 1") == "1"


def test_a_late_cancel_never_reaches_the_next_client(make_pooler, make_gate, db, cleanup, workers):
    gate = make_gate(db)
    pooler = make_pooler(databases={"db": gate.entry}, workers=workers, default_pool_size=1, cancel_wait_timeout=600)
    first, second = (cleanup.enter_context(pooler.wire()) for _ in range(2))
    with db.connect() as blocker:
        blocker.execute("select pg_advisory_lock(1)")
        first.send(m.query("select pg_advisory_xact_lock(1)"))
        wait_until(lambda: db.backends("wait_event = 'advisory'"))
        second.send(m.query("select pg_sleep(0.2)"))
        sender = send_cancel(pooler, first.key, cleanup)
        wait_until(lambda: gate.held)
    assert not first.read_until("Z").errors
    pooler.wait_for_pool(cl_waiting=1, cl_active_cancel_req=1, sv_active_cancel=1, sv_being_canceled=1)
    assert sender.is_silent() and second.is_silent()
    gate.opened.set()
    assert sender.read_to_close() == []
    assert second.read_until("Z").tags == ["SELECT 1"]
    pooler.wait_for_rest()


def test_the_poolers_questions_wait_for_a_late_cancel(make_pooler, make_gate, db, wire, cleanup):
    gate = make_gate(db)
    pooler = make_pooler(databases={"db": gate.entry}, default_pool_size=1, cancel_wait_timeout=600)
    client = wire(pooler)
    with db.gate():
        client.send(m.query(f"do $$ begin prepare made as select 1; perform {GATE}; end $$"))
        db.wait_at_gate()
        sender = send_cancel(pooler, client.key, cleanup)
        wait_until(lambda: gate.held)
    assert not client.read_until("Z").errors
    assert sender.is_silent() and db.backends("query like 'do $$ begin prepare made%'")
    gate.opened.set()
    assert client.value("execute made") == "1"


@pytest.mark.threaded
def test_racing_cancels_hit_only_their_own_client(make_pooler):
    pooler = make_pooler(workers=4, default_pool_size=1, log_connections=0, log_disconnections=0)
    chance = random.Random(31)
    with pooler.wire() as victim, pooler.wire() as bystander:
        for _ in range(100):
            victim.send(m.query(f"select pg_sleep({chance.random() * 0.003:.4f})"))
            bystander.send(m.query("select pg_sleep(0.003)"))
            victim.cancel()
            assert victim.read_until("Z").sqlstates in ([], ["57014"])
            assert not bystander.read_until("Z").errors
    pooler.wait_for_rest()


def test_an_unacknowledged_cancel_retires_its_server(make_pooler, make_gate, db, cleanup):
    gate = make_gate(db)
    pooler = make_pooler(databases={"db": gate.entry}, default_pool_size=1, cancel_wait_timeout=1)
    with pooler.wire() as client:
        client.query(HOLD)
        pid = client.value("select pg_backend_pid()")
        sleep_on(db, client)
        client.cancel()
        pooler.wait_for_log("failed to send cancel request: cancel_wait_timeout")
        db.admin("select pg_cancel_backend(%s)", [int(pid)])
        client.read_until("Z")
        client.query("rollback")
        assert client.value("select pg_backend_pid()") != pid


def test_a_cancel_that_cannot_connect_closes_its_sender(make_pooler, make_relay, db):
    relay = make_relay(db)
    pooler = make_pooler(databases={"db": relay.entry}, cancel_wait_timeout=600)
    with pooler.wire() as client:
        sleep_on(db, client)
        relay.refuse()
        client.cancel()
        relay.listen()
        assert client.is_silent()
        client.cancel()
        assert_cancelled(client)
    pooler.wait_for_rest()


def test_a_cancel_with_nothing_to_cancel_does_nothing(make_pooler, db, workers):
    pooler = make_pooler(workers=workers)
    with pooler.wire() as departed:
        gone = departed.key
    with pooler.wire() as client:
        client.cancel()
        assert client.is_silent() and client.value("select 1") == "1"
        sleep_on(db, client)
        key = client.key
        wrong = [key[:i] + bytes([key[i] ^ 1]) + key[i + 1:] for i in range(8)]
        for other in (gone, key + b"\0", key + bytes(28), key + bytes(252), *wrong):
            client.cancel(other)
        assert client.is_silent()
        client.cancel()
        assert_cancelled(client)


@pytest.mark.parametrize("request_bytes", [m.query("insert into t values (1)"),
                                           m.extended("insert into t values (1)") + m.sync()],
                         ids=["simple", "extended"])
def test_a_queued_query_is_cancelled_and_never_runs(make_pooler, db, workers, request_bytes):
    db.sql("create table t (n int)")
    pooler = make_pooler(workers=workers, default_pool_size=1)
    with pooler.wire() as holder, pooler.wire() as queued:
        holder.query(HOLD)
        queued.send(request_bytes)
        pooler.wait_for_pool(cl_waiting=1)
        queued.cancel()
        replies = queued.read_until("Z")
        assert (replies.sqlstates, replies.status) == (["57014"], "I")
        assert holder.query("commit").tags == ["COMMIT"]
        assert queued.value("select count(*) from t") == "0"


def test_a_cancel_during_the_poolers_own_requests_corrupts_nothing(make_pooler, cleanup):
    pooler = make_pooler(default_pool_size=1, max_prepared_statements=1, log_connections=0, log_disconnections=0)
    clients = {zone: cleanup.enter_context(pooler.wire(timezone=zone)) for zone in ("Asia/Tokyo", "Europe/Oslo")}
    for zone, client in clients.items():
        client.exchange(m.parse(f"select current_setting('timezone') -- {zone}", "s"), m.sync())
    for _ in range(50):
        for zone, client in clients.items():
            with Client(pooler.host, pooler.port) as sender:
                client.send(m.run_prepared("s"), m.sync())
                sender.send(m.cancel_request(client.key))
                replies = client.read_until("Z")
                sender.read_to_close()
            assert replies.sqlstates == ["57014"] or (replies.kinds, replies.rows) == ("2DCZ", [(zone,)])
            assert client.exchange(m.run_prepared("s"), m.sync()).rows == [(zone,)]


def test_a_flood_of_cancels_leaks_nothing(make_pooler, db, cleanup, workers):
    pooler = make_pooler(workers=workers, default_pool_size=1, max_client_conn=2, log_connections=0,
                         log_disconnections=0, listen_backlog=1024)
    holder, queued = (cleanup.enter_context(pooler.wire()) for _ in range(2))
    sleep_on(db, holder)
    queued.send(m.query("select 2"))
    holder.send(*[SLEEP] * 20)
    with concurrent.futures.ThreadPoolExecutor(32) as senders:
        list(senders.map(holder.cancel, [holder.key, bytes(8)] * 1000))
    while db.backends("wait_event = 'PgSleep'") or queued.is_silent():
        holder.cancel()
    assert holder.read_until("Z", 21).sqlstates == ["57014"] * 21
    assert queued.read_until("Z").rows == [("2",)]
    pooler.wait_for_rest()
    for client in (holder, queued):
        client.close()
    pooler.wait_for_pool(cl_active=0)
    with pooler.wire(), pooler.wire() as client:
        assert client.value("select 1") == "1"


def test_cancels_for_one_server_share_connections(make_pooler, make_gate, db, cleanup, workers):
    gate = make_gate(db)
    pooler = make_pooler(databases={"db": gate.entry}, workers=workers, cancel_wait_timeout=600)
    client = cleanup.enter_context(pooler.wire())
    sleep_on(db, client)
    senders = [send_cancel(pooler, client.key, cleanup)]
    wait_until(lambda: gate.held)
    senders += [send_cancel(pooler, client.key, cleanup) for _ in range(50)]
    pooler.wait_for_pool(cl_active_cancel_req=1, cl_waiting_cancel_req=50, sv_active_cancel=1)
    gate.opened.set()
    assert all(sender.read_to_close() == [] for sender in senders)
    assert len(gate.held) == 2
    assert_cancelled(client)
    pooler.wait_for_rest()


def test_shutdown_with_cancels_under_way(make_pooler, make_gate, db, cleanup, workers):
    gate = make_gate(db)
    pooler = make_pooler(databases={"db": gate.entry}, workers=workers, cancel_wait_timeout=600)
    client = cleanup.enter_context(pooler.wire())
    sleep_on(db, client)
    senders = [send_cancel(pooler, client.key, cleanup) for _ in range(8)]
    wait_until(lambda: gate.held)
    pooler.stop()
    assert all(sender.read_to_close() == [] for sender in senders)


def test_any_worker_takes_a_cancel_with_or_without_tls(make_pooler, make_relay, db, cleanup, workers):
    relay = make_relay(db)
    relay.record = True
    pooler = make_pooler(databases={"db": relay.entry}, workers=workers, tls=True)
    for client in [cleanup.enter_context(pooler.wire()) for _ in range(4)]:
        for encrypted in (False, True):
            sleep_on(db, client)
            with Client(pooler.host, pooler.port) as sender:
                if encrypted:
                    sender.start_tls()
                sender.send(m.cancel_request(client.key))
                assert sender.read_to_close() == []
            assert_cancelled(client)
    assert m.cancel_request(b"")[4:] not in relay.sent


def test_a_cancel_goes_to_the_host_that_runs_the_query(make_pooler, make_relay, db, cleanup):
    first = make_relay(db, host="127.0.0.2")
    second = make_relay(db, host="127.0.0.3", port=first.port)
    pooler = make_pooler(databases={"db": {"host": "127.0.0.2,127.0.0.3", "port": first.port}})
    clients = [cleanup.enter_context(pooler.wire()) for _ in range(2)]
    for client in clients:
        sleep_on(db, client)
    clients[1].cancel()
    assert (len(first.accepted), len(second.accepted)) == (1, 2)
    assert_cancelled(clients[1])
    assert clients[0].is_silent()


def test_a_sender_need_not_wait(make_pooler, db):
    pooler = make_pooler(databases={"db": {"host": db.dir}})
    with pooler.wire() as client:
        sleep_on(db, client)
        with Client(pooler.host, pooler.port) as sender:
            sender.send(m.cancel_request(client.key))
        assert_cancelled(client)


@pytest.mark.parametrize("version, size", [(m.PROTOCOL_3_0, 8), (PROTOCOL_3_2, 36)], ids=["3.0", "3.2"])
@pytest.mark.parametrize("newest", [False, True], ids=["default-server", "postgres18"])
def test_keys_of_either_length_on_either_side(make_pooler, make_gate, request, db, newest, version, size):
    server = request.getfixturevalue("pg18").create_database() if newest else db
    gate = make_gate(server)
    gate.opened.set()
    pooler = make_pooler(server=server, databases={"db": gate.entry})
    with pooler.wire(version=version) as client:
        key = client.key
        assert len(key) == size
        sleep_on(server, client)
        client.cancel(key[:-1] + bytes([key[-1] ^ 1]))
        client.cancel(key[:8] if size > 8 else key + bytes(28))
        assert not gate.held
        client.cancel()
        assert_cancelled(client)
    assert [len(key) for key in gate.held] == [36 if server.version >= 18 else 8]


def test_the_longest_server_key_is_sent_whole(make_pooler, make_fake_server):
    key, packets, asked = bytes(range(256)) + b"more", [], threading.Event()

    def script(peer):
        packets.append(peer.read_startup())
        if len(packets) == 1:
            peer.welcome(key)
            peer.read_until("Q")
            asked.set()
            peer.read_to_close()

    with make_pooler(databases={"db": make_fake_server(script).entry}).wire() as client:
        client.send(m.query("select 1"))
        assert asked.wait(30)
        client.cancel()
        assert packets[1:] == [m.cancel_request(key)]


def test_keys_are_random_and_unique(make_pooler, cleanup, workers):
    pooler = make_pooler(workers=workers, auth_type="trust")
    keys = [cleanup.enter_context(pooler.wire(version=PROTOCOL_3_2)).key for _ in range(64)]
    assert len({key[:8] for key in keys}) == len(keys)
    assert all(key[0] < 128 for key in keys)
    assert all(len({key[i] for key in keys}) > 20 for i in range(36))


def test_abandoned_queries_do_not_pile_up(make_pooler, db, workers):
    pooler = make_pooler(workers=workers, tls=workers > 1, default_pool_size=2, auth_type="trust")
    for turn in range(12):
        client = pooler.wire()
        client.send(m.query(f"select pg_sleep(60) -- turn {turn}."))
        wait_until(lambda: db.backends(f"wait_event = 'PgSleep' and query ~ 'turn {turn}[.]'"))
        assert len(db.backends()) <= 2
        (client.reset if turn % 2 else client.close)()
    wait_until(lambda: not db.backends("wait_event = 'PgSleep'"))
    pooler.wait_for_rest()


def test_a_query_that_times_out_is_cancelled(make_pooler, db):
    pooler = make_pooler()
    with pooler.wire() as client:
        sleep_on(db, client)
        pooler.reload(query_timeout=0.1)
        assert client.read_to_close().errors[0]["M"] == "query timeout"
    wait_until(lambda: not db.backends())


def test_a_peer_that_is_down_closes_the_sender(make_pooler, make_relay, db):
    peer = make_relay(db)
    peer.refuse()
    pooler = make_pooler(peer_id=1, peers=peers_of({2: peer.port}), cancel_wait_timeout=600)
    cancel_through(pooler, bytes([0, 2, 0, 0, 0, 0, 0, 3]))
    pooler.wait_for_log("failed to forward cancel request to peer 2: connect failed")


def peers_of(ports, **entry):
    return {number: {"host": "127.0.0.1", "port": port, **entry} for number, port in ports.items()}


def test_peers_forward_each_others_cancels(make_pooler, db, workers):
    ports = {1: free_port(), 16383: free_port()}
    poolers = [make_pooler(workers=workers, peer_id=number, listen_port=port, peers=peers_of(ports, host="localhost"))
               for number, port in ports.items()]
    for (home, other), number, version in zip((poolers, poolers[::-1]), ports, (m.PROTOCOL_3_0, PROTOCOL_3_2)):
        with home.wire(version=version) as client:
            assert (int.from_bytes(client.key[1:3], "little"), client.key[7] & 3) == (number, 3)
            sleep_on(db, client)
            cancel_through(other, client.key)
            assert_cancelled(client)
        assert [tuple(row.values()) for row in other.console("SHOW PEER_POOLS")] == [(number, 0, 0, 0, 0)]


def test_peering_with_pgbouncer(make_pooler, make_pgbouncer, db):
    ports = {1: free_port(), 258: free_port()}
    theirs = make_pgbouncer(start=False, peer_id=1, listen_port=ports[1], peers=peers_of(ports))
    if int(re.search(r"1\.(\d+)", run([theirs.binary, "--version"]).stdout)[1]) < 21:
        pytest.skip("needs PgBouncer 1.21 or later")
    poolers = [theirs.start(), make_pooler(peer_id=258, listen_port=ports[258], peers=peers_of(ports))]
    for home, other in (poolers, poolers[::-1]):
        with home.wire() as client:
            sleep_on(db, client)
            cancel_through(other, client.key)
            assert_cancelled(client)


def test_a_loop_of_peers_ends(make_pooler):
    port = free_port()
    pooler = make_pooler(peer_id=1, listen_port=port, peers=peers_of({2: port}))
    cancel_through(pooler, bytes([0, 2, 0, 0, 0, 0, 0, 3]))
    pooler.wait_for_log("successfully sent cancel request", 3)
    assert pooler.log().count("TTL was exhausted") == 1
    cancel_through(pooler, bytes([0, 3, 0, 0, 0, 0, 0, 3]))
    pooler.wait_for_log("could not find peer")


@pytest.mark.parametrize("ending", ["answer", "timeout", "shutdown"])
def test_a_peers_pool_size_bounds_its_connections(make_pooler, make_gate, db, cleanup, workers, ending):
    gate = make_gate(db)
    pooler = make_pooler(workers=workers, peer_id=1, peers=peers_of({2: gate.port}, pool_size=2),
                         cancel_wait_timeout=0.3 if ending == "timeout" else 600)
    senders = [send_cancel(pooler, bytes([0, 2, 0, 0, 0, 0, n, 3]), cleanup) for n in range(6)]

    def counts():
        return [tuple(row.values())[1:] for row in pooler.console("SHOW PEER_POOLS")]
    if ending != "timeout":
        wait_until(lambda: counts() == [(2, 4, 2, 0)] and len(gate.held) == 2)
        (gate.opened.set if ending == "answer" else pooler.stop)()
    assert all(sender.read_to_close() == [] for sender in senders)
    if ending == "answer":
        assert sorted(gate.held) == [bytes([0, 2, 0, 0, 0, 0, n, 2]) for n in range(6)]
    if ending != "shutdown":
        wait_until(lambda: counts() == [(0, 0, 0, 0)])
