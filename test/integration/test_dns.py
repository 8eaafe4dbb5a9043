"""Host names, against a real dnsmasq. Each address is a relay to the test's database."""
import contextlib

import pytest

from support import messages as m
from support.client import HOLD
from support.name_server import NameServer
from support.scripted_names import SERVFAIL, ScriptedNames
from support.system import free_port, wait_until

A, B, C = "127.0.0.2", "127.0.0.3", "127.0.0.4"


@pytest.fixture
def names(workdir):
    with contextlib.closing(NameServer(workdir, db=[A])) as server:
        yield server


@pytest.fixture
def scripted(workdir, cleanup):
    return lambda search, records: cleanup.enter_context(contextlib.closing(ScriptedNames(workdir, search, records)))


@pytest.fixture
def relays(db, make_relay):
    port = free_port()
    return {address: make_relay(db, host=address, port=port) for address in (A, B, C)}


@pytest.fixture
def start(make_pooler, names, relays):
    def make(host="db.pool.test", **settings):
        return make_pooler(databases={"db": {"host": host, "port": relays[A].port}}, resolv_conf=names.resolv_conf,
                           **settings)
    return make


def addresses(pooler):
    return sorted(row["addr"] for row in pooler.console("SHOW SERVERS"))


def known(pooler):
    return {row["hostname"]: row["addrs"] for row in pooler.console("SHOW DNS_HOSTS")}


def occupy(pooler, cleanup, count):
    """Clients that each hold a server."""
    clients = [cleanup.enter_context(pooler.wire()) for _ in range(count)]
    for client in clients:
        assert client.query(HOLD).status == "T"
    return clients


def test_an_answer_is_cached_and_shown(start, names, cleanup, workers):
    pooler = start(workers=workers, dns_max_ttl=600)
    occupy(pooler, cleanup, 3)
    assert names.queries("db") == 1
    row, = pooler.console("SHOW DNS_HOSTS")
    assert (row["hostname"], row["addrs"]) == ("db.pool.test", f"{A}:0") and 500 < row["ttl"] <= 600
    assert {"list": "dns_names", "items": 1} in pooler.console("SHOW LISTS")


def test_the_search_list_applies(start):
    assert start(host="db").value("select 1") == 1


def test_localhost_comes_from_the_hosts_file(make_pooler, names):
    assert make_pooler(databases={"db": {"host": "localhost"}}, resolv_conf=names.resolv_conf).value("select 1") == 1


def test_addresses_take_turns(start, names, cleanup):
    names.publish(db=[A, B, C])
    pooler = start()
    occupy(pooler, cleanup, 6)
    assert addresses(pooler) == [A, A, B, B, C, C]


def test_a_dead_address_is_passed_over(start, names, relays, cleanup):
    names.publish(db=[A, B])
    relays[A].refuse()
    pooler = start(server_login_retry=600)
    occupy(pooler, cleanup, 3)
    assert addresses(pooler) == [B, B, B]


def test_a_moved_name_retires_servers_at_release(start, names, cleanup, workers):
    pooler = start(workers=workers, dns_max_ttl=0.2)
    busy, idle = occupy(pooler, cleanup, 2)
    pid = busy.value("select pg_backend_pid()")
    idle.query("commit")
    names.publish(db=[B])
    wait_until(lambda: [row["close_needed"] for row in pooler.console("SHOW SERVERS")] == [1])
    assert idle.value("select 1") == "1"
    assert addresses(pooler) == [A, B]
    assert busy.value("select pg_backend_pid()") == pid
    assert busy.query("commit").tags == ["COMMIT"]
    wait_until(lambda: addresses(pooler) == [B])


def test_a_reordered_or_longer_answer_retires_nothing(start, names, cleanup, db):
    names.publish(db=[A, B])
    pooler = start(dns_max_ttl=0.2)
    for client in occupy(pooler, cleanup, 2):
        client.query("commit")
    backends = sorted(db.backends())
    names.publish(db=[B, A])
    asked = names.queries("db")
    wait_until(lambda: names.queries("db") > asked)
    names.publish(db=[C, B, A])
    wait_until(lambda: C in known(pooler)["db.pool.test"])
    asked = names.queries("db")
    wait_until(lambda: names.queries("db") > asked)
    assert sorted(db.backends()) == backends
    assert pooler.log().count("have changed") == 1


@pytest.mark.parametrize("fault", ["hang", "stop"])
def test_the_last_answer_outlives_the_resolver(start, names, cleanup, fault):
    pooler = start(dns_max_ttl=0, dns_nxdomain_ttl=0.1)
    first, = occupy(pooler, cleanup, 1)
    getattr(names, fault)()
    occupy(pooler, cleanup, 2)
    assert first.value("select 1") == "1"
    assert addresses(pooler) == [A, A, A]
    if fault == "hang":
        names.wake()
    names.publish(db=[B])
    wait_until(lambda: known(pooler) == {"db.pool.test": f"{B}:0"})
    occupy(pooler, cleanup, 1)
    assert B in addresses(pooler)


def test_a_hung_lookup_blocks_no_worker(make_pooler, names, relays):
    pooler = make_pooler(databases={"direct": {}, "named": {"host": "db.pool.test", "port": relays[A].port}},
                         resolv_conf=names.resolv_conf, dns_nxdomain_ttl=0.1, server_login_retry=0.1)
    names.hang()
    with pooler.wire(login=False) as waiting:
        pooler.reload(auth_type="trust")
        waiting.send(m.startup(user="app", database="named"))
        wait_until(lambda: {"list": "dns_pending", "items": 1} in pooler.console("SHOW LISTS"))
        assert pooler.value("select 1") == 1
        names.wake()
        assert not waiting.read_until("Z").errors


def test_shutdown_during_a_lookup(start, names):
    pooler = start(auth_type="trust")
    names.hang()
    with pooler.wire(login=False) as waiting:
        waiting.send(m.startup(user="app", database="db"))
        wait_until(lambda: {"list": "dns_queries", "items": 1} in pooler.console("SHOW LISTS"))
        pooler.stop()


def test_a_missing_name_is_remembered_for_dns_nxdomain_ttl(start, names):
    pooler = start(host="new.pool.test", dns_nxdomain_ttl=600, server_login_retry=0.05, auth_type="trust")
    failure = 'closing because: could not resolve "new.pool.test"'
    with pooler.wire(login=False) as waiting:
        waiting.send(m.startup(user="app", database="db"))
        pooler.wait_for_log(failure)
        names.publish(new=[A])
        pooler.wait_for_log(failure, pooler.log().count(failure) + 2)
        pooler.reload(dns_nxdomain_ttl=0)
        assert not waiting.read_until("Z").errors


def test_a_new_zone_serial_beats_the_ttl(start, names):
    pooler = start(dns_max_ttl=600, dns_zone_check_period=0.1)
    assert pooler.value("select 1") == 1
    first = wait_until(lambda: [row for row in pooler.console("SHOW DNS_ZONES") if row["serial"]])
    assert [(row["zonename"], row["count"]) for row in first] == [("pool.test", 1)]
    names.publish(db=[B], serial=4_000_000_000)
    wait_until(lambda: known(pooler) == {"db.pool.test": f"{B}:0"} and not addresses(pooler))
    assert pooler.console("SHOW DNS_ZONES")[0]["serial"] >= 4_000_000_000


@pytest.mark.parametrize("content, cause", [(None, "No such file"),
                                            ("nameserver not-an-address\n", "invalid name server")])
def test_a_bad_resolv_conf_stops_the_start(make_pooler, content, cause):
    pooler = make_pooler(start=False, resolv_conf="resolv.conf")
    if content:
        pooler.write("resolv.conf", content)
    done = pooler.run(pooler.ini_path)
    assert done.returncode == 1 and cause in done.stderr


@pytest.mark.parametrize("search", [".", ". pool.test"])
def test_the_root_may_be_a_search_domain(make_pooler, db, scripted, search):
    name = "db" if search == "." else "db.pool.test"
    server = scripted(search, {(name, "A"): [db.host], (name, "AAAA"): []})
    assert make_pooler(databases={"db": {"host": "db"}}, resolv_conf=server.resolv_conf).value("select 1") == 1


@pytest.mark.parametrize("ipv6", [[], ["::1"]])
def test_a_failure_for_one_family_keeps_the_last_answer(make_pooler, db, scripted, cleanup, ipv6):
    server = scripted("test", {("db.test", "A"): [db.host], ("db.test", "AAAA"): ipv6})
    pooler = make_pooler(databases={"db": {"host": "db.test"}}, resolv_conf=server.resolv_conf, dns_max_ttl=0)
    occupy(pooler, cleanup, 1)
    before = known(pooler)
    server.records["db.test", "A"] = SERVFAIL
    pooler.wait_for_log("DNS lookup failed")
    occupy(pooler, cleanup, 1)
    assert known(pooler) == before and addresses(pooler) == [db.host] * 2
    server.records["db.test", "A"] = []
    wait_until(lambda: db.host not in known(pooler)["db.test"])


def test_a_url_takes_addresses_in_the_order_of_the_answer(make_pooler, db, relays, scripted, cleanup):
    server = scripted("test", {("db.test", "A"): [B, C, A], ("db.test", "AAAA"): []})
    pooler = make_pooler(start=False, unix_socket_dir="")
    pooler.env = {"PGTALLY_LISTEN_PORT": pooler.port, "PGTALLY_RESOLV_CONF": server.resolv_conf}
    occupy(pooler.start(f"postgres://app:app-secret@db.test:{relays[A].port}"), cleanup, 3)
    assert [len(relays[address].accepted) for address in (A, B, C)] == [0, 3, 0]
