"""Pools share the limits of a database, a user and a host, and those that the server itself has."""
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import messages as m
from support.client import HOLD, LoginRefused
from support.console import Load, begin, error
from support.system import wait_until

PID = "select pg_backend_pid()"
_roles = itertools.count()


def names(count):
    return {f"db{number}": {} for number in range(count)}


def host_row(pooler, port):
    row, = [row for row in pooler.console("SHOW HOSTS") if row["port"] == port]
    return row


@pytest.mark.parametrize("limit", ["max_user_connections", "max_host_connections"])
def test_starved_pools_take_idle_servers_in_parallel(db, make_pooler, make_relay, wire, workers, limit):
    relay = make_relay(db)
    pooler = make_pooler(workers=workers, auth_type="trust", databases=dict.fromkeys(names(12), relay.entry),
                         **{limit: 6})
    clients = [wire(pooler, dbname=name) for name in pooler.databases]
    pooler.wait_for_rest()
    served = {row["database"] for row in pooler.console("SHOW SERVERS")}
    starved = [client for name, client in zip(pooler.databases, clients) if name not in served]
    before = pooler.log().count("closing because: evicted")
    relay.stall()
    for client in starved:
        client.send(m.query("select 1"))
    pooler.wait_for_log("closing because: evicted", before + 6)
    assert all(client.is_silent(0.01) for client in starved)
    relay.resume()
    assert [client.read_until().rows for client in starved] == [[("1",)]] * 6


@pytest.mark.parametrize("user", ["trust_user", "app"], ids=["a-third-user", "the-holder"])
def test_nobody_starves_between_a_holder_and_a_busy_pool(make_pooler, wire, workers, user):
    pooler = make_pooler(workers=workers, max_db_connections=5)
    for _ in range(3):
        begin(wire(pooler))
    with Load(pooler, "select 1 from pg_sleep(0.002)", clients=6, user="md5_user") as load:
        load.wait_for_more()
        assert wire(pooler, user=user).value("select 7") == "7"
        load.wait_for_more()


@pytest.mark.threaded
def test_a_cold_pool_opens_no_more_servers_than_it_has_clients(make_pooler):
    pooler = make_pooler(workers=4, auth_type="trust", databases=names(15), session_state="ignore")
    for name in pooler.databases:
        with pooler.wire(dbname=name, login=False) as first, pooler.wire(dbname=name, login=False) as second:
            def work(client):
                client.login("app", database=name).run(*["select 1"] * 5)
            with ThreadPoolExecutor(2) as threads:
                list(threads.map(work, (first, second)))
            assert len([row for row in pooler.console("SHOW SERVERS") if row["database"] == name]) <= 2


def test_a_hosts_limit_covers_all_databases_and_users(db, make_pooler, wire, workers):
    pooler = make_pooler(workers=workers, databases=names(2), max_host_connections=2)
    first, second, third = wire(pooler), wire(pooler, dbname="db1"), wire(pooler, user="md5_user")
    begin(first)
    begin(second)
    third.send(m.query("select 1"))
    pooler.wait_for_pool(user="md5_user", cl_waiting=1)
    assert third.is_silent() and len(db.backends()) == host_row(pooler, db.port)["connections"] == 2
    first.query("commit")
    assert third.read_until().rows == [("1",)]


def test_a_full_server_makes_clients_queue(make_cluster, make_pooler, wire, workers):
    cluster = make_cluster(max_connections=8, superuser_reserved_connections=2)
    names = [f"tenant{n}" for n in range(24)]
    pooler = make_pooler(server=cluster, workers=workers, databases={name: {} for name in names})
    for _ in range(2):
        assert [wire(pooler, dbname=name).value("select 1") for name in names] == ["1"] * len(names)
    host, = pooler.console("SHOW HOSTS")
    assert host["login_failures"] > 0 and host["connections"] <= 6 and host["last_error"]
    assert host["role"] == "primary" or int(pooler.value("show server_version_num")) < 140000


def test_a_host_list_goes_on_to_a_host_with_room(db, make_pooler, make_relay, wire):
    relays = make_relay(db), make_relay(db)
    entry = {"host": "127.0.0.1,127.0.0.1", "port": ",".join(str(relay.port) for relay in relays),
             "load_balance_hosts": "disable"}
    pooler = make_pooler(max_host_connections=1, databases={"db": entry})
    for client in wire(pooler), wire(pooler):
        client.run("begin; select 1")
    assert [row["connections"] for row in pooler.console("SHOW HOSTS")] == [1, 1]


def test_a_reload_changes_a_hosts_limit(db, make_pooler, wire):
    pooler = make_pooler(databases=names(3), max_host_connections=1)
    clients = [wire(pooler, dbname=name) for name in pooler.databases]
    begin(clients[0])
    pooler.reload(max_host_connections=3)
    assert len({begin(client) for client in clients[1:]}) == 2
    for client in clients:
        client.query("commit")
    pooler.reload(max_host_connections=1)
    wait_until(lambda: len(db.backends()) == 1)


@pytest.fixture
def changing(db, cleanup):
    """An entry for a role whose password the test may change."""
    role = f"changing_{next(_roles)}"
    db.admin(f"create role {role} login password 'old'")
    cleanup.callback(db.admin, f"drop role {role}")
    return {"user": role, "password": "old"}


def test_a_changed_password_is_reported_at_once_beside_a_retired_server(db, make_pooler, wire, workers, changing):
    pooler = make_pooler(workers=workers, databases={"one": changing}, session_state="ignore")
    busy, late = wire(pooler), wire(pooler)
    begin(busy)
    db.admin(f"alter role {changing['user']} password 'new'")
    pooler.console("RECONNECT")
    late.send(m.query("select 1"))
    assert error(late.read_to_close()).startswith("password authentication failed")
    assert busy.query("commit").tags == ["COMMIT"]


def test_a_client_waits_for_a_busy_server_while_logins_fail(db, make_pooler, wire, changing):
    pooler = make_pooler(databases={"one": changing}, session_state="ignore")
    busy, late = wire(pooler), wire(pooler)
    pid = begin(busy)
    db.admin(f"alter role {changing['user']} password 'new'")
    late.send(m.query(PID))
    pooler.wait_for_log("server login failed")
    busy.query("commit")
    assert late.read_until().rows == [(str(pid),)]


def test_a_reload_ends_the_pause_after_a_failed_login(make_pooler, changing):
    pooler = make_pooler(databases={"one": {**changing, "password": "wrong"}}, server_login_retry=100)
    with pytest.raises(LoginRefused, match="password authentication failed"):
        pooler.wire()
    pooler.databases["one"] = changing
    pooler.reload()
    assert pooler.value("select 1") == 1


def test_a_login_does_not_wait_for_a_server_that_other_pools_hold(make_pooler, wire):
    pooler = make_pooler(max_db_connections=1)
    pooler.sql("select 1", user="md5_user")
    holder = wire(pooler)
    holder.run(HOLD)
    late = wire(pooler, user="md5_user")
    holder.run("commit")
    assert late.value("select current_user") == "md5_user"
