"""The command line, and the process as the system sees it: pid file, user, sockets and the service manager."""
import grp
import os
import re
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from support.preload import preload
from support.system import ACCOUNT, DEADLINE, IS_ROOT, environment, free_port, wait_until

needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")


@pytest.fixture
def db(pg):
    return pg


def has_ended(pid):
    """An orphan stays a zombie where process 1 does not collect it."""
    try:
        return "\nState:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return True


def fatal(done):
    assert done.returncode == 1, done
    return re.search(r"FATAL (.*)", done.stderr)[1]


def test_version_is_that_of_the_console(make_pooler):
    pooler = make_pooler()
    line = pooler.console("SHOW VERSION")[0]["version"]
    assert re.fullmatch(r"PgBouncer 1\.25\.2 \(pgtally \d+\.\d+\.\d+\)", line)
    for flag in ("-V", "--version"):
        done = pooler.run(flag)
        assert (done.returncode, done.stdout) == (0, line + "\n")


@pytest.mark.parametrize("args, problem", [
    ([], "no configuration file specified"), (["a.ini", "b.ini"], "too many arguments"),
    (["--nonsense", "a.ini"], "unrecognized option"), (["-u"], "requires an argument")])
def test_usage_errors(make_pooler, args, problem):
    done = make_pooler(start=False, env={"LC_ALL": "C"}).run(*args)
    assert (done.returncode, done.stdout) == (1, "")
    assert problem in done.stderr and '"pgtally --help"' in done.stderr


def test_check_disturbs_nothing(make_pooler):
    pooler = make_pooler(tls=True, pidfile="pid", logfile="log")
    log = (pooler.dir / "log").read_text
    wait_until(lambda: "process up" in log())
    before = log()
    done = pooler.run("--check", pooler.ini_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "configuration is valid: 1 database(s), 6 user(s) with a secret\n"
    assert pooler.run("--check", "--quiet", pooler.ini_path).stdout == ""
    assert (log(), (pooler.dir / "pid").read_text()) == (before, f"{pooler.pid}\n")


@pytest.mark.parametrize("settings, cause", [
    ({"pool_mod": "session"}, r'pgtally.ini:\d+: unknown setting "pool_mod"; did you mean "pool_mode"\?'),
    ({"query_timeout": "5s"}, r'pgtally.ini:\d+: invalid value "5s" for query_timeout: expected seconds'),
    ({"auth_file": "missing.txt"}, 'could not read file "missing.txt": No such file'),
    ({"auth_type": "hba", "auth_hba_file": "userlist.txt"}, "userlist.txt:1: .* for the connection type"),
    ({"client_tls_sslmode": "require", "client_tls_cert_file": "no.crt", "client_tls_key_file": "no.key"}, "no.crt"),
    ({"user": "no-such-account"}, 'could not find user "no-such-account"'),
    ({"unix_socket_group": "no-such-group"}, 'could not find unix_socket_group "no-such-group"'),
    ({"unix_socket_dir": "/" + "x" * 100}, "unix_socket_dir is too long")])
def test_check_refuses_what_a_start_refuses(make_pooler, settings, cause):
    pooler = make_pooler(start=False, **settings)
    checked = fatal(pooler.run("--check", pooler.ini_path))
    assert re.search(cause, checked)
    assert fatal(pooler.run(pooler.ini_path)) == checked


@pytest.mark.parametrize("way", ["unix", "tcp", "proxied", "http", "https"])
def test_health(make_pooler, way):
    pooler = make_pooler(start=False, **{
        "unix": {"listen_addr": ""},
        "tcp": {"unix_socket_dir": "", "tls": True},
        "proxied": {"unix_socket_dir": "", "proxy_protocol_networks": "127.0.0.0/8"},
        "http": {"http_listen": f"127.0.0.1:{free_port()}"},
        "https": {"http_listen": f"127.0.0.1:{free_port()}", "http_tls": 1, "tls": True}}[way])
    done = pooler.run("--health", pooler.ini_path)
    assert done.returncode == 1 and done.stderr.startswith("unhealthy: could not connect")
    pooler.start().wait_for_log("process up")
    pooler.auth_path.unlink()
    done = pooler.run("--health", pooler.ini_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "ok\n", "")
    pooler.stop()
    assert "closing because" not in pooler.log(), "a probe every few seconds must not fill the log"


def test_health_of_a_hung_process(make_pooler):
    pooler = make_pooler()
    pooler.signal(signal.SIGSTOP)
    done = pooler.run("--health", pooler.ini_path)
    pooler.signal(signal.SIGCONT)
    assert (done.returncode, done.stderr) == (1, "unhealthy: the pooler did not answer within 3 s\n")


def test_daemon(make_pooler):
    pooler = make_pooler(start=False, pidfile="pid", logfile="output.log")
    done = pooler.run("-d", pooler.ini_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    pid = int((pooler.dir / "pid").read_text())
    assert pid > 1 and str(pooler.ini_path) in Path(f"/proc/{pid}/cmdline").read_text()
    try:
        assert pooler.value("select 1") == 1, "it listens by the time the command returns"
        assert os.getsid(pid) == pid
        assert "another instance running?" in fatal(pooler.run("--daemon", pooler.ini_path))
        pooler.reload(default_pool_size=3)
    finally:
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: has_ended(pid))
    assert f"[{pid}] LOG process up" in pooler.log()
    assert not (pooler.dir / "pid").exists() and not list(pooler.dir.glob(".s.PGSQL*"))


def test_daemon_needs_a_pidfile(make_pooler):
    pooler = make_pooler(start=False)
    assert fatal(pooler.run("-d", pooler.ini_path)) == "daemon needs pidfile configured"


def test_files_left_by_a_killed_process_are_replaced(make_pooler):
    pooler = make_pooler(pidfile="pid")
    pooler.signal(signal.SIGKILL)
    pooler.wait_for_exit()
    assert (pooler.dir / "pid").exists() and list(pooler.dir.glob(".s.PGSQL*"))
    pooler.start().wait_for_log("(?s)stale pidfile, removing.*process up")
    assert (pooler.dir / "pid").read_text() == f"{pooler.pid}\n"
    assert pooler.console("SHOW VERSION")


def test_other_files_are_not_replaced(make_pooler):
    pooler = make_pooler(start=False, pidfile="userlist.txt")
    assert "holds no process id" in fatal(pooler.run(pooler.ini_path))
    assert "app-secret" in pooler.auth_path.read_text()

    pooler = make_pooler(start=False)
    notes = pooler.write(f".s.PGSQL.{pooler.port}", "not a socket")
    assert "cannot listen on unix:" in fatal(pooler.run(pooler.ini_path))
    assert notes.read_text() == "not a socket"


@pytest.mark.parametrize("settings, cause", [
    ({"pidfile": "pid"}, "another instance running?"), ({}, "unix socket is in use, cannot continue"),
    ({"unix_socket_dir": ""}, "Address already in use")])
def test_second_copy_leaves_the_first_alone(make_pooler, settings, cause):
    pooler = make_pooler(**settings)
    files = sorted(pooler.dir.iterdir())
    assert cause in fatal(pooler.run(pooler.ini_path))
    assert sorted(pooler.dir.iterdir()) == files
    assert pooler.value("select 1") == 1 and pooler.console("SHOW VERSION")


def test_reboot_starts_when_nothing_runs(make_pooler):
    pooler = make_pooler(start=False)
    pooler.start("--reboot", pooler.ini_path).wait_for_log("LOG there is no pooler to take over from")
    assert pooler.value("select 1") == 1


def start_as_root(pooler, *flags):
    with pooler.log_path.open("ab") as log:
        pooler.process = subprocess.Popen([pooler.binary, *flags, pooler.ini_path], cwd=pooler.dir, stderr=log,
                                          env=environment(), extra_groups=[0])
    pooler.wait_for_log("process up")


@needs_root
@pytest.mark.threaded
@pytest.mark.parametrize("user, flags", [(ACCOUNT.pw_name, []), ("no-such-account", ["-u", ACCOUNT.pw_name])])
def test_user_switch_covers_every_thread_and_file(make_pooler, user, flags):
    pooler = make_pooler(start=False, workers=4, user=user, pidfile="pid", logfile="log")
    start_as_root(pooler, *flags)
    threads = [path.read_text() for path in Path(f"/proc/{pooler.pid}/task").glob("*/status")]
    assert len(threads) > 4
    for status in threads:
        ids = {name: set(map(int, rest.split())) for name, rest in re.findall(r"(?m)^(Uid|Gid|Groups):(.*)", status)}
        assert (ids["Uid"], ids["Gid"]) == ({ACCOUNT.pw_uid}, {ACCOUNT.pw_gid}) and 0 not in ids["Groups"]
    assert {path.stat().st_uid for path in pooler.dir.iterdir()} == {ACCOUNT.pw_uid}
    pooler.reload()
    assert pooler.value("select 1") == 1 and "as root" not in pooler.log()


@needs_root
def test_root_is_a_warning(make_pooler):
    pooler = make_pooler(start=False)
    start_as_root(pooler)
    assert pooler.value("select 1") == 1 and "WARNING running as root" in pooler.log()


def test_user_switch_without_the_right_is_fatal(make_pooler):
    pooler = make_pooler(start=False, user="root")
    assert 'could not switch to user "root"' in fatal(pooler.run(pooler.ini_path))


def test_unix_socket_mode_and_group(make_pooler):
    pooler = make_pooler(unix_socket_mode="0660", unix_socket_group=grp.getgrgid(ACCOUNT.pw_gid).gr_name)
    status = (pooler.dir / f".s.PGSQL.{pooler.port}").stat()
    assert (stat.S_IMODE(status.st_mode), status.st_gid) == (0o660, ACCOUNT.pw_gid)
    assert pooler.value("select 1", host=pooler.dir) == 1


def test_abstract_socket_and_address_list(make_pooler):
    pooler = make_pooler(unix_socket_dir="@pgtally-test", listen_addr="127.0.0.2, 127.0.0.1", listen_backlog=77)
    pooler.wait_for_log("process up")
    for host in ("@pgtally-test", "127.0.0.1", "127.0.0.2"):
        with pooler.wire(host=host) as client:
            assert client.value("select 1") == "1"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.3", pooler.port))
    sockets = subprocess.check_output(["ss", "-Hltn", f"sport = {pooler.port}"], text=True)
    assert [line.split()[2] for line in sockets.splitlines()] == ["77", "77"]


def test_tcp_options_reach_both_sides(make_pooler, workdir):
    def options_of_a_visit(**settings):
        pooler = make_pooler(env=env, **settings)
        pooler.sql("select 1")
        return [tuple(map(int, found)) for found in re.findall(r"option (\d+) (\d+) (\d+)", pooler.log())]

    env, tcp = preload(workdir, "socket_options"), socket.IPPROTO_TCP
    each_side = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), (tcp, socket.TCP_KEEPCNT, 3),
                 (tcp, socket.TCP_KEEPIDLE, 40), (tcp, socket.TCP_KEEPINTVL, 7), (tcp, socket.TCP_USER_TIMEOUT, 90000),
                 (socket.SOL_SOCKET, socket.SO_SNDBUF, 50000), (socket.SOL_SOCKET, socket.SO_RCVBUF, 50000)]
    deferring = (tcp, socket.TCP_DEFER_ACCEPT, 45)
    options = options_of_a_visit(tcp_keepcnt=3, tcp_keepidle=40, tcp_keepintvl=7, tcp_user_timeout=90000,
                                 tcp_socket_buffer=50000)
    assert all(options.count(option) >= 2 for option in each_side) and deferring in options
    assert not {*each_side, deferring} & {*options_of_a_visit(tcp_keepalive=0, tcp_keepcnt=3, tcp_defer_accept=0)}


def test_nowhere_to_listen(make_pooler):
    pooler = make_pooler(start=False, listen_addr="", unix_socket_dir="")
    assert "nowhere to listen on" in fatal(pooler.run(pooler.ini_path))


def test_descriptor_limit_is_raised(make_pooler):
    pooler = make_pooler(start=False, max_client_conn=1000).start(wrapper=["prlimit", "--nofile=100:500"])
    pooler.wait_for_log("WARNING the file descriptor limit is too low for max_client_conn")
    assert re.search(r"Max open files +500 +500", Path(f"/proc/{pooler.pid}/limits").read_text())


def test_closed_standard_descriptors_do_not_become_sockets(make_pooler):
    pooler = make_pooler(start=False).start(wrapper=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"])
    assert [os.readlink(f"/proc/{pooler.pid}/fd/{fd}") for fd in range(3)] == ["/dev/null"] * 3
    assert pooler.value("select 1") == 1


def test_service_manager_is_told_each_state(make_pooler, cleanup):
    def next_state():
        while (text := manager.recv(4096).decode()).startswith("STATUS="):
            pass
        return text

    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind("")
    manager.settimeout(DEADLINE)
    pooler = make_pooler(stats_period=1, log_stats=0, env={"NOTIFY_SOCKET": "@" + manager.getsockname()[1:].decode()})
    assert next_state() == "READY=1"
    assert manager.recv(4096).startswith(b"STATUS=stats: 0 xacts/s, ")
    for content in (pooler.ini_path.read_text(), "[broken"):
        pooler.write(pooler.ini_path.name, content)
        pooler.signal(signal.SIGHUP)
        assert re.fullmatch(r"RELOADING=1\nMONOTONIC_USEC=\d+", next_state())
        assert next_state() == "READY=1"
    pooler.signal(signal.SIGINT)
    assert next_state() == "STOPPING=1" and pooler.wait_for_exit() == 0
    assert "xacts/s" not in pooler.log()


def test_socket_activation_keeps_clients_across_a_restart(make_pooler, cleanup):
    def start(count):
        script = 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null'
        pooler.start(wrapper=["sh", "-c", script, "sh"], stdin=listener).wait_for_log("process up", count)

    pooler = make_pooler(start=False, listen_addr="", unix_socket_dir="")
    listener = cleanup.enter_context(socket.create_server((pooler.host, pooler.port)))
    start(1)
    assert pooler.value("select 1") == 1
    pooler.signal(signal.SIGTERM)
    assert pooler.wait_for_exit() == 0
    with pooler.wire(login=False) as early:
        start(2)
        early.login("app", "app-secret", database=pooler.dbname)
        assert early.value("select 2") == "2"
