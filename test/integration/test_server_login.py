"""Logging in to one server: addresses, authentication, protocol versions, startup settings and failures."""
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support import messages as m
from support.client import LoginRefused
from support.endpoint import PASSWORDS
from support.postgres import md5_secret
from support.system import wait_until

PROTOCOL_3_2 = m.PROTOCOL_3_0 + 2
SASL = m.authentication(10, b"SCRAM-SHA-256\0\0")
METHODS = ["trust_user", "password_user", "md5_user", "scram_user"]


def refusal(pooler, **given):
    with pytest.raises(LoginRefused) as refused:
        pooler.wire(**given).close()
    return refused.value.fields["C"], refused.value.fields["M"]


def begin_login(pooler, cleanup, database=None):
    """A client of a pooler that trusts it, which does not wait for its greeting."""
    client = cleanup.enter_context(pooler.wire(login=False))
    client.send(m.startup(user="app", database=database or pooler.dbname))
    return client


def challenge(peer, iterations):
    peer.send(SASL)
    nonce = peer.read().body.split(b",r=")[1]
    peer.send(m.authentication(11, b"r=%smore,s=c2FsdA==,i=%d" % (nonce, iterations)))


def test_a_plain_password_serves_every_method(make_pooler, tls):
    pooler = make_pooler(tls=tls)
    assert [pooler.value("select current_user", user=user) for user in METHODS] == METHODS


def test_a_login_may_arrive_byte_by_byte(make_pooler, make_relay, db, tls):
    relay = make_relay(db)
    relay.split = 7 if tls else 1
    pooler = make_pooler(databases={"db": {**relay.entry, "connect_query": "select repeat('x', 50)"}}, tls=tls)
    assert pooler.value("select 1") == 1


def test_hashed_secrets_serve_their_own_method(make_pooler, db, tls):
    pooler = make_pooler(tls=tls, auth_type="md5", auth={user: db.secret(user) for user in ("md5_user", "scram_user")})
    for user in ("md5_user", "scram_user"):
        first = pooler.value("select pg_backend_pid()", user=user)
        pooler.console("RECONNECT")
        assert pooler.value("select pg_backend_pid()", user=user) != first


@pytest.mark.parametrize("user", ["password_user", "scram_user"])
def test_an_md5_secret_serves_no_other_method(make_pooler, user):
    pooler = make_pooler(auth_type="md5", auth={user: md5_secret(user, PASSWORDS[user])})
    assert refusal(pooler, user=user) == ("08P01", "server login failed: wrong password type")


def test_pass_through_needs_the_servers_own_secret(make_pooler, db):
    secret = db.secret("app")
    pooler = make_pooler(auth={"scram_user": secret})
    assert "SCRAM secret differs" in refusal(pooler, user="scram_user", password=PASSWORDS["app"])[1]


def test_a_forced_user_logs_in_with_the_entrys_password(make_pooler):
    pooler = make_pooler(databases={"db": {"user": "scram_user", "password": PASSWORDS["scram_user"]},
                                    "wrong": {"user": "scram_user", "password": "wrong"}})
    assert pooler.value("select current_user") == "scram_user"
    assert refusal(pooler, dbname="wrong")[0] == "28P01"


def test_channel_binding(make_pooler):
    pooler = make_pooler(tls=True, server_tls_channel_binding="require")
    assert pooler.value("select 1") == 1
    for user in ("trust_user", "password_user", "md5_user"):
        assert "channel binding is required" in refusal(pooler, user=user)[1]
    pooler.reload(server_tls_sslmode="disable")
    assert "channel binding is required" in refusal(pooler, user="scram_user")[1]
    pooler.reload(server_tls_sslmode="require", server_tls_channel_binding="disable")
    assert pooler.value("select 1", user="postgres") == 1


def test_a_unix_socket(make_pooler, db):
    pooler = make_pooler(databases={"db": {"host": db.dir}})
    assert pooler.value("select inet_client_addr()") is None
    row, = pooler.console("SHOW SERVERS")
    assert (row["addr"], [row["remote_pid"]]) == ("unix", db.backends())


def test_an_abstract_socket_and_another_pooler(make_pooler, workdir):
    inner = make_pooler(unix_socket_dir=f"@{workdir.name}")
    outer = make_pooler(databases={inner.dbname: {"host": f"@{workdir.name}", "port": inner.port}})
    assert outer.value("select 1") == 1


def test_ipv6(make_pooler, make_cluster, ca):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs the IPv6 loopback address")
    server = make_cluster(listen_addresses="::1")
    pooler = make_pooler(server=server, databases={"db": {"host": "::1"}}, server_tls_sslmode="verify-full",
                         server_tls_ca_file=ca.cert, listen_addr="::1")
    assert pooler.value("select host(inet_client_addr())", host="::1") == "::1"
    pooler.wait_for_log(r"@\[::1\]:\d+ login attempt")
    pooler.wait_for_log(rf"@\[::1\]:{server.port} new connection to server \(from \[::1\]:\d+\)")


def test_the_entrys_settings_and_connect_query(make_pooler):
    entry = {"client_encoding": "LATIN1", "datestyle": "ISO, DMY", "timezone": "Asia/Tokyo", "application_name": "it's",
             "connect_query": "select repeat('x', 3000000); copy (select 1) to stdout; set work_mem = '7MB'"}
    with make_pooler(databases={"db": entry}).wire() as client:
        for name in ("client_encoding", "DateStyle", "TimeZone", "application_name"):
            assert client.parameters[name] == client.value(f"show {name}") == entry[name.lower()]
        assert client.value("show work_mem") == "7MB"


@pytest.mark.parametrize("query, cause", [("select 1/0", "division by zero"), ("copy t from stdin", "no data to copy")])
def test_an_error_in_connect_query_is_only_logged(make_pooler, db, query, cause):
    db.sql("create table t (n int)")
    pooler = make_pooler(databases={"db": {"connect_query": query}})
    assert pooler.value("select 1") == 1
    pooler.wait_for_log(f"connect_query failed: .*{cause}")


def test_connect_query_may_not_leave_a_transaction_open(make_pooler):
    assert "left a transaction open" in refusal(make_pooler(databases={"db": {"connect_query": "begin"}}))[1]


def test_pgbouncer_as_the_server(make_pooler, make_pgbouncer):
    inner = make_pgbouncer()
    pooler = make_pooler(databases={inner.dbname: {"port": inner.port}}, server_tls_sslmode="prefer")
    assert pooler.value("select 1") == 1


@pytest.mark.parametrize("answer", [m.error(S="FATAL", C="0A000", M="unsupported frontend protocol"), b""],
                         ids=["error", "close"])
def test_a_refusal_of_protocol_3_2_is_remembered(make_pooler, make_fake_server, cleanup, answer):
    versions = []

    def script(peer):
        versions.append(int.from_bytes(peer.read_startup()[4:8], "big"))
        if versions[-1] != m.PROTOCOL_3_0:
            return peer.send(answer)
        peer.welcome()
        while peer.read().kind == "Q":
            peer.send(m.command_complete("BEGIN"), m.ready("T"))

    pooler = make_pooler(databases={"db": make_fake_server(script).entry}, server_login_retry=600, defer_begin=0)
    for _ in range(2):
        assert cleanup.enter_context(pooler.wire()).query("begin").status == "T"
    assert versions == [PROTOCOL_3_2, m.PROTOCOL_3_0, m.PROTOCOL_3_0]


BAD_ANSWERS = [
    (b"HTTP/1.1 400 Bad Request\r\n\r\n", "does not speak PostgreSQL's protocol"),
    (m.authentication(7), "authentication method 7 is not supported"),
    (SASL + m.authentication(), "without proving itself"),
    (m.authentication() + m.message("K", bytes(261)), "cancel key of an invalid length"),
    (m.ready(), "unexpected message during login"),
    (m.message("R", b"\0"), "malformed authentication request"),
    (m.authentication(5, b"abc"), "malformed password request"),
    (m.authentication(3) * 2, "asked for authentication twice"),
    (m.authentication(10, b"OAUTHBEARER\0\0"), "none of the server's SASL mechanisms"),
    (m.authentication(10, b"SCRAM-SHA-256"), "malformed list of SASL mechanisms"),
    (m.authentication(12, b"v=AAAA"), "SCRAM message out of order"),
    (SASL + m.authentication(11, b"r=abc,s=c2Fs"), "malformed SCRAM challenge"),
    (SASL + m.authentication(11, b"r=" + b"x" * 40 + b",s=c2Fs,i=1"), "SCRAM nonce does not match"),
    (SASL + m.authentication(11, b"r=" + b"x" * 5000), "SCRAM message is longer than 4096 bytes"),
    (m.message("v", m.int32(m.PROTOCOL_3_0 + 9) + m.int32(0)), "invalid NegotiateProtocolVersion"),
    (m.authentication() + m.message("S", b"name"), "malformed ParameterStatus"),
    (m.authentication() + m.parameter_status("name", "x" * 600000) * 2, "too many parameters"),
    (m.authentication() + m.ready("T"), "not idle after login"),
    (m.authentication() + m.ready() + m.message("D", bytes(2)), "did not say what role it has"),
    (m.authentication() + m.ready() * 2, "does not match target_session_attrs"),
    (m.message("E", b"\0"), "error with no message"),
]


def test_a_server_that_breaks_the_protocol_fails_only_its_login(make_pooler, make_fake_server, cleanup):
    def script(peer):
        number = int(re.search(rb"fake(\d+)", peer.read_startup())[1])
        peer.send(BAD_ANSWERS[number][0])
        peer.read_to_close()

    fake = {**make_fake_server(script).entry, "dbname": None, "target_session_attrs": "primary"}
    pooler = make_pooler(databases={"real": {}, "*": fake}, auth_type="trust")
    for number, (_, cause) in enumerate(BAD_ANSWERS):
        begin_login(pooler, cleanup, f"fake{number}")
        pooler.wait_for_log(f"S-.* fake{number}/app@.*{cause}")
    assert pooler.value("select 1") == 1


def test_a_server_must_prove_that_it_knows_the_password(make_pooler, make_fake_server):
    endings = {"wrong": (b"v=" + b"A" * 43 + b"=", "wrong SCRAM server signature"),
               "short": (b"v=AAAA", "malformed SCRAM server signature"),
               "failed": (b"e=other-error", "SCRAM error from the server: other-error")}

    def script(peer):
        name = re.search(rb"database\0(\w+)", peer.read_startup())[1].decode()
        challenge(peer, 1)
        peer.read()
        peer.send(m.authentication(12, endings[name][0]))
        peer.welcome()
        peer.read_to_close()

    pooler = make_pooler(databases={"*": make_fake_server(script).entry})
    for name, (_, cause) in endings.items():
        assert refusal(pooler, dbname=name) == ("08P01", f"server login failed: {cause}")


def test_clients_wait_for_a_starting_server_at_a_pace(make_pooler, make_cluster, cleanup, workers):
    server = make_cluster(hot_standby="off")
    pooler = make_pooler(server=server, workers=workers, server_login_retry=0.3, default_pool_size=1)
    client = cleanup.enter_context(pooler.wire())
    server.stop()
    signal_file = server.data / "standby.signal"
    signal_file.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(server, "_accepts", lambda: "entering standby mode" in server.log())
        server.start()
    wait_until(lambda: not pooler.console("SHOW SERVERS"))

    def refused():
        return server.log().count("app@postgres FATAL:  the database system is")
    began = time.monotonic()
    client.send(m.query("select 1"))
    wait_until(lambda: refused() >= 3)
    assert refused() <= (time.monotonic() - began) / 0.3 + 2
    server.stop()
    signal_file.unlink()
    server.start()
    assert client.read_until("Z").rows == [("1",)]


def test_a_lasting_error_is_relayed(make_pooler, workers):
    pooler = make_pooler(workers=workers, databases={"db": {"dbname": "absent"}})
    assert refusal(pooler) == ("3D000", 'database "absent" does not exist')


@pytest.mark.parametrize("stage", ["startup", "tls", "connect_query"])
def test_server_connect_timeout_frees_the_slot(make_pooler, make_relay, db, cleanup, stage):
    relay = make_relay(db)
    entry = {**relay.entry, "connect_query": "select pg_sleep(60)" if stage == "connect_query" else None}
    pooler = make_pooler(databases={"db": entry}, auth_type="trust", server_connect_timeout=0.2, server_login_retry=600,
                         server_tls_sslmode="require" if stage == "tls" else "disable")
    if stage != "connect_query":
        relay.stall()
    begin_login(pooler, cleanup)
    pooler.wait_for_log("connect timeout")
    wait_until(lambda: [row["current_connections"] for row in pooler.console("SHOW DATABASES")] == [0, 0])


def test_query_timeout_frees_the_slot_of_a_silent_server(make_pooler, make_relay, db):
    relay = make_relay(db)
    pooler = make_pooler(databases={"db": relay.entry}, default_pool_size=1, cancel_wait_timeout=0.3)
    with pooler.connect() as client:
        pooler.reload(query_timeout=0.3)
        relay.stall()
        with pytest.raises(psycopg.Error, match="query timeout"):
            client.execute("select 1")
    wait_until(lambda: not pooler.console("SHOW SERVERS"))
    relay.resume()
    pooler.reload(query_timeout=0)
    assert pooler.value("select 1") == 1


def test_tcp_user_timeout_ends_a_server_that_takes_no_data(make_pooler, make_relay, db):
    relay = make_relay(db)
    pooler = make_pooler(databases={"db": relay.entry}, tcp_user_timeout=300, tcp_socket_buffer=65536,
                         cancel_wait_timeout=0.3)
    with pooler.connect() as client:
        relay.stall()
        with pytest.raises(psycopg.OperationalError):
            client.execute("select %s", ["x" * 30_000_000])
    pooler.wait_for_log("timed out")
    wait_until(lambda: not pooler.console("SHOW SERVERS"))


@pytest.mark.parametrize("command", ["PAUSE", "RECONNECT"])
def test_closing_a_login_is_no_failure(make_pooler, make_relay, db, cleanup, workers, command):
    relay = make_relay(db)
    pooler = make_pooler(databases={"db": relay.entry}, workers=workers, auth_type="trust", server_login_retry=600,
                         server_connect_timeout=600)
    relay.stall()
    client = begin_login(pooler, cleanup)
    wait_until(lambda: relay.accepted)
    with ThreadPoolExecutor(1) as thread:
        answered = thread.submit(pooler.console, command)
        pooler.wait_for_log("S-.* closing because")
        relay.resume()
        answered.result()
    if command == "PAUSE":
        pooler.console("RESUME")
    assert not client.read_until("Z").errors
    assert client.value("select 1") == "1" and len(relay.accepted) > 1


def test_a_login_may_be_closed_while_its_keys_are_derived(make_pooler, make_fake_server, cleanup):
    challenged = []

    def script(peer):
        peer.read_startup()
        challenge(peer, 500000)
        challenged.append(True)

    pooler = make_pooler(databases={"fake": make_fake_server(script).entry, "real": {}}, auth_type="trust")
    begin_login(pooler, cleanup)
    pooler.wait_for_log("server conn crashed")
    assert challenged and pooler.value("select 1", dbname="real") == 1
