"""Each limit, timeout and upkeep setting of a pool does what it says."""
import time

import pytest

from support import messages as m
from support.client import LoginRefused
from support.console import begin, error
from support.system import wait_until

PID = "select pg_backend_pid()"
TWO = {"one": {}, "two": {}}
each_shared_limit = pytest.mark.parametrize("limit, workers", [
    ("max_db_connections", 1), pytest.param("max_user_connections", 4, marks=pytest.mark.threaded)])


def servers(pooler):
    return pooler.console("SHOW SERVERS")


def opened(pooler):
    return pooler.log().count("new connection to server")


@pytest.fixture
def connect(cleanup):
    return lambda pooler, count, **given: [cleanup.enter_context(pooler.wire(**given)) for _ in range(count)]


@pytest.mark.parametrize("options", [
    {"default_pool_size": 2},
    {"default_pool_size": 1, "databases": {"one": {"pool_size": 2}}},
    {"databases": {"one": {"pool_size": 1}}, "users": {"app": {"pool_size": 2}}},
    {"max_db_connections": 2},
    {"max_db_connections": 1, "databases": {"one": {"max_db_connections": 2}}},
    {"max_user_connections": 2},
    {"max_user_connections": 1, "users": {"app": {"max_user_connections": 2}}},
], ids=str)
@pytest.mark.threaded
def test_a_limit_of_two_servers(db, make_pooler, connect, options):
    pooler = make_pooler(workers=4, **options)
    first, second, third = connect(pooler, 3)
    pid = begin(first)
    begin(second)
    third.send(m.query(PID))
    pooler.wait_for_pool(cl_waiting=1, sv_active=2)
    assert third.is_silent(0.05) and len(db.backends()) == 2
    first.query("commit")
    assert third.read_until().rows == [(str(pid),)]


def test_a_pool_size_of_zero_is_no_limit(make_pooler, connect):
    pooler = make_pooler(default_pool_size=0, auth_type="trust")
    assert len({begin(client) for client in connect(pooler, 25)}) == 25


def test_a_smaller_pool_size_closes_the_surplus(make_pooler, workers, connect):
    pooler = make_pooler(workers=workers)
    clients = connect(pooler, 4)
    assert len({begin(client) for client in clients}) == 4
    clients[0].query("commit")
    pooler.reload(default_pool_size=2)
    assert all(client.query("commit").tags == ["COMMIT"] for client in clients[1:])
    wait_until(lambda: len(servers(pooler)) == 2)


@pytest.mark.parametrize("setting, options", [
    ("max_client_conn", {"max_client_conn": 2}),
    ("max_db_client_connections", {"max_db_client_connections": 2}),
    ("max_db_client_connections", {"databases": {"one": {"max_db_client_connections": 2}}}),
    ("max_user_client_connections", {"max_user_client_connections": 2}),
    ("max_user_client_connections", {"users": {"app": {"max_user_client_connections": 2}}}),
], ids=str)
def test_a_limit_of_two_clients(make_pooler, connect, setting, options):
    pooler = make_pooler(**options)
    first, _ = connect(pooler, 2)
    with pytest.raises(LoginRefused, match=rf"\({setting}\)"):
        pooler.wire()
    first.close()
    pooler.wait_for_pool(cl_active=1)
    wait_until(lambda: pooler.tool("psql", "-Atc", "select 1", check=False).stdout == "1\n")


@pytest.mark.parametrize("options", [
    {"reserve_pool_size": 1},
    pytest.param({"databases": {"one": {"reserve_pool": 1}}, "workers": 4}, marks=pytest.mark.threaded),
    {"users": {"app": {"reserve_pool_size": 1}}},
], ids=str)
def test_the_reserve_opens_after_a_wait(make_pooler, connect, options):
    pooler = make_pooler(default_pool_size=1, reserve_pool_timeout=0.1, **options)
    first, second, third = connect(pooler, 3)
    begin(first)
    start = time.monotonic()
    begin(second)
    assert time.monotonic() - start >= 0.1
    pooler.wait_for_log("taking connection from reserve_pool")
    third.send(m.query("select 1"))
    assert third.is_silent(0.35)
    first.query("commit")
    second.query("commit")
    assert third.read_until().rows == [("1",)]


def test_min_pool_size_needs_a_client_or_a_forced_user(make_pooler, workers):
    pooler = make_pooler(workers=workers, min_pool_size=3, server_idle_timeout=0.1,
                         databases={"one": {}, "forced": {"user": "app", "min_pool_size": 2}})

    def counts():
        names = [row["database"] for row in servers(pooler) if row["state"] != "new"]
        return names.count("one"), names.count("forced")
    wait_until(lambda: counts() == (0, 2))
    with pooler.wire():
        wait_until(lambda: counts() == (3, 2))
        time.sleep(0.4)
        assert counts() == (3, 2) and opened(pooler) == 5


@each_shared_limit
def test_min_pool_size_above_a_limit_settles(make_pooler, workers, connect, limit):
    pooler = make_pooler(workers=workers, min_pool_size=5, databases=TWO, **{limit: 3})
    other = {"user": "md5_user"} if limit == "max_db_connections" else {"dbname": "two"}
    clients = connect(pooler, 1) + connect(pooler, 1, **other)
    assert [client.value("select 1") for client in clients] == ["1", "1"]
    wait_until(lambda: [row["state"] for row in servers(pooler)] == ["idle"] * 3)
    before = opened(pooler)
    time.sleep(0.6)
    assert opened(pooler) == before and len(servers(pooler)) == 3


@each_shared_limit
def test_an_eviction_closes_one_server(make_pooler, workers, connect, limit):
    pooler = make_pooler(workers=workers, databases=TWO, **{limit: 4})
    clients = connect(pooler, 4)
    pids = {begin(client) for client in clients}
    for client in clients:
        client.query("commit")
    other = {"user": "md5_user"} if limit == "max_db_connections" else {"dbname": "two"}
    assert pooler.value("select 1", **other) == 1
    time.sleep(0.3)
    assert len(pids & {row["remote_pid"] for row in servers(pooler)}) == 3
    assert pooler.log().count("closing because: evicted") == 1


@pytest.mark.parametrize("round_robin, used", [(0, 1), (1, 3)])
def test_server_round_robin(make_pooler, connect, round_robin, used):
    pooler = make_pooler(server_round_robin=round_robin)
    clients = connect(pooler, 3)
    for step in (begin, lambda client: client.query("commit")):
        for client in clients:
            step(client)
    assert len({clients[0].value(PID) for _ in range(6)}) == used


@pytest.mark.parametrize("options", [{"server_lifetime": 0.3}, {"databases": {"one": {"server_lifetime": 1}}}], ids=str)
def test_server_lifetime_spares_a_transaction(db, make_pooler, options):
    pooler = make_pooler(**options)
    with pooler.wire() as busy, pooler.wire() as other:
        pid = begin(busy)
        other.query("select 1")
        wait_until(lambda: db.backends() == [pid])
        assert busy.query("commit").tags == ["COMMIT"]
        wait_until(lambda: not db.backends())
    pooler.wait_for_log("closing because: server lifetime over")


def test_a_lifetime_of_zero_uses_a_server_once(make_pooler):
    with make_pooler(server_lifetime=0).wire() as client:
        assert len({client.value(PID) for _ in range(4)}) == 4


def test_server_idle_timeout(db, make_pooler, workers):
    pooler = make_pooler(workers=workers, server_idle_timeout=0.2)
    with pooler.wire() as client:
        client.query("select 1")
        wait_until(lambda: not db.backends())
        pooler.wait_for_log("closing because: server idle timeout")
        assert client.value("select 1") == "1"


def test_server_check_query_runs_after_the_delay(db, make_pooler):
    db.sql("create sequence checks; select nextval('checks')")
    pooler = make_pooler(server_check_query="select nextval('checks')")
    with pooler.wire() as client:
        def checks():
            return int(client.value("select last_value from checks"))
        assert checks() == checks() == 1
        pooler.reload(server_check_delay=0.1)
        pooler.wait_for_pool(sv_used=1, sv_idle=0)
        assert checks() == 2
        pooler.reload(server_check_delay=0)
        assert checks() < checks() < checks()
        pooler.reload(server_check_query="")
        assert checks() == checks()


def test_a_server_that_fails_its_check_is_replaced_unnoticed(make_pooler):
    pooler = make_pooler(server_check_delay=0.1, server_check_query="select 1 / (count(*) - 1) from pg_cursors",
                         session_state="ignore")
    with pooler.wire() as client:
        pid = client.value(f"declare c cursor with hold for select 1; {PID}")
        pooler.wait_for_pool(sv_used=1)
        assert client.value(PID) != pid


@pytest.mark.parametrize("options, left", [
    ({"pool_mode": "session"}, "0"),
    ({"pool_mode": "session", "server_reset_query": "select pg_advisory_unlock(1)"}, "1"),
    ({"pool_mode": "session", "server_reset_query": ""}, "2"),
    ({"pool_mode": "transaction"}, "2"),
    ({"pool_mode": "transaction", "server_reset_query_always": 1}, "0"),
], ids=str)
def test_server_reset_query(make_pooler, options, left):
    pooler = make_pooler(default_pool_size=1, session_state="ignore", **options)
    pid = pooler.value("select pg_backend_pid(), pg_advisory_lock(1), pg_advisory_lock(2)")
    with pooler.wire() as client:
        locks = f"select pg_backend_pid(), count(*) from pg_locks where locktype = 'advisory' and pid = {pid}"
        assert client.query(locks).rows == [(str(pid), left)]


def test_a_server_that_fails_its_reset_is_closed(make_pooler):
    pooler = make_pooler(pool_mode="session", default_pool_size=1, server_reset_query="select 1 / 0")
    assert pooler.value(PID) != pooler.value(PID)


@pytest.mark.parametrize("fast", [0, 1])
def test_server_fast_close(make_pooler, fast):
    pooler = make_pooler(pool_mode="session", server_fast_close=fast)
    with pooler.wire() as client:
        begin(client)
        pooler.console("RECONNECT")
        assert client.query("commit").tags == ["COMMIT"]
        if fast:
            assert error(client.read_to_close())
        else:
            assert client.is_silent(0.3) and client.value("select 1") == "1"


def test_autodb_idle_timeout(db, make_pooler):
    pooler = make_pooler(databases={"*": {}}, autodb_idle_timeout=0.2, server_idle_timeout=0.2)

    def known():
        return [db.dbname in str(pooler.console(f"SHOW {report}")) for report in ("DATABASES", "POOLS", "STATS")]
    with pooler.wire() as client:
        client.query("select 1")
        wait_until(lambda: not db.backends())
        assert known() == [True] * 3
    wait_until(lambda: not any(known()))
    assert pooler.value("select 1") == 1


def test_a_queued_client_is_told_and_then_times_out(db, make_pooler, connect):
    db.sql("create table t (n int)")
    pooler = make_pooler(default_pool_size=1)
    holder, waiter = connect(pooler, 2)
    begin(holder)
    pooler.reload(query_wait_notify=0.1, query_wait_timeout=1)
    start = time.monotonic()
    waiter.send(m.query("insert into t values (1)"))
    assert [reply.fields["M"] for reply in waiter.read_to_close()] == [
        "No server connection available in postgres backend, client being queued", "query_wait_timeout"]
    assert time.monotonic() - start >= 1
    holder.query("commit")
    assert holder.value("select count(*) from t") == "0"


def test_query_timeout_covers_the_queue(make_pooler, connect):
    pooler = make_pooler(default_pool_size=1)
    holder, waiter = connect(pooler, 2)
    begin(holder)
    pooler.reload(query_timeout=0.2)
    waiter.send(m.query("select 1"))
    assert error(waiter.read_to_close()) == "query_timeout"


def test_client_timeouts_for_all_users_and_for_one(db, make_pooler, connect):
    """The cases run side by side, each on a pooler of its own."""
    victims, bystanders = [], []
    for setting, sql, text in [("query_timeout", "select pg_sleep(60)", "query timeout"),
                               ("idle_transaction_timeout", "begin", "idle transaction timeout"),
                               ("transaction_timeout", "begin; select pg_sleep(60)", "transaction timeout"),
                               ("client_idle_timeout", "select 1", "client_idle_timeout")]:
        per_user = make_pooler(users={"app": {setting: 1}})
        bystanders += connect(per_user, 1, user="md5_user", application_name="bystander")
        bystanders[-1].send(m.query(sql))
        for pooler in (per_user, make_pooler(**{setting: 1})):
            client, = connect(pooler, 1)
            victims.append((client, text, time.monotonic()))
            client.send(m.query(sql))
    for client, text, start in victims:
        assert client.read_to_close().errors == [{"S": "FATAL", "V": "FATAL", "C": "08P01", "M": text}]
        assert time.monotonic() - start >= 1
    wait_until(lambda: not db.backends("state <> 'idle' and usename = 'app'"), "nothing is left running")
    for client in bystanders:
        client.cancel()
        assert client.read_until().sqlstates in ([], ["57014"]) and not client.query("rollback").errors


def test_each_timeout_counts_only_its_own_time(make_pooler, connect):
    """All three clients are at it together."""
    pooler = make_pooler(users={"app": {"idle_transaction_timeout": 1, "client_idle_timeout": 1},
                                "md5_user": {"query_timeout": 1}})
    idling, pipelining = connect(pooler, 2, user="md5_user")
    begin(idling)
    begin(pipelining)
    slow, = connect(pooler, 1)
    slow.send(m.query("begin"), m.query("select pg_sleep(1.3)"), m.extended("select pg_sleep(1.3)"), m.sync(),
              m.query("commit"))
    pipelining.send(*[m.query("select pg_sleep(0.1)")] * 20, m.query("commit"))
    assert slow.read_until(count=4).tags == ["BEGIN", "SELECT 1", "SELECT 1", "COMMIT"]
    assert pipelining.read_until(count=21).tags == ["SELECT 1"] * 20 + ["COMMIT"]
    assert idling.query("select pg_sleep(0.25); commit").tags == ["SELECT 1", "COMMIT"]


def test_max_packet_size(make_pooler):
    with make_pooler(max_packet_size=2000).wire() as client:
        assert client.value("select 1" + " " * 1900) == "1"
        client.send(m.query("select 1" + " " * 2000))
        assert client.read_to_close().rows == []


def test_disable_pqexec(make_pooler):
    with make_pooler(disable_pqexec=1).wire() as client:
        assert client.exchange(m.extended("select 1"), m.sync()).rows == [("1",)]
        client.send(m.query("select 1"))
        assert error(client.read_to_close()) == "PQexec disallowed"


def test_pool_idle_timeout_frees_a_pool_and_keeps_its_totals(make_pooler, workers):
    pooler = make_pooler(workers=workers, pool_idle_timeout=0.2)

    def queries():
        return [row["total_query_count"] for row in pooler.console("SHOW STATS") if row["database"] == pooler.dbname]
    pooler.sql("select 1")
    with pooler.wire(user="md5_user") as client:
        time.sleep(0.9)
        assert pooler.pool()["sv_idle"]
        pooler.console("RECONNECT")
        wait_until(lambda: not pooler.pool())
        assert pooler.pool(user="md5_user") and client.value("select 1") == "1"
    pooler.console("RECONNECT")
    wait_until(lambda: not pooler.pool(user="md5_user"))
    assert queries() == [2]
    assert pooler.value("select 1") == 1


def test_a_new_server_is_not_checked(db, make_pooler):
    db.sql("create sequence checks")
    pooler = make_pooler(server_check_delay=0, server_check_query="select nextval('checks')")
    with pooler.wire():
        assert db.value("select is_called from checks") is False
