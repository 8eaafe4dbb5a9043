"""Host lists and target_session_attrs, with a real primary and standby. A relay gives each host its address."""
import psycopg
import pytest

from support import messages as m
from support.client import HOLD
from support.system import free_port, wait_until

A, B, C = "127.0.0.2", "127.0.0.3", "127.0.0.4"
IN_RECOVERY = "select pg_is_in_recovery()"


@pytest.fixture
def make_hosts(make_relay):
    """Returns a relay for each server, and the entry that lists them."""
    def make(*servers):
        port = free_port()
        relays = [make_relay(server, host=host, port=port) for server, host in zip(servers, (A, B, C))]
        return relays, {"host": ",".join(relay.host for relay in relays), "port": port}
    return make


@pytest.fixture
def pair(make_cluster):
    primary = make_cluster()
    return primary, make_cluster(primary=primary)


def open_servers(pooler, cleanup, count):
    """Keeps so many more servers busy, and returns the addresses of all."""
    for _ in range(count):
        assert cleanup.enter_context(pooler.wire()).query(HOLD).status == "T"
    return sorted(row["addr"] for row in pooler.console("SHOW SERVERS"))


def test_round_robin(make_pooler, make_hosts, db, cleanup, workers):
    pooler = make_pooler(workers=workers, databases={"db": make_hosts(db, db, db)[1]})
    assert open_servers(pooler, cleanup, 6) == [A, A, B, B, C, C]


def test_without_load_balancing_a_host_is_kept_until_it_fails(make_pooler, make_hosts, db, cleanup):
    (first, _, _), entry = make_hosts(db, db, db)
    pooler = make_pooler(databases={"db": {**entry, "load_balance_hosts": "disable"}}, server_login_retry=0)
    assert open_servers(pooler, cleanup, 2) == [A, A]
    first.refuse()
    assert open_servers(pooler, cleanup, 1) == [A, A, B]
    first.listen()
    assert open_servers(pooler, cleanup, 2) == [A, A, B, B, B]


@pytest.mark.parametrize("fault", ["refuses", "closes", "is silent", "has no socket"])
def test_a_dead_host_is_passed_over_and_then_avoided(make_pooler, make_hosts, db, cleanup, fault):
    (dead, _, _), entry = make_hosts(db, db, db)
    if fault == "refuses":
        dead.refuse()
    elif fault == "closes":
        dead.serve = lambda sock: None
    elif fault == "is silent":
        dead.stall()
    else:
        entry["host"] = f"{db.data},{B},{C}"
    pooler = make_pooler(databases={"db": entry}, server_login_retry=600, server_connect_timeout=600)
    assert open_servers(pooler, cleanup, 5) == [B, B, B, C, C]
    pooler.stop()
    assert pooler.log().count("passing over host") == 1


def test_the_pause_starts_when_all_hosts_have_failed(make_pooler, make_hosts, db, cleanup):
    relays, entry = make_hosts(db, db)
    pooler = make_pooler(databases={"db": entry}, server_login_retry=0.2)
    client = cleanup.enter_context(pooler.wire())
    for relay in relays:
        relay.refuse()
        relay.drop()
    wait_until(lambda: not pooler.console("SHOW SERVERS"))
    client.send(m.query("select 1"))
    for relay in relays:
        pooler.wait_for_log(f"passing over host {relay.host}")
    relays[1].listen()
    assert client.read_until("Z").rows == [("1",)]


def test_a_slow_host_gets_a_second_chance(make_pooler, make_hosts, db, cleanup):
    (slow, dead), entry = make_hosts(db, db)
    slow.stall()
    dead.refuse()
    pooler = make_pooler(databases={"db": entry}, auth_type="trust", server_login_retry=600, server_connect_timeout=600)
    client = cleanup.enter_context(pooler.wire(login=False))
    client.send(m.startup(user="app", database="db"))
    wait_until(lambda: len(slow.accepted) == 2)
    slow.resume()
    assert not client.read_until("Z").errors


def test_each_target_finds_its_server(make_pooler, make_hosts, pair, cleanup):
    primary, standby = pair
    primary.admin("alter role scram_user set default_transaction_read_only = on")
    _, entry = make_hosts(standby, primary)
    targets = {"any": [A, B], "read-write": [B, B], "primary": [B, B], "read-only": [A, A], "standby": [A, A],
               "prefer-standby": [A, A]}
    databases = {target: {**entry, "target_session_attrs": target} for target in targets}
    databases["fallback"] = {"target_session_attrs": "prefer-standby"}
    databases["fenced"] = {"target_session_attrs": "read-only"}
    pooler = make_pooler(server=primary, databases=databases)
    for target, expected in targets.items():
        for _ in expected:
            cleanup.enter_context(pooler.wire(dbname=target)).query(HOLD)
        assert sorted(row["addr"] for row in pooler.console("SHOW SERVERS") if row["database"] == target) == expected
    assert pooler.value(IN_RECOVERY, dbname="fallback") is False
    assert pooler.value(IN_RECOVERY, dbname="fenced", user="scram_user") is False


def test_writes_follow_a_promotion(make_pooler, make_hosts, pair, workers):
    primary, standby = pair
    primary.admin("create table t (n int); grant all on t to app")
    wait_until(lambda: standby.value("select to_regclass('t') is not null"))
    entry = {**make_hosts(standby, primary)[1], "target_session_attrs": "read-write"}
    pooler = make_pooler(server=primary, workers=workers, databases={"db": entry}, server_login_retry=0.1)
    with pooler.wire() as client:
        assert client.query("insert into t values (1)").tags == ["INSERT 0 1"]
        primary.stop()
        wait_until(lambda: not [row for row in pooler.console("SHOW SERVERS") if row["state"] != "new"])
        client.send(m.query("insert into t values (2)"))
        pooler.wait_for_log("does not match target_session_attrs=read-write", 2)
        standby.promote()
        assert client.read_until("Z").tags == ["INSERT 0 1"]
    assert standby.value("select sum(n) from t") == 3


def test_reads_leave_a_promoted_standby(make_pooler, make_hosts, make_cluster, pair, cleanup):
    primary, standby = pair
    if primary.version < 14:
        pytest.skip("in_hot_standby is reported from PostgreSQL 14 on")
    entry = {**make_hosts(standby, make_cluster(primary=primary))[1], "target_session_attrs": "standby",
             "load_balance_hosts": "disable"}
    pooler = make_pooler(server=primary, databases={"db": entry})
    clients = [cleanup.enter_context(pooler.wire()) for _ in range(2)]
    for command in (HOLD, "commit"):
        for client in clients:
            client.query(command)
    assert open_servers(pooler, cleanup, 0) == [A, A]
    standby.promote()
    clients[0].query("select 1")
    wait_until(lambda: not pooler.console("SHOW SERVERS"))
    assert clients[1].value(IN_RECOVERY) == "t"


def test_new_clients_learn_of_a_promotion(make_pooler, pair, workers):
    _, standby = pair
    pooler = make_pooler(server=standby, workers=workers)

    def accepts(target):
        try:
            pooler.connect(target_session_attrs=target).close()
            return True
        except psycopg.OperationalError:
            return False
    assert accepts("standby") and not accepts("read-write")
    standby.promote()
    wait_until(lambda: accepts("read-write"))
    assert not accepts("standby")


def test_new_clients_learn_of_an_upgrade(make_pooler, make_relay, pg, pg18):
    relay = make_relay(pg)
    pooler = make_pooler(server=pg, databases={"db": relay.entry})
    for server in (pg, pg18):
        relay.target = (server.host, server.port)
        relay.drop()
        wait_until(lambda: not pooler.console("SHOW SERVERS"))
        with pooler.wire() as client:
            assert client.parameters["server_version"] == server.value("show server_version")


def serve_once_each(clients):
    """Has every client hold a server at one moment."""
    for command in (HOLD, "commit"):
        for client in clients:
            assert not client.query(command).errors


@pytest.mark.parametrize("target", ["read-write", "primary"])
def test_writes_stay_on_one_host_when_two_take_them(make_pooler, make_hosts, pair, cleanup, wire, workers, target):
    primary, standby = pair
    (_, old), entry = make_hosts(standby, primary)
    pooler = make_pooler(server=primary, workers=workers, databases={"db": {**entry, "target_session_attrs": target}})
    assert pooler.value(IN_RECOVERY) is False
    standby.promote()
    pooler.console("RECONNECT")
    writing = wire(pooler, user="scram_user")
    writing.query(HOLD)
    idle = [wire(pooler) for _ in range(3)]
    serve_once_each(idle)
    assert open_servers(pooler, cleanup, 0) == [B] * 4

    old.refuse()
    wire(pooler, user="md5_user").query(HOLD)
    assert writing.read_to_close().errors
    old.listen()
    wait_until(lambda: B not in open_servers(pooler, cleanup, 0))
    assert {client.value("show port") for client in idle} == {str(standby.port)}
    assert set(open_servers(pooler, cleanup, 4)) == {A}


def test_a_refused_login_does_not_move_the_writes(make_pooler, make_hosts, pair):
    primary, standby = pair
    entry = {**make_hosts(primary, standby)[1], "target_session_attrs": "read-write"}
    pooler = make_pooler(server=primary, databases={"db": entry})
    assert pooler.value("show port") == str(primary.port)
    standby.promote()
    primary.admin("alter role scram_user nologin")
    with pytest.raises(psycopg.OperationalError, match="not permitted to log in"):
        pooler.connect(user="scram_user")
    assert pooler.value("show port") == str(primary.port)


def test_prefer_standby_returns_to_a_standby_that_is_back(make_pooler, make_hosts, pair, wire, workers):
    primary, standby = pair
    (first, second), entry = make_hosts(primary, standby)
    second.serve = lambda sock: None
    pooler = make_pooler(server=primary, workers=workers, server_login_retry=1,
                         databases={"db": {**entry, "target_session_attrs": "prefer-standby"}})
    busy, *others = (wire(pooler) for _ in range(3))
    busy.query(HOLD)
    serve_once_each(others)
    logins, tries = len(first.accepted), len(second.accepted)
    wait_until(lambda: len(second.accepted) > tries, "the standby is probed")
    assert others[0].value(IN_RECOVERY) == "f" and len(first.accepted) == logins
    del second.serve
    wait_until(lambda: all(client.value(IN_RECOVERY) == "t" for client in others))
    assert busy.value(IN_RECOVERY) == "f" and busy.query("commit").tags == ["COMMIT"]
    wait_until(lambda: busy.value(IN_RECOVERY) == "t")


def test_shutdown_during_a_probe(make_pooler, make_hosts, db):
    (_, standby), entry = make_hosts(db, db)
    pooler = make_pooler(databases={"db": {**entry, "target_session_attrs": "prefer-standby"}}, server_login_retry=1)
    assert pooler.value(IN_RECOVERY) is False
    standby.stall()
    tries = len(standby.accepted)
    wait_until(lambda: len(standby.accepted) > tries, "the standby is probed")
    pooler.stop()
