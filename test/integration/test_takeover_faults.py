"""A takeover is safe to try, works under a service manager, and keeps to version 1 of its format."""
import contextlib
import os
import re
import shutil
import signal
import socket
import struct

import pytest

from support import messages as m
from support.client import HOLD, Client, Closed, Stream
from support.handover import MAGIC, Peer, counted, settings, string
from support.pooler import tls_settings
from support.system import DEADLINE, IS_ROOT, as_server_account, free_port, run, spawn, wait_until
from support.web import Web


def assert_unharmed(pooler, client):
    assert client.value("select 1") == "1" and pooler.value("select 2") == 2
    assert pooler.console("SHOW VERSION") and pooler.process.poll() is None


def test_a_bad_configuration_changes_nothing(make_pooler, wire):
    pooler = make_pooler(pidfile="pid")
    client = wire(pooler)
    taken = socket.create_server(("127.0.0.1", 0))
    with taken:
        for setting in ("default_pool_size = many", f"http_listen = 127.0.0.1:{taken.getsockname()[1]}"):
            bad = pooler.write("bad.ini", pooler.ini_path.read_text() + setting)
            done = pooler.run("-R", bad)
            assert done.returncode == 1 and setting.split()[0] in done.stderr
            assert_unharmed(pooler, client)
    assert (pooler.dir / "pid").read_text() == f"{pooler.pid}\n"
    pooler.wait_for_log("goes on serving")
    pooler.take_over()
    assert_unharmed(pooler, client)


def test_a_console_setting_that_cannot_be_repeated_changes_nothing(make_pooler, wire):
    pooler = make_pooler()
    client, moved = wire(pooler), pooler.write("moved.conf", "local all all trust\nhost all all all scram-sha-256\n")
    pooler.console(f"SET auth_hba_file = '{moved}'")
    pooler.console("SET auth_type = hba")
    moved.unlink()
    done = pooler.run("-R", pooler.ini_path)
    assert done.returncode == 1 and re.search("could not repeat what was SET .*moved.conf", done.stderr)
    assert_unharmed(pooler, client)


def test_console_settings_that_need_each_other_are_repeated(make_pooler, ca):
    pooler = make_pooler()
    wanted = {**dict(sorted(tls_settings(ca).items(), key=lambda item: "sslmode" in item[0])),
              "auth_hba_file": pooler.write("rules.conf", "local all all trust\nhost all all all scram-sha-256\n"),
              "auth_type": "hba"}
    for name, value in wanted.items():
        pooler.console(f"SET {name} = '{value}'")
    pooler.take_over()
    shown = {row["key"]: row["value"] for row in pooler.console("SHOW CONFIG")}
    assert {name: shown[name] for name in wanted} == {name: str(value) for name, value in wanted.items()}


def test_a_change_of_configuration_midway_is_not_lost(make_pooler, wire, cleanup):
    pooler = make_pooler()
    client, new = wire(pooler), cleanup.enter_context(contextlib.closing(Peer.call(pooler)))
    new.read_until("A")
    pooler.console("SET max_client_conn = 5")
    new.send("y")
    assert new.read() == ("E", string("its configuration has changed meanwhile; try again"))
    assert_unharmed(pooler, client)


def test_another_version_is_refused(make_pooler, wire, cleanup):
    pooler = make_pooler()
    client = wire(pooler)
    kind, text = cleanup.enter_context(contextlib.closing(Peer.call(pooler, 2, 3))).read()
    assert kind == "E" and b"version 1 of the hand-over, and the new process versions 2 to 3" in text
    assert_unharmed(pooler, client)


@pytest.mark.parametrize("last", ["O", "A", "G"])
def test_the_old_process_goes_on_if_the_new_one_dies(db, make_pooler, wire, last):
    db.sql("create table t (n int)")
    web = Web(make_pooler, pidfile="pid", default_pool_size=1)
    pooler = web.pooler
    client = wire(pooler)
    client.run("begin", "insert into t values (1)")
    with contextlib.closing(Peer.call(pooler)) as new:
        new.read_until("A" if last == "G" else last)
        assert "another process is taking over" in pooler.run("-R", pooler.ini_path).stderr
        if last == "G":
            new.send("y")
            new.read_until("G")
    pooler.wait_for_log("goes on serving|serves again")
    client.run("commit")
    assert_unharmed(pooler, client)
    assert pooler.value("select count(*) from t") == 1 and web.get("/readyz").status == 200
    pooler.take_over()
    assert_unharmed(pooler, client)
    assert web.get("/readyz").status == 200


@pytest.mark.parametrize("victim", ["old", "new"])
def test_a_process_that_is_killed_loses_only_its_own_connections(db, make_pooler, wire, victim):
    db.sql("create table t (n int)")
    web = Web(make_pooler, default_pool_size=2, pidfile="pid")
    pooler = web.pooler
    clients = {"old": wire(pooler), "new": wire(pooler)}
    clients["old"].run("begin", "insert into t values (1)")
    old = pooler.take_over()
    clients["new"].run("begin", "insert into t values (2)")
    pooler.predecessors.clear()
    killed, pooler.process = (old, pooler.process) if victim == "old" else (pooler.process, old)
    killed.kill()
    killed.wait()
    with pytest.raises((Closed, ConnectionError)):
        clients.pop(victim).query("commit")
    (survivor,) = clients.values()
    pooler.wait_for_log("ended before it had handed over|serves again")
    assert wire(pooler).value("select count(*) from t") == "0"
    survivor.run("commit")
    assert pooler.sql("table t") == [(2 if victim == "old" else 1,)] and web.get("/readyz").status == 200
    assert (pooler.dir / "pid").read_text() == f"{pooler.pid}\n"


def test_the_old_process_does_not_come_back_after_a_shutdown(make_pooler, wire):
    pooler = make_pooler()
    client = wire(pooler)
    client.run(HOLD)
    pooler.take_over()
    pooler.signal(signal.SIGQUIT)
    assert pooler.wait_for_exit() == 0
    pooler.wait_for_log("the new process has exited")
    assert client.query("commit").kinds == "CZ" and client.read_to_close().sqlstates == ["57P01"]
    pooler.wait_for_predecessors()


@pytest.mark.skipif(not IS_ROOT, reason="needs another account")
def test_only_the_own_account_and_root_may_take_over(make_pooler, wire):
    pooler = make_pooler()
    client = wire(pooler)
    knock = ("import socket; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET); "
             f"s.connect({pooler.rendezvous!r}); print(s.recv(999))")
    stranger = run(["/usr/bin/python3", "-c", knock], unprivileged=False, user=12345)
    assert "only its own account and root" in stranger.stdout
    assert_unharmed(pooler, client)
    done = run([pooler.binary, "--upgrade", pooler.ini_path], unprivileged=False)
    with adopted(pooler, done):
        assert client.value("select 1") == "1"


def test_pgbouncer_is_left_alone(make_pooler, make_pgbouncer):
    bouncer, pooler = make_pgbouncer(), make_pooler(start=False)
    for flag, status in (("-R", 1), ("--upgrade", 3)):
        done = pooler.run(flag, bouncer.ini_path)
        assert done.returncode == status and re.search("To replace PgBouncer.* rolling restart", done.stderr)
    assert bouncer.value("select 1") == 1


@contextlib.contextmanager
def adopted(pooler, upgrade):
    """Ends the process that `--upgrade` has brought about, which is no child of the test's."""
    pid = int(re.fullmatch(r"process (\d+) has taken over\n", upgrade.stdout)[1])
    try:
        assert pooler.wait_for_exit() == 0
        yield pid
    finally:
        os.kill(pid, signal.SIGQUIT)
        wait_until(lambda: not list(pooler.dir.glob(".s.*")), "the new process has ended")


def test_upgrade_starts_the_new_binary_and_tells_the_service_manager(binary, make_pooler, wire, cleanup):
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    manager.bind("")
    manager.settimeout(DEADLINE)

    def told():
        text, ((_, _, credentials),), *_ = manager.recvmsg(4096, socket.CMSG_SPACE(12))
        return struct.unpack("iii", credentials)[0], text.decode()

    pooler = make_pooler(start=False, env={"NOTIFY_SOCKET": "@" + manager.getsockname()[1:].decode()})
    installed = pooler.dir / "pgtally"
    pooler.binary = shutil.copy(binary, installed)
    client, old = wire(pooler.start()), pooler.pid
    assert told() == (old, "READY=1")
    pooler.binary = binary

    installed.unlink()
    pooler.write("pgtally", "#!/bin/sh\nexit 1\n").chmod(0o755)
    assert "ended before it took over" in pooler.run("--upgrade", pooler.ini_path).stderr
    assert_unharmed(pooler, client)

    shutil.copy(binary, installed)
    with adopted(pooler, pooler.run("--upgrade", pooler.ini_path)) as new:
        assert [told() for _ in range(3)] == [(old, f"MAINPID={new}"), (new, f"MAINPID={new}"), (new, "READY=1")]
        assert client.value("select 1") == "1"
        manager.setblocking(False)
        with pytest.raises(BlockingIOError):
            told()


def socket_state(received=b""):
    return counted(received) + counted() + string("") + counted()


def session_state(**values):
    return settings(**values) * 3


def play_the_old_process(pooler, cleanup):
    """Stops the pooler and starts it with -R. Returns the socket that it has called at, and the connection."""
    pooler.stop()
    door = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
    door.bind(pooler.rendezvous)
    with as_server_account():
        door.listen()
    with pooler.log_path.open("ab") as log:
        pooler.process = spawn([pooler.binary, "-R", pooler.ini_path], cwd=pooler.dir, stderr=log)
    old = cleanup.enter_context(contextlib.closing(Peer(door.accept()[0])))
    assert old.read() == ("h", MAGIC + struct.pack("!III", 1, 1, pooler.pid))
    return door, old


def test_a_process_that_has_finished_is_not_reported_lost_by_the_next_but_one(make_pooler, cleanup):
    pooler = make_pooler()
    door, old = play_the_old_process(pooler, cleanup)
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", pooler.port)))
    old.send("O", struct.pack("!III", 1, 4242, 64))
    for kind, sock in ((b"\0", listener), (b"\3", door)):
        sock.setblocking(False)
        old.send("L", kind + string(""), [sock.fileno()])
    old.send("A")
    assert old.read() == ("y", b"")
    old.send("G", struct.pack("!IBBQ", pooler.pid, 0, 0, 100))
    old.send("Z")
    assert pooler.value("select 1") == 1
    pooler.take_over()
    old.read_until("r")
    old.close()
    pooler.wait_for_log("process 4242 (has handed over|ended)")
    assert "WARNING" not in pooler.log()


def test_a_hand_over_in_version_1_is_taken(db, make_pooler, cleanup):
    """This must not follow a change to the format, since later releases take over from this one."""
    pooler = make_pooler()
    _, old = play_the_old_process(pooler, cleanup)
    pooler.port = free_port()
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", pooler.port)))
    client = cleanup.enter_context(Client("127.0.0.1", pooler.port))
    accepted = cleanup.enter_context(Stream(listener.accept()[0]))
    server = cleanup.enter_context(db.wire())
    server.run("create temp table mine as select 7 as n")
    for sock in (listener, accepted.sock, server.sock):
        sock.setblocking(False)
    pool, no_keys = string(db.dbname) + string("app"), bytes(6) + counted() * 2
    old.send("O", struct.pack("!III", 1, 4242, 64))
    old.send("L", b"\0" + string(""), [listener.fileno()])
    old.send("V", string("default_pool_size") + string("3"))
    old.send("P", pool + b"\1\0" + string("") + no_keys + b"\0" + settings() * 2 + string(""))
    old.send("A")
    assert old.read() == ("y", b"")

    old.send("R", string("r") + string("user=nobody action=block") + bytes(48))
    old.send("D", string(db.dbname) + b"\0\0" + counted() + bytes(8) + counted())
    old.send("T", b"\1" + string(db.dbname) + struct.pack("!11Q", 0, 0, 500, *[0] * 8))
    old.send("N", bytes(4) + counted(b"C" + pool + string("") + bytes(2)) + struct.pack("!IB", 1, 0))
    old.send("G", struct.pack("!IBBQ", pooler.pid, 0, 0, 100))
    statement = (b"\1" + string("s") + counted(string("select n from mine") + bytes(2)) + counted() * 2 + settings()
                 + b"\1\1\0\0\0" + bytes(16))
    origin = string("127.0.0.1") + counted() + counted(server.key) + bytes(10) + counted()
    pinned = session_state() + settings() + string("") + b"\1" + b"\0\0\1\0\1\0\0"
    old.send("C", pool + string("app") + struct.pack("!Q6B4Q", 99, 1, 0, 0, 0, 0, 0, 1, 1, 0, 0) + counted()
             + socket_state(m.run_prepared("s") + m.sync()) + session_state() + string("") * 2 + b"\0\1\1"
             + counted(b"cancelme") + statement + b"\0" + b"\0\0" + b"\1"
             + string("127.0.0.1") + struct.pack("!HQBBQQ", db.port, 0, 0, 1, 1, 1) + counted() + socket_state()
             + origin + pinned + b"\0" + string(""),
             [accepted.sock.fileno(), server.sock.fileno()])
    old.send("Z")
    assert client.read_until().rows == [("7",)]
    activity, = pooler.console("SHOW ACTIVITY", user="postgres")
    assert (activity["id"], activity["pinned"]) == (99, "temp objects")
    assert pooler.console("SHOW RULES", user="postgres")[0]["name"] == "r"
    totals = pooler.console(f"SHOW STATS WHERE database = '{db.dbname}'", user="postgres")
    assert totals[0]["total_query_count"] == 501
