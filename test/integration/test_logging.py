"""Where the log goes, what it looks like, and that trouble with it never reaches a client."""
import json
import os
import re
import resource
import signal
import subprocess
import syslog

import pytest

from support import messages as m
from support.preload import preload
from support.system import run, wait_until

LINE = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} \S+ \[\d+\] (FATAL|ERROR|WARNING|LOG|DEBUG|NOISE) \S.*"
FORGED = b'x\n2020-01-01 00:00:00.000 UTC [1] FATAL "forged" \x1b[2J \xff'


@pytest.fixture
def db(pg):
    return pg


def attempt_login(pooler, user):
    with pooler.wire(login=False) as client:
        client.send(m.startup(user=user, database=pooler.dbname))
        client.read()


def flood(pooler):
    """Logs more than a pipe and the queue hold together, by giving a setting bad values."""
    with pooler.wire(user="postgres", dbname="pgbouncer") as console:
        for _ in range(40):
            console.send(m.query(f"SET pool_mode = '{'x' * 300}'") * 100)
            assert len(console.read_until("Z", 100).errors) == 100


def test_text_lines(make_pooler):
    pooler = make_pooler(logfile="log")
    pooler.sql("select 1")
    attempt_login(pooler, FORGED)
    pid = pooler.pid
    pooler.stop()
    log = pooler.log()
    assert log == (pooler.dir / "log").read_text()
    assert all(re.fullmatch(LINE, line) and f" [{pid}] " in line for line in log.splitlines())
    assert re.search(r"LOG C-0x\w+: postgres/app@127.0.0.1:\d+ login attempt: db=postgres user=app tls=no", log)
    assert r'user=x\n2020-01-01 00:00:00.000 UTC [1] FATAL "forged" \x1b[2J \xff' in log


def test_json_lines_from_first_to_last(make_pooler):
    pooler = make_pooler(log_format="json", env={"PGTALLY_NONSENSE": 1})
    attempt_login(pooler, FORGED)
    pid = pooler.pid
    pooler.stop()
    lines = [json.loads(line) for line in pooler.log_path.read_bytes().splitlines()]
    assert (lines[0]["level"], lines[0]["pid"]) == ("WARNING", pid) and "PGTALLY_NONSENSE" in lines[0]["message"]
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", line["time"]) for line in lines)
    login, = (line for line in lines if line["message"].startswith("login attempt"))
    assert list(login) == ["time", "pid", "level", "connection", "message"]
    assert FORGED.decode(errors="replace") in login["message"]


@pytest.mark.parametrize("settings", [{"user": "no-such-account"}, {"server_tls_sslmode": "verify-ca",
                                                                    "server_tls_ca_file": "no-such-file"}])
def test_failed_start_is_json_too(make_pooler, settings):
    pooler = make_pooler(start=False, log_format="json", **settings)
    last = json.loads(pooler.run(pooler.ini_path).stderr.splitlines()[-1])
    assert last["level"] == "FATAL" and "no-such" in last["message"]


def test_quiet_and_verbose(make_pooler):
    pooler = make_pooler(start=False, logfile="log", auth_ldap_options="ldapbindpasswd=hunter2")
    for flags, levels in (("-q", set()), ("-qv", {"DEBUG"}), ("-qvv", {"DEBUG", "NOISE"})):
        pooler.start(flags, pooler.ini_path).sql("select 1")
        pooler.stop()
        log = (pooler.dir / "log").read_text()
        assert set(re.findall("DEBUG|NOISE", log)) == levels
    assert pooler.log() == "" and log.count("process up") == 3
    assert "DEBUG setting pool_mode = transaction" in log and "hunter2" not in log


def test_switches_silence_their_lines(make_pooler):
    def lines_of_a_visit():
        pooler.start().sql("select 1")
        with pooler.wire(login=False) as client:
            client.send(m.startup(user="", database=pooler.dbname))
            assert client.read_to_close().errors
        pooler.stop()
        found = set(re.findall("login attempt|closing because: client close|pooler error", pooler.log()))
        pooler.write("output.log", "")
        return found

    pooler = make_pooler(start=False)
    assert len(lines_of_a_visit()) == 3
    pooler.settings.update(log_connections=0, log_disconnections=0, log_pooler_errors=0)
    pooler.write_config()
    assert not lines_of_a_visit()


@pytest.mark.parametrize("broken", [False, True])
def test_sighup_reopens_the_file(make_pooler, broken):
    pooler = make_pooler(logfile="log")
    pooler.wait_for_log("process up")
    rotated = (pooler.dir / "log").rename(pooler.dir / "log.1")
    if broken:
        pooler.write(pooler.ini_path.name, "[broken")
    pooler.signal(signal.SIGHUP)
    wait_until((pooler.dir / "log").exists)
    pooler.console("SHOW VERSION")
    pooler.sql("select 1")
    pooler.stop()
    assert "user=app" in (pooler.dir / "log").read_text() and "user=app" not in rotated.read_text()


def test_unwritable_file_is_fatal(make_pooler):
    pooler = make_pooler(start=False, logfile="missing/log")
    done = pooler.run("-q", pooler.ini_path)
    assert done.returncode == 1 and 'FATAL could not open logfile "missing/log"' in done.stderr


@pytest.fixture(scope="module")
def system_log(scratch):
    """An environment in which messages for syslog and the journal are printed instead, with their destinations."""
    return preload(scratch, "system_log")


def test_syslog(make_pooler, system_log):
    pooler = make_pooler(syslog=1, syslog_ident="tally", syslog_facility="local3", env=system_log)
    pooler.wait_for_log(rf"(?m)^tally <{syslog.LOG_LOCAL3 | syslog.LOG_INFO}> process up: ")
    pooler.reload(syslog_ident="renamed", syslog_facility="local0")
    attempt_login(pooler, "%s%n")
    pooler.wait_for_log(rf"(?m)^renamed <{syslog.LOG_LOCAL0 | syslog.LOG_INFO}> C-0x.* user=%s%n")


def test_journal(make_pooler, system_log):
    pooler = make_pooler(start=False, env={**system_log, "PGTALLY_NONSENSE": 1})
    pooler.env["JOURNAL_STREAM"] = "{0.st_dev}:{0.st_ino}".format(pooler.log_path.stat())
    pooler.start().wait_for_log(f"journal <{syslog.LOG_INFO}> process up: ")
    assert pooler.log().startswith(f"journal <{syslog.LOG_WARNING}> ignoring the environment variable")
    assert " LOG " not in pooler.log()


def test_full_disk(make_pooler):
    pooler = make_pooler(logfile="/dev/full")
    for _ in range(3):
        assert pooler.value("select 1") == 1
    pooler.reload(logfile="log")
    pooler.wait_for_log(r"WARNING \d+ log lines were dropped")
    assert pooler.log().count("WARNING could not write to logfile: No space left on device") == 1


def test_log_goes_on_when_there_is_room_again(make_pooler):
    pooler = make_pooler(start=False, logfile="log")
    log = pooler.write("log", "\n" * 100_000)
    pooler.start(wrapper=["prlimit", "--fsize=100010:"]).wait_for_log("could not write to logfile: File too large")
    assert pooler.value("select 1") == 1
    run(["prlimit", f"--pid={pooler.pid}", f"--fsize={resource.getrlimit(resource.RLIMIT_FSIZE)[1]}:"])
    assert pooler.value("select 2") == 2
    pooler.wait_for_log(r"WARNING \d+ log lines were dropped")
    pooler.stop()
    torn, *later = log.read_text().strip().splitlines()
    assert len(torn) == 10 and later and all(re.fullmatch(LINE, line) for line in later)


@pytest.mark.threaded
def test_blocked_reader(make_pooler):
    pooler = make_pooler(start=False, workers=4).start(stderr=subprocess.PIPE)
    flood(pooler)
    for _ in range(8):
        assert pooler.value("select 1") == 1
    pooler.reload()
    with pooler.process.stderr as pipe:
        for line in pipe:
            assert re.fullmatch(LINE + "\n", line.decode())
            if re.search(rb"WARNING \d+ log lines were dropped", line):
                break
        flood(pooler)
        pooler.stop()


def test_vanished_reader(make_pooler):
    reader, writer = os.pipe()
    os.close(reader)
    pooler = make_pooler(start=False).start(stderr=writer)
    os.close(writer)
    assert pooler.value("select 1") == 1
