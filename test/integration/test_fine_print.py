"""What the protocol, the grammar and TCP allow or demand, and ordinary use does not show."""
import signal
import socket

import pytest

from support import messages as m
from support.fake_server import PARAMETERS
from support.preload import preload
from support.system import wait_until


@pytest.mark.parametrize("place", [1, 2], ids=["amid", "after"])
def test_a_server_may_negotiate_late_in_authentication(make_pooler, make_fake_server, place):
    versions = []
    opening = [m.message("R", m.int32(3)), m.authentication()]
    opening.insert(place, m.message("v", m.int32(m.PROTOCOL_3_0) + m.int32(0)))

    def script(peer):
        versions.append(int.from_bytes(peer.read_startup()[4:8], "big"))
        peer.send(opening[0])
        assert peer.read().kind == "p"
        peer.send(*opening[1:], *(m.parameter_status(name, value) for name, value in PARAMETERS.items()),
                  m.message("K", bytes(8)), m.ready())
        while peer.read().kind == "Q":
            peer.send(m.command_complete("BEGIN"), m.ready("T"))

    with make_pooler(databases={"db": make_fake_server(script).entry}, defer_begin=0).wire() as client:
        assert client.query("begin").status == "T"
    assert versions == [m.PROTOCOL_3_0 + 2]


def test_tcp_socket_buffer_is_in_force_before_a_handshake(pg, make_pooler, workdir):
    """The scale of the receive window is fixed then. No client connects, so the option is the listening socket's."""
    pooler = make_pooler(server=pg, env=preload(workdir, "socket_options"), tcp_socket_buffer=50000)
    assert f"option {socket.SOL_SOCKET} {socket.SO_RCVBUF} 50000\n" in pooler.log()


def test_sigint_gives_up_on_a_client_that_never_reads(pg, make_pooler, tls):
    """The reply outgrows the sockets' buffers but not the pooler's, so the server is released."""
    pooler = make_pooler(server=pg, tls=tls, tcp_socket_buffer=4096, drain_timeout=0.2)
    with pooler.wire() as client:
        client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.send(m.query("select repeat('x', 240000)"))
        wait_until(lambda: [row["wait_event"] for row in pooler.console("SHOW ACTIVITY")] == ["client write"],
                   "the reply is stuck")
        pooler.wait_for_pool(sv_active=0)
        pooler.signal(signal.SIGINT)
        assert pooler.wait_for_exit() == 0
    assert "WARNING drain_timeout has passed, closing 1 client connection(s)" in pooler.log()


def test_a_set_is_seen_behind_a_function_body_with_keywords_for_names(pg18, make_pooler, wire):
    pooler = make_pooler(server=pg18.create_database(), default_pool_size=1)
    setter, other = wire(pooler), wire(pooler)
    setter.run("create function f() returns int begin atomic select 1 as case; end; set work_mem = '77MB'")
    assert (other.value("show work_mem"), setter.value("show work_mem")) == ("4MB", "77MB")


@pytest.mark.parametrize("before, after", [("with a as (select 1)", ""), ("explain analyze", ""),
                                           ("prepare p as", "execute p")], ids=["with", "explain", "prepare"])
def test_an_update_of_pg_settings_is_seen_inside_a_statement(make_pooler, wire, before, after):
    pooler = make_pooler(default_pool_size=1)
    setter, other = wire(pooler), wire(pooler)
    setter.run(f"{before} update pg_settings set setting = '77MB' where name = 'work_mem'", after)
    assert (other.value("show work_mem"), setter.value("show work_mem")) == ("4MB", "77MB")
