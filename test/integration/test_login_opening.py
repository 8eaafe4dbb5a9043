"""What comes before authentication: the PROXY header, encryption, the protocol version and startup parameters."""
import socket
import ssl
import struct

import pytest

from support import messages as m
from support.client import Client
from support.login import answer_to, attempt, refusal, startup, use_hba

PROXY_V2 = b"\r\n\r\n\0\r\nQUIT\n"


@pytest.mark.parametrize("lookup", [{}, {"auth_user": "postgres", "auth": {"postgres": "postgres-secret"}}],
                         ids=["auth_file", "auth_query"])
def test_protocol_negotiation(make_pooler, lookup):
    pooler = make_pooler(**lookup)
    for minor, options, agreed in ((0, {}, None), (2, {}, None), (9999, {}, 2), (0, {"_pq_.a": "1", "_pq_.b": ""}, 0),
                                   (3, {"_pq_.a": "1"}, 2)):
        replies = attempt(pooler, version=m.PROTOCOL_3_0 + minor, **options)
        assert replies.kinds.endswith("Z") and (len(replies.of("K")[0].body) > 8) == (minor >= 2)
        if agreed is None:
            assert "v" not in replies.kinds
        else:
            assert replies.kinds.rindex("v") == 0
            names = b"".join(map(m.string, options))
            assert replies[0].body == m.int32(m.PROTOCOL_3_0 + agreed) + m.int32(len(options)) + names


def test_libpq_18_with_protocol_3_2_and_direct_tls(pg18, make_pooler):
    pooler = make_pooler(server=pg18.create_database(), tls=True)
    demands = "min_protocol_version=3.2 max_protocol_version=3.2 sslnegotiation=direct channel_binding=require"
    output = pooler.tool("psql", "-Atd", demands, "-c", r"\conninfo", "-c", "select 6 * 7").stdout.splitlines()
    assert {"Protocol Version|3.2", "ALPN|postgresql", "42"} <= set(output)


def test_gss_is_declined_and_tls_follows(make_pooler):
    pooler = make_pooler(tls=True)
    client = pooler.wire(login=False, sslmode="disable")
    client.send(m.gssenc_request(), split=1)
    assert client.read_bytes(1) == b"N"
    client.start_tls()
    assert refusal(pooler, client) is None


@pytest.mark.parametrize("packet", [m.ssl_request(), m.gssenc_request()], ids=["ssl", "gss"])
def test_repeated_requests_close_the_connection(make_pooler, packet):
    with make_pooler().wire(login=False) as client:
        client.send(packet)
        assert client.read_bytes(1) == b"N"
        client.send(packet)
        assert client.read_to_close().errors[0]["M"].startswith("repeated")


def test_plain_bytes_behind_the_request_close_the_connection(make_pooler):
    pooler = make_pooler(tls=True, auth_type="trust")
    assert answer_to(pooler, m.ssl_request(), startup(pooler)) == ["received unencrypted data after SSL request"]
    with pooler.wire(login=False, sslmode="disable") as client:
        client.send(m.ssl_request())
        assert client.read_bytes(1) == b"S"
        client.send(startup(pooler))
        assert "R" not in client.read_to_close().kinds
    assert "login attempt" not in pooler.log()


def test_direct_tls(make_pooler):
    pooler = make_pooler(tls=True)

    def direct(alpn):
        client = pooler.wire(login=False, sslmode="disable")
        client.start_tls(direct=True, alpn=alpn)
        return client
    assert refusal(pooler, direct("postgresql")) is None
    with pooler.wire(login=False) as client:
        client.send(m.ssl_request())
        assert client.read_to_close().errors[0]["M"] == "SSL req inside SSL"
    for alpn in (None, "http/1.1"):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            attempt(pooler, direct(alpn))
    pooler.reload(client_tls_sslmode="disable")
    with pytest.raises((ssl.SSLError, ConnectionError)):
        direct("postgresql")


def test_a_login_and_a_query_in_one_tls_record(make_pooler):
    pooler = make_pooler(tls=True, auth_type="plain")
    with pooler.wire(login=False) as client:
        replies = client.exchange(startup(pooler), m.password("app-secret"), m.query(f"select 1 -- {'x' * 15000}"),
                                  count=2)
    assert replies.rows == [("1",)]


def test_tls_is_required_except_on_the_unix_socket(make_pooler):
    pooler = make_pooler(tls=True)
    assert refusal(pooler, sslmode="disable") == "SSL required"
    assert refusal(pooler, sslmode="disable", host=pooler.dir) is None
    assert refusal(pooler) is None
    pooler.wait_for_log(r"login attempt: db=\w+ user=app tls=TLSv1\.3/")


def test_bad_packets_are_refused_at_once(make_pooler):
    pooler = make_pooler()
    for packet, text in (
            (m.startup(2 << 16, user="app"), "old V2 protocol not supported"),
            (m.startup(4 << 16, user="app"), "unsupported frontend protocol"),
            (m.startup(database="db"), "no username supplied"),
            (m.startup(user="u" * 128), "username too long"),
            (m.message("", m.int32(m.PROTOCOL_3_0) + b"user\0app"), "invalid startup packet layout"),
            (m.int32(10001), "8 to 10000 bytes"),
            (b"GET / HTTP/1.1\r\n\r\n", "bad packet header"),
            (startup(pooler, replication="maybe"), 'invalid value for parameter "replication"'),
            (startup(pooler) + b"p" + m.int32(65536), "4 to 65535 bytes"),
            (startup(pooler) + m.query("select 1"), "expected password response")):
        error, = answer_to(pooler, packet)
        assert text in error
    assert refusal(pooler, dbname="d" * 5000).startswith("no such database: ddd")


def test_the_database_defaults_to_the_user(make_pooler):
    with make_pooler(databases={"app": {}}).wire(login=False) as client:
        assert client.login("app", "app-secret").value("select 1") == "1"


def test_startup_parameters(make_pooler):
    pooler = make_pooler(ignore_startup_parameters="extra_float_digits", session_state="ignore")
    options = r"-c timezone=Asia/Tokyo --application-name=a\ b -c extra_float_digits=2 -cdatestyle=German"
    with pooler.wire(options=options, DATESTYLE="SQL, DMY", extra_float_digits=3) as client:
        settings = [client.value(f"show {name}") for name in ("timezone", "application_name", "datestyle")]
        assert settings == ["Asia/Tokyo", "a b", "SQL, DMY"]
    assert refusal(pooler, geqo="off") == "unsupported startup parameter: geqo"
    assert refusal(pooler, options="-c geqo=off") == "unsupported startup parameter in options: geqo"
    assert refusal(pooler, **{"x" * 500: "1"}).startswith("startup parameter is too large: xxx")
    assert refusal(pooler, options="-e") == \
        "unsupported options startup parameter: only '-c config=val' and '--config=val' are allowed"
    pooler.reload(ignore_startup_parameters="options")
    with pooler.wire(options="-e -c geqo=off -c timezone=Asia/Tokyo") as client:
        assert (client.value("show geqo"), client.value("show timezone")) == ("on", "Asia/Tokyo")


def test_application_name_add_host(make_pooler):
    pooler = make_pooler(application_name_add_host=1)
    for given, name in (({}, "app"), ({"application_name": "a"}, "a"), ({"options": "-c application_name=b"}, "b")):
        with pooler.wire(**given) as client:
            assert client.value("show application_name") == f"{name} - 127.0.0.1:{client.sock.getsockname()[1]}"


def proxy_header(version, source):
    family = socket.AF_INET6 if ":" in source else socket.AF_INET
    if version == 1:
        return f"PROXY TCP{6 if ':' in source else 4} {source} {source} 4321 6432\r\n".encode()
    body = socket.inet_pton(family, source) * 2 + struct.pack("!HH", 4321, 6432) + b"\4\0\1x"
    return PROXY_V2 + struct.pack("!BBH", 0x21, 0x21 if ":" in source else 0x11, len(body)) + body


def proxied(pooler, header, split=()):
    client = pooler.wire(login=False, sslmode="disable")
    client.send(header, split=split)
    return client


@pytest.mark.parametrize("version", [1, 2])
def test_the_proxy_header_gives_the_address(make_pooler, version):
    pooler = make_pooler(tls=True, client_tls_sslmode="prefer", proxy_protocol_networks="127.0.0.0/8")
    use_hba(pooler, "host all all 192.0.2.0/24 trust\nhost all all 2001:db8::/32 trust\nhost all all all reject")
    for source in ("192.0.2.7", "2001:db8::7"):
        with proxied(pooler, proxy_header(version, source), split=1) as client:
            client.start_tls(direct=version == 2, alpn="postgresql")
            client.login("app", database=pooler.dbname)
            assert (source, 4321) in [(row["addr"], row["port"]) for row in pooler.console("SHOW CLIENTS")]
    assert answer_to(pooler, proxy_header(version, "198.51.100.1"), startup(pooler)) == ["login rejected"]
    pooler.wait_for_log(r"app@198\.51\.100\.1:4321 ")


def test_the_proxy_header_is_required_of_listed_addresses_and_refused_from_others(make_pooler):
    pooler = make_pooler(proxy_protocol_networks="127.0.0.1/32")
    header = proxy_header(1, "192.0.2.7")
    assert refusal(pooler) == "PROXY protocol header required"
    assert answer_to(pooler, b"PROXY TCP4 nonsense\r\n") == ["malformed PROXY protocol header"]
    assert answer_to(pooler, header, header)[0].startswith("bad packet header")
    assert answer_to(pooler, m.cancel_request(bytes(8))) == []
    assert refusal(pooler, proxied(pooler, PROXY_V2 + b"\x20\0\0\0")) is None
    assert refusal(pooler, proxied(pooler, b"PROXY UNKNOWN\r\n")) is None
    pooler.reload(proxy_protocol_networks="192.0.2.0/24")
    assert answer_to(pooler, header, startup(pooler))[0].startswith("bad packet header")
    assert refusal(pooler) is None


@pytest.mark.parametrize("packets", [[m.ssl_request()], [m.gssenc_request(), m.ssl_request()]], ids=["ssl", "gss-ssl"])
def test_encryption_is_declined_inside_direct_tls(pg18, make_pooler, packets):
    """That is what a driver asks from behind a TLS tunnel."""
    server = pg18.create_database()
    for end in (server, make_pooler(server=server, tls=True)):
        client = Client(end.host, end.port)
        client.start_tls(direct=True, alpn="postgresql")
        for packet in packets:
            client.send(packet)
            assert client.read_bytes(1) == b"N"
        assert attempt(end, client)[-1].kind == "Z"


def test_scram_may_start_without_an_initial_response(db, make_pooler):
    for end in (db, make_pooler()):
        with end.wire(login=False) as client:
            client.exchange(startup(end), until="R")
            empty = client.exchange(m.message("p", m.string("SCRAM-SHA-256") + m.int32(-1)), until="RE")
            assert empty == [m.Message("R", m.int32(11))]
            challenge, = client.exchange(m.sasl_response("n,,n=,r=abc"), until="RE")
            assert challenge.body.startswith(m.int32(11) + b"r=abc")


@pytest.mark.parametrize("warm", [False, True], ids=["no-server", "idle-server"])
def test_a_login_that_spans_a_suspension_completes(make_pooler, workers, tls, warm):
    pooler = make_pooler(workers=workers, tls=tls, auth_type="trust")
    if warm:
        assert pooler.value("select 1") == 1
    with pooler.connect_console() as console, pooler.wire(login=False) as client:
        if not tls:
            client.send(m.ssl_request())
            assert client.read_bytes(1) == b"N"
        console.execute("SUSPEND")
        client.send(startup(pooler))
        assert client.read().kind == "R"
        console.execute("RESUME")
        assert client.read_until("ZE").errors == []
        assert client.value("select 2") == "2"


def test_login_notify_message(make_pooler):
    pooler = make_pooler(login_notify_message="100% through a pooler: ü")
    for _ in ("through a server", "from memory"):
        with pooler.wire() as client:
            notice, = client.greeting.of("N")
            assert (notice.fields["S"], notice.fields["M"]) == ("NOTICE", "100% through a pooler: ü")
            assert client.query("select 1").kinds == "TDCZ"
    assert pooler.tool("psql", "-Atc", "select 1").stderr == "NOTICE:  100% through a pooler: ü\n"
    assert "N" not in attempt(pooler, password="wrong").kinds
    pooler.console("SET login_notify_message = ''")
    assert "N" not in attempt(pooler).kinds
