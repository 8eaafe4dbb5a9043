"""Server passwords that change: password=, password_file and password_command."""
import secrets
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from support import messages as m
from support.client import HOLD
from support.system import wait_until

PID = "select pg_backend_pid()"


@pytest.fixture
def role(db):
    name = "token_" + secrets.token_hex(4)
    db.admin(f"create role {name} login password 'first-token'")
    return name


def hold(wire, pooler):
    """A client that keeps a server."""
    client = wire(pooler)
    assert client.query(HOLD).status == "T"
    return client


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_new_password_in_the_entry_keeps_the_servers(db, make_pooler, role, wire):
    pooler = make_pooler(databases={"db": {"user": role, "password": "first-token"}})
    pid = pooler.value(PID)
    db.admin(f"alter role {role} password 'second-token'")
    pooler.databases["db"]["password"] = "second-token"
    pooler.reload()
    assert hold(wire, pooler).value(PID) == str(pid) != hold(wire, pooler).value(PID)


@pytest.mark.parametrize("source", [{"password_file": "token"}, {"password_command": "cat token; cat token >&2"}])
def test_rotation_fails_no_client_and_closes_no_server(db, make_pooler, role, wire, workers, source):
    pooler = make_pooler(start=False, workers=workers, databases={"db": {"user": role, **source}}, verbose=2,
                         server_login_retry=600)
    pooler.write("token", "\N{BOM}first-token\r\n")
    first = hold(wire, pooler.start())
    pid = first.value(PID)
    db.admin(f"alter role {role} password 'second-token'")
    pooler.write("token", "second-token")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: hold(wire, pooler), range(4)))
    assert first.value(PID) == pid
    assert "-token" not in pooler.log() + str([pooler.console(f"SHOW {what}") for what in ("DATABASES", "CONFIG")])


def test_one_run_serves_many_logins_until_a_reload(make_pooler, role, wire, workers):
    entry = {"user": role, "password_command": "echo >>runs; echo first-token"}
    pooler = make_pooler(workers=workers, databases={"db": entry})
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: hold(wire, pooler), range(6)))
    assert (pooler.dir / "runs").read_text() == "\n"
    pooler.reload()
    hold(wire, pooler)
    assert (pooler.dir / "runs").read_text() == "\n\n"


def test_a_password_that_stays_wrong_is_read_twice_and_sent_once(db, make_pooler, role):
    pooler = make_pooler(databases={"db": {"user": role, "password_command": "echo >>runs; echo wrong"}})
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        pooler.connect()
    assert (pooler.dir / "runs").read_text() == "\n\n"
    assert db.log().count(f'password authentication failed for user "{role}"') == 1


def test_names_reach_the_command_as_variables(db, make_pooler):
    user, dbname = f"$(touch made) {secrets.token_hex(2)}';", f"`touch made`%u {secrets.token_hex(2)}"
    db.admin(f'create role "{user}" login password \'first-token\'')
    db.admin(f'create database "{dbname}"')
    command = 'printf "%s\\n" "$PGHOST" "$PGPORT" "$PGDATABASE" "$PGUSER" "$OWN" >seen; echo first-token'
    pooler = make_pooler(databases={"*": {"password_command": command}}, auth={user: "for the pooler"},
                         env={"PGUSER": "other", "OWN": "kept"})
    assert pooler.value("select current_user", user=user, password="for the pooler", dbname=dbname) == user
    assert (pooler.dir / "seen").read_text().splitlines() == [db.host, str(db.port), dbname, user, "kept"]
    assert not (pooler.dir / "made").exists()


def test_each_host_has_its_own_token(db, make_pooler, make_relay, role):
    dead = make_relay(db)
    dead.refuse()
    command = f'[ "$PGPORT" = {db.port} ] && echo first-token || echo wrong'
    entry = {"host": f"{db.host},{db.host}", "port": f"{dead.port},{db.port}", "password_command": command}
    assert make_pooler(databases={"db": {**entry, "user": role}}).value("select 1") == 1


def test_an_agent_that_the_command_leaves_running_is_not_waited_for(make_pooler, role):
    command = "(while [ -e /proc/$PPID/fd/0 ]; do sleep 0.1; done) & echo first-token"
    assert make_pooler(databases={"db": {"user": role, "password_command": command}}).value("select 1") == 1


def test_failures_name_their_cause_and_no_secret(make_pooler, role):
    causes = {"echo hunter2; exit 3": "exited with status 3", "kill -TERM $$": "ended by signal 15",
              "true": "gave no password", "echo hunter2; echo more": "more than one line",
              "yes hunter2": "more than 65530 bytes", "printf 'hunter2\\000'": "zero byte"}
    databases = {f"db{n}": {"user": role, "password_command": command} for n, command in enumerate(causes)}
    pooler = make_pooler(databases={**databases, "file": {"user": role, "password_file": "missing"}})
    for dbname, cause in zip(pooler.databases, [*causes.values(), "could not read password_file: No such file"]):
        with pytest.raises(psycopg.OperationalError, match=f"could not get the server password: .*{cause}") as error:
            pooler.connect(dbname=dbname)
        assert "hunter2" not in str(error.value) + pooler.log()


@pytest.mark.parametrize("end", ["timeout", "shutdown"])
def test_a_hung_command_blocks_nothing_and_is_killed(make_pooler, role, wire, end):
    hung = {"user": role, "password_command": "sleep 600 & echo $! >new; mv new pid; wait"}
    pooler = make_pooler(databases={"db": {}, "hung": hung}, auth_type="trust",
                         server_connect_timeout=2 if end == "timeout" else 600)
    client = wire(pooler, login=False)
    client.send(m.startup(user="app", database="hung"))
    wait_until((pooler.dir / "pid").exists)
    assert pooler.value("select 1") == 1
    if end == "timeout":
        assert "password_command timed out" in client.read_to_close().errors[0]["M"]
    else:
        pooler.stop()
    wait_until(lambda: has_ended(int((pooler.dir / "pid").read_text())))
