"""Messages that break the protocol close only the connection that they came on."""
import pytest

from support import messages as m
from support.client import HOLD

BAD_FROM_CLIENT = {
    "negative length": b"Q" + m.int32(-1),
    "most negative length": b"P" + m.int32(1 << 31),
    "length zero": b"S" + m.int32(0),
    "length three": b"Q" + m.int32(3),
    "over the limit": b"Q" + m.int32(200_000),
    "unknown type": m.message("?"),
    "type zero": m.message("\0", b"abc"),
    "password after login": m.password("late"),
    "query without terminator": m.message("Q", b"select 1"),
    "empty query message": m.message("Q"),
    "parse without terminator": m.message("P", b"name"),
    "parse without types": m.message("P", b"s\0select 1\0"),
    "parse with too few types": m.message("P", b"s\0select 1\0\0\2\0\0\0\0"),
    "bind without terminator": m.message("B", b"\0name"),
    "describe without terminator": m.message("D", b"Sname"),
    "close without a target": m.message("C"),
    "execute without terminator": m.message("E", b"portal"),
}
BAD_STARTUPS = {
    "negative length": m.int32(-1) + m.int32(m.PROTOCOL_3_0),
    "length zero": m.int32(0) + m.int32(m.PROTOCOL_3_0),
    "length seven": m.int32(7) + m.int32(m.PROTOCOL_3_0),
    "over the limit": m.int32(1 << 30) + m.int32(m.PROTOCOL_3_0),
    "unknown version": m.startup(9 << 16, user="app"),
    "no terminator": m.message("", m.int32(m.PROTOCOL_3_0) + b"user\0app"),
    "name without value": m.message("", m.int32(m.PROTOCOL_3_0) + b"user\0"),
    "short cancel": m.cancel_request(b"\1"),
    "another protocol": b"GET / HTTP/1.1\r\n\r\n",
}
BAD_FROM_SERVER = {
    "negative length": b"D" + m.int32(-1),
    "length three": b"C" + m.int32(3),
    "unknown type": m.message("?"),
    "reply to another request": m.message("2"),
    "unknown status": m.command_complete("SELECT 0") + m.ready("?"),
    "empty ready": m.command_complete("SELECT 0") + m.message("Z"),
    "parameter without terminator": m.message("S", b"TimeZone\0UTC"),
}


@pytest.mark.parametrize("prelude", ["", "begin", HOLD], ids=["idle", "begun", "in-transaction"])
def test_from_a_client(make_varied_pooler, prelude):
    pooler = make_varied_pooler(max_packet_size=100_000)
    with pooler.wire() as bystander:
        for name, data in BAD_FROM_CLIENT.items():
            with pooler.wire() as client:
                client.query(prelude)
                client.send(data)
                assert [error["S"] for error in client.read_to_close().errors] == ["FATAL"], name
            assert bystander.query("select 1").kinds == "TDCZ", name


def test_at_startup(varied_pooler):
    with varied_pooler.wire() as bystander:
        for name, data in BAD_STARTUPS.items():
            with varied_pooler.wire(login=False) as client:
                client.send(data)
                assert client.read_to_close().kinds in ("", "E"), name
            assert bystander.value("select 1") == "1", name


def test_claimed_length_allocates_nothing(make_pooler, workers, cleanup, sanitized):
    pooler = make_pooler(workers=workers)
    clients = [cleanup.enter_context(pooler.wire()) for _ in range(12)]
    for client in clients:
        assert client.value("select 1") == "1"
    before = pooler.memory_kb("VmData")
    for client, kind in zip(clients, "QPBdFf" * 2):
        client.send(kind.encode() + m.int32(1_000_000_000) + b"\0\0abc")
    assert pooler.value("select 2") == 2
    assert sanitized or pooler.memory_kb("VmData") - before < 100_000


def pooler_with_fake(db, make_pooler, make_fake_server, workers, answers):
    """The database `fake` answers the Query whose text is a key of `answers` with its value."""
    def script(peer):
        peer.greet()
        while (request := peer.read()).kind == "Q":
            peer.send(answers.get(request.strings[0], m.command_complete("SET") + m.ready()))

    return make_pooler(workers=workers, databases={"real": {}, "fake": make_fake_server(script).entry})


def test_from_a_server(db, make_pooler, make_fake_server, workers):
    pooler = pooler_with_fake(db, make_pooler, make_fake_server, workers, BAD_FROM_SERVER)
    with pooler.wire() as bystander:
        for name in BAD_FROM_SERVER:
            with pooler.wire(dbname="fake") as client:
                client.send(m.query(name))
                assert client.read_to_close().kinds in ("E", "CE"), name
            assert bystander.value("select 1") == "1", name


@pytest.mark.parametrize("error", [m.error(S="FATAL", M="no code"), m.error(), m.message("E", b"SFATAL\0Mcut")],
                         ids=["no-sqlstate", "no-fields", "no-terminator"])
def test_server_error_without_sqlstate(make_pooler, make_fake_server, error):
    def at_login(peer):
        peer.read_startup()
        peer.send(error)

    def in_a_query(peer):
        peer.greet()
        peer.read()
        peer.send(error)

    pooler = make_pooler(databases={"real": {}, "login": make_fake_server(at_login).entry,
                                    "query": make_fake_server(in_a_query).entry}, auth_type="trust")
    with pooler.wire(dbname="query") as client:
        client.send(m.query("select 1"))
        assert client.read_to_close()[-1].kind == "E"
    with pooler.wire(login=False) as client:
        client.send(m.startup(user="app", database="login"))
        pooler.wait_for_log(r"S-\w+: login/app@.* closing because")
    assert pooler.value("select 1") == 1


def test_unasked_reply_closes_the_server(db, make_pooler, make_fake_server):
    done = m.command_complete("SELECT 0") + m.ready()
    pooler = pooler_with_fake(db, make_pooler, make_fake_server, 1, {"twice": done + done, "once": done})
    with pooler.wire(dbname="fake") as client:
        assert client.query("twice").kinds == "CZ"
    pooler.wait_for_pool("fake", sv_idle=0, sv_active=0)
    with pooler.wire(dbname="fake") as client:
        assert client.query("once").kinds == "CZ"
        assert client.is_silent()


@pytest.mark.parametrize("lookup", [False, True], ids=["auth_file", "auth_query"])
def test_protocol_negotiation(make_pooler, workers, lookup):
    options = {"auth_user": "postgres", "auth": {"postgres": "postgres-secret"}} if lookup else {}
    pooler = make_pooler(workers=workers, **options)
    for minor, extension, offer in [
            (0, {}, None), (2, {}, None), (9999, {}, m.int32(m.PROTOCOL_3_0 + 2) + m.int32(0)),
            (0, {"_pq_.a": "1", "_pq_.b": ""}, m.int32(m.PROTOCOL_3_0) + m.int32(2) + b"_pq_.a\0_pq_.b\0"),
            (9999, {"_pq_.a": "1"}, m.int32(m.PROTOCOL_3_0 + 2) + m.int32(1) + b"_pq_.a\0")]:
        with pooler.wire(version=m.PROTOCOL_3_0 + minor, **extension) as client:
            assert [reply.body for reply in client.greeting.of("v")] == ([offer] if offer else [])
            assert client.greeting.kinds.startswith("vR" if offer else "R")
            assert client.value("select 1") == "1"
