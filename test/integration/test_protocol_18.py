"""The opening of a connection, compared with PostgreSQL 18's: protocol versions, extensions and direct TLS."""
import signal
import ssl
import subprocess

import pytest

from support import messages as m
from support.client import Client
from support.login import attempt
from support.postgres import GATE
from support.system import DEADLINE

PROTOCOL_3_2 = m.PROTOCOL_3_0 + 2


@pytest.fixture
def ends(pg18, make_pooler):
    """The server, and a pooler in front of it."""
    server = pg18.create_database()
    yield server, make_pooler(server=server, tls=True, client_tls_sslmode="prefer")
    server.drop_database()


def with_tls(end, direct, alpn="postgresql"):
    client = Client(end.host, end.port)
    client.start_tls(direct=direct, alpn=alpn)
    return client


def test_versions_and_extensions_are_negotiated_alike(ends):
    def outcome(end, minor, extensions, **given):
        replies = attempt(end, version=m.PROTOCOL_3_0 + minor, **extensions, **given)
        return replies.kinds.rfind("v"), replies.of("v"), [len(key.body) for key in replies.of("K")], replies[-1].kind

    for minor in (0, 1, 2, 3, 9999, 65535):
        for extensions in ({}, {"_pq_.test_protocol_negotiation": ""}, {"_pq_.b": "1", "_pq_.": "", "_pq_.a": "2"}):
            direct, pooled = (outcome(end, minor, extensions) for end in ends)
            assert pooled == direct and direct[-1] == "Z"
    direct, pooled = (outcome(end, 3, {"_pq_.a": ""}, password="wrong") for end in ends)
    assert pooled == direct and direct[-1] == "E"


@pytest.mark.parametrize("direct", [False, True], ids=["requested", "direct"])
def test_alpn_is_judged_alike(ends, direct):
    def outcome(end, alpn):
        try:
            client = with_tls(end, direct, alpn)
            return client.sock.selected_alpn_protocol(), attempt(end, client)[-1].kind
        except (ssl.SSLError, ConnectionError):
            return None

    for end in ends:
        assert [outcome(end, alpn) for alpn in ("postgresql", None, "http/1.1", "postgres")] == \
            [("postgresql", "Z"), None if direct else (None, "Z"), None, None]


@pytest.mark.parametrize("packet", [m.ssl_request(), m.gssenc_request()], ids=["ssl", "gss"])
def test_encryption_cannot_be_requested_again(ends, packet):
    for end in ends:
        with with_tls(end, direct=False) as client:
            client.send(packet)
            assert [error["S"] for error in client.read_to_close().errors] == ["FATAL"]


def test_only_the_whole_long_key_cancels(ends):
    def cancel(end, key):
        with with_tls(end, direct=True) as sender:
            sender.send(m.cancel_request(key))
            return sender.read_to_close()

    server = ends[0]
    for end in ends:
        with end.wire(version=PROTOCOL_3_2) as client:
            with server.gate():
                client.send(m.query(f"select {GATE}"))
                server.wait_at_gate()
                for wrong in (client.key[:8], client.key[:-1], client.key + b"\0", client.key.ljust(260, b"\0")):
                    assert cancel(end, wrong) == []
            assert not client.read_until("Z").errors
            with server.gate():
                client.send(m.query(f"select {GATE}"))
                server.wait_at_gate()
                assert cancel(end, client.key) == []
                assert client.read_until("Z").sqlstates == ["57014"]


@pytest.mark.parametrize("version", ["3.0", "3.2"])
@pytest.mark.parametrize("negotiation", ["postgres", "direct"])
def test_psql_cancels(ends, version, negotiation):
    server, pooler = ends
    target = pooler.conninfo(sslmode="require")
    target += f" sslnegotiation={negotiation} min_protocol_version={version} max_protocol_version={version}"
    with server.gate(), subprocess.Popen([server.bindir / "psql", "-Xd", target, "-c", f"select {GATE}"],
                                         stderr=subprocess.PIPE, text=True) as psql:
        try:
            server.wait_at_gate()
            psql.send_signal(signal.SIGINT)
            assert "canceling statement due to user request" in psql.communicate(timeout=DEADLINE)[1]
        finally:
            psql.kill()
