"""Limits on clients, and logins that never finish."""
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import messages as m
from support.client import LoginRefused
from support.login import refusal, startup
from support.system import wait_until


def client_counts(pooler):
    rows = pooler.console("SHOW DATABASES") + pooler.console("SHOW USERS")
    return sum(row["current_client_connections"] for row in rows if row["name"] != "pgbouncer")


@pytest.mark.parametrize("setting, text", [
    ("max_client_conn", "no more connections allowed (max_client_conn)"),
    ("max_db_client_connections", "client connections exceeded (max_db_client_connections)"),
    ("max_user_client_connections", "client connections exceeded (max_user_client_connections)")])
def test_client_limits_are_exact(make_pooler, workers, setting, text):
    pooler = make_pooler(workers=workers, auth_type="md5", **{setting: 5})

    def connect(_):
        try:
            return pooler.wire()
        except LoginRefused as refused:
            assert refused.fields["M"] == text
    for _ in range(2):
        with ThreadPoolExecutor(12) as threads:
            clients = list(filter(None, threads.map(connect, range(24))))
        assert len(clients) == 5 and client_counts(pooler) == 10
        assert pooler.console("SHOW VERSION", user="postgres")
        for client in clients:
            client.close()
        wait_until(lambda: client_counts(pooler) == 0)


def test_entries_have_their_own_limits(make_pooler):
    pooler = make_pooler(databases={"wide": {}, "narrow": {"max_db_client_connections": 1}}, stats_users="md5_user",
                         users={user: {"max_user_client_connections": 1} for user in ("md5_user", "postgres")})
    with pooler.wire(dbname="narrow"), pooler.wire(user="md5_user"), pooler.wire(user="postgres"):
        assert "max_db_client_connections" in refusal(pooler, dbname="narrow", user="scram_user")
        assert "max_user_client_connections" in refusal(pooler, user="md5_user")
        assert "max_user_client_connections" in refusal(pooler, user="md5_user", dbname="pgbouncer")
        assert refusal(pooler, user="postgres", dbname="pgbouncer") is None
        assert refusal(pooler) is None


def test_a_disabled_database_and_a_shutdown_refuse_logins(make_pooler):
    pooler = make_pooler(databases={"db": {}})
    pooler.console("DISABLE db")
    assert refusal(pooler) == 'database "db" is disabled'
    pooler.console("ENABLE db")
    with pooler.wire():
        pooler.signal(signal.SIGTERM)
        wait_until(lambda: refusal(pooler, host=pooler.dir) == "pooler is shutting down")
        assert pooler.console("SHOW VERSION")
    assert pooler.wait_for_exit() == 0


def test_a_database_removed_during_the_login_is_unknown(make_pooler):
    pooler = make_pooler(auth_type="plain", databases={"db": {}, "other": {}})
    with pooler.wire(login=False) as client:
        client.exchange(startup(pooler), until="R")
        del pooler.databases["db"]
        pooler.reload()
        client.send(m.password("app-secret"))
        assert client.read_to_close().errors[0]["M"] == "no such database: db"


def test_data_sent_while_a_login_waits_is_bounded(make_pooler):
    pooler = make_pooler(databases={"db": {}}, auth_user="postgres", auth={})
    pooler.console("PAUSE db")
    with pooler.wire(login=False) as client:
        client.send(startup(pooler), bytes(65536))
        pooler.wait_for_log("too much data before login")


def test_logins_that_stall_or_fail_at_every_stage(make_pooler, workers):
    pooler = make_pooler(workers=workers, tls=True, client_tls_sslmode="prefer", client_login_timeout=1,
                         max_client_conn=6, max_user_client_connections=6)
    hello, first = startup(pooler), m.sasl_initial("SCRAM-SHA-256", "n,,n=,r=abc")
    stages = [b"\0", m.ssl_request(), b"\x16\3\1", hello[:-1], hello, hello + first[:9], hello + first]
    stalled = []
    for data in stages:
        stalled.append(pooler.wire(login=False, sslmode="disable"))
        stalled[-1].send(data)
        with pooler.wire(login=False, sslmode="disable") as leaver:
            leaver.send(data)
            leaver.reset()
    for client in stalled:
        with client:
            client.read_to_close()
    pooler.wait_for_log("closing because: client_login_timeout", count=4)
    pooler.reload(client_login_timeout=None)
    assert refusal(pooler, password="wrong") and refusal(pooler, dbname="unknown") and refusal(pooler, options="-e")
    wait_until(lambda: client_counts(pooler) == 0)
    clients = [pooler.wire() for _ in range(6)]
    assert "max_client_conn" in refusal(pooler)
    for client in clients:
        client.close()


@pytest.mark.parametrize("workers, descriptors",
                         [(1, 4096), pytest.param(4, 512, marks=pytest.mark.threaded)])
def test_thousands_of_stalled_logins_leave_clients_served(make_pooler, workers, cleanup, descriptors):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limits[1] < 4096:
        pytest.skip("needs 4096 file descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    pooler = make_pooler(workers=workers, start=False, listen_backlog=4096, log_pooler_errors=0, log_disconnections=0)
    pooler.start(wrapper=["prlimit", f"--nofile={descriptors}"])
    connected, console = cleanup.enter_context(pooler.wire()), cleanup.enter_context(pooler.connect_console())
    for n in range(2000):
        cleanup.enter_context(pooler.wire(login=False)).send(startup(pooler)[:1 + n % 20])
        if n % 30 == 0:
            assert connected.value("select 1") == "1"
    console.execute("RECONNECT")
    assert connected.value("select 1") == "1"
    assert refusal(pooler) is None
