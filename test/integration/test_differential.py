"""Gives one configuration and one script to pgtally and to PgBouncer, and compares the answers.

Each test runs with the installed PgBouncer, and with the one from scripts/newest-pgbouncer if that is there.
An older PgBouncer is compared on the columns, settings and commands that it has. The last test holds both sides of
some of the differences that doc/migration.md lists.
"""
import contextlib
import re
import signal

import pytest

from support import messages as m, pgbouncers
from support.client import HOLD
from support.console import error
from support.pooler import PgBouncer
from support.system import wait_until
from support.twins import RENAMED, Twins, agree, essence

WORDED_OTHERWISE = re.compile(
    r"unknown pkt|unknown parameter|invalid value|config file loading failed|startup parameter|login failed: db=|"
    r"conn crashed|when not linked|server got dirty|sending cancel request|"
    r"S closing because: (login failed|successfully sent|.* timeout|transaction blocks)|S new connection")
PID = "select pg_backend_pid()"
REPORTS = """STATS STATS_TOTALS STATS_AVERAGES TOTALS POOLS CLIENTS SERVERS SOCKETS ACTIVE_SOCKETS DATABASES USERS LISTS
    CONFIG VERSION MEM DNS_HOSTS DNS_ZONES""".split()


@pytest.fixture(params=[pgbouncers.installed, pgbouncers.newest], ids=["installed", "newest"])
def make_peer(request, scratch):
    program = request.param()
    if not program and request.param is pgbouncers.newest:
        pytest.skip("run scripts/newest-pgbouncer first")

    def make(server, **options):
        peer = PgBouncer(program, scratch, server, **options)
        request.addfinalizer(peer.finish)
        return peer.start()
    return make


def unlogged(both):
    """PgBouncer's log lines that pgtally lacks, but for those that doc/migration.md says it words otherwise."""
    theirs, ours = both.log_lines()
    return {line for line in theirs - ours if not WORDED_OTHERWISE.search(line)}


@pytest.fixture
def twins(make_pooler, make_peer, pg, cleanup):
    def configured(make, **own):
        return make(
            server=pg, auth_type="md5", stats_users="md5_user", default_pool_size=2, query_wait_timeout=60,
            databases={"one": {}, "two": {"pool_size": 1, "max_db_connections": 3},
                       "session": {"pool_mode": "session", "user": "app"}, "statement": {"pool_mode": "statement"},
                       "missing": {"dbname": "missing"}},
            users={"trust_user": {"pool_mode": "session", "max_user_connections": 1}}, **own)
    both = Twins(configured(make_peer), configured(make_pooler, query_wait_notify=0), cleanup)
    yield both
    with contextlib.suppress(AssertionError):
        wait_until(lambda: not unlogged(both), timeout=3)
    assert not unlogged(both)


def is_subsequence(few, many):
    remaining = iter(many)
    return all(item in remaining for item in few)


def not_console(row):
    return row.get("name", row.get("database")) != "pgbouncer"


def terminate(pg, pids):
    pg.terminate(f"pid in ({', '.join(pids)})")


def test_columns_and_their_types(twins):
    twins.connect().query("select 1")
    for report in REPORTS + ["PEERS", "PEER_POOLS", "STATE"] * (twins.version >= (1, 19)):
        theirs, ours = ([column._replace(name=RENAMED.get(column.name, column.name))
                         for column in client.query(f"SHOW {report}")[0].columns] for client in twins.admin.clients)
        if twins.version >= (1, 24):
            agree(theirs, ours, report)
        assert is_subsequence(theirs, ours), (report, theirs, ours)
    for report, key in (("LISTS", "list"), ("TOTALS", "name")):
        theirs, ours = ([row[key] for row in rows] for rows in twins.tables(report))
        assert is_subsequence(theirs, ours), (report, theirs, ours)


def test_settings_and_their_defaults(twins):
    changed_since = {"auth_query": (1, 25), "max_prepared_statements": (1, 24), "server_check_query": (1, 25),
                     "server_tls_sslmode": (1, 20), "client_tls_ciphers": (1, 21), "server_tls_ciphers": (1, 21)}
    skipped = {"auth_file", "conffile", "listen_port", "unix_socket_dir", "query_wait_notify",
               *(name for name, version in changed_since.items() if twins.version < version)}
    names = {row["key"] for row in twins.tables("CONFIG")[0]} - skipped
    assert len(twins.show("CONFIG", lambda row: row["key"] in names)) > 60


def test_mistakes_on_the_console(twins):
    verbs = "PAUSE RESUME DISABLE ENABLE RECONNECT KILL WAIT_CLOSE".split()
    commands = ["nonsense", "SHOW", "SHOW nothing", "SHOW POOLS x", "SHOW POOLS; SHOW POOLS", "RELOAD x",
                "PAUSE one two", "PAUSE 'one'", "PAUSE a-b", "SUSPEND one", "RESUME", "RESUME one",
                "DISABLE", "ENABLE", "SET", "SET verbose", "SET query_timeout = 1.5",
                *(f"{verb} {name}" for verb in verbs for name in ("nowhere", "ONE", "pgbouncer"))]
    if twins.version >= (1, 24):
        commands += ["KILL_CLIENT 99999", "KILL_CLIENT x", "KILL_CLIENT", "SHUTDOWN later"]
    for command in commands:
        assert twins.admin.query(command).errors
    for command in ["SET nothing = 1", "SET default_pool_size = many"]:
        agree(*(essence(client.query(command).of("E")) for client in twins.admin.clients), command)


def test_spellings_and_tags(twins):
    for command in ["show dns_hosts", " Show\tDNS_ZONES ;\n", "SELECT dns_hosts", 'SHOW "dns_hosts"', "RELOAD",
                    'disable "one";', "enable one",
                    "ENABLE one", "RECONNECT", "RECONNECT one", "WAIT_CLOSE", "WAIT_CLOSE one",
                    "SET default_pool_size = 3", "set query_timeout to '1.5'", "SET server_reset_query='select ''a'''",
                    "SET server_check_query = ''", "SET pool_mode = SESSION", 'SET "min_pool_size" = 0',
                    "SET client_encoding TO 'x'", "SET DateStyle = iso", "SHOW client_encoding", "SHOW TimeZone",
                    "SHOW default_transaction_isolation", "SHOW standard_conforming_strings", "SHOW datestyle"]:
        assert not twins.admin.query(command).errors
    changed = "default_pool_size", "query_timeout", "server_reset_query", "pool_mode"
    twins.show("CONFIG", lambda row: row["key"] in changed)
    twins.admin.query("RELOAD")
    twins.show("CONFIG", lambda row: row["key"] in changed)


def test_who_may_use_the_console(twins):
    reader = twins.console("md5_user")
    agree(*({**client.parameters, "server_version": None} for client in reader.clients), "the greeting")
    reader.query("SHOW DNS_HOSTS")
    for command in ["PAUSE", "RESUME", "SUSPEND", "DISABLE one", "ENABLE one", "KILL one", "RECONNECT", "WAIT_CLOSE",
                    "RELOAD", "SET verbose = 1", "SHOW FDS", "SHUTDOWN"]:
        assert error(reader.query(command)) == "admin access needed"
    assert twins.refuse(dbname="pgbouncer") == "not allowed"


def test_reports_of_a_busy_pool(twins):
    first, second, third = (twins.connect(application_name=name) for name in ("first", "second", "third"))
    first.query(HOLD)
    second.query(HOLD)
    third.send("select 1")
    twins.wait_for_pool("one", cl_active=2, cl_waiting=1, sv_active=2)
    for report in ("CLIENTS", "SERVERS", "SOCKETS", "DATABASES"):
        twins.show(report, not_console)
    twins.show("USERS")
    first.query("commit")
    third.read()
    second.query("commit")
    twins.connect(dbname="session", user="md5_user").query("select 1")
    twins.connect(user="trust_user").query("select 1")
    twins.show("POOLS")
    twins.show("DATABASES")
    twins.show("USERS")
    twins.show("LISTS", lambda row: not row["list"].startswith(("free_", "peer")))


def test_traffic_counts(twins):
    client = twins.connect()
    for sql in ["select 1", "begin", "select generate_series(1, 99)", "select 1/0", "rollback", "select 1; select 2"]:
        client.query(sql)
    client.send(m.extended("select $1::int", [7]), m.sync())
    client.read()
    if twins.version >= (1, 24):
        client.send(m.extended("select 3", name="s"), m.run_prepared("s"), m.sync())
        client.read()
    for report in ("STATS", "STATS_TOTALS"):
        twins.show(report, not_console, ignore=("total_server_assignment_count", "server_assignment_count"))


def test_refused_logins(twins):
    for given in [{"dbname": "nowhere"}, {"password": "wrong"}, {"user": "nobody", "password": "x"}, {"user": ""},
                  {"user": "x" * 200, "password": "x"}]:
        twins.refuse(**given)
    twins.admin.query("DISABLE one")
    twins.refuse()
    twins.connect(dbname="two")
    twins.admin.query("SET max_client_conn = 1")
    twins.refuse(dbname="two")


def test_pause_and_resume(twins):
    busy, late, other = twins.connect(), twins.connect(), twins.connect(dbname="two")
    pauser = twins.console()
    for target in ("one", ""):
        busy.query(HOLD)
        pauser.send(f"PAUSE {target}")
        if target:
            twins.show("DATABASES", lambda row: row["name"] == "one", until=lambda rows: rows[0]["paused"] == "1")
            other.query("select 1")
        else:
            twins.wait_for_pause(True)
            assert twins.admin.query("PAUSE").errors and twins.admin.query("KILL one").errors
        late.send("select 1")
        twins.wait_for_pool("one", cl_waiting=1, sv_active=1)
        assert pauser.is_silent()
        busy.query("commit")
        pauser.read()
        twins.wait_for_pool("one", cl_waiting=1, sv_active=0, sv_idle=0)
        twins.admin.query(f"RESUME {target}")
        late.read()
    twins.signal(signal.SIGUSR1)
    twins.wait_for_pause(True)
    twins.signal(signal.SIGUSR2)
    twins.wait_for_pause(False)
    twins.admin.query("SUSPEND")
    late.send("select 2")
    twins.wait_for_pause(True)
    assert late.is_silent() and twins.admin.query("SUSPEND").errors
    twins.admin.query("RESUME")
    late.read()


def test_reconnect_and_kill(twins):
    busy, idle, waiter = twins.connect(), twins.connect(), twins.console()
    busy.query(HOLD)
    before = busy.values(PID)
    twins.admin.query("RECONNECT one")
    twins.show("SERVERS", until=lambda rows: [row["close_needed"] for row in rows] == ["1"])
    waiter.send("WAIT_CLOSE one")
    assert waiter.is_silent()
    busy.query("commit")
    waiter.read()
    busy.query(HOLD)
    assert not set(before) & set(busy.values(PID))
    twins.admin.query("KILL one")
    busy.read_to_close()
    idle.read_to_close()
    twins.show("DATABASES", not_console)
    twins.admin.query("RESUME one")
    victim = twins.connect(application_name="victim")
    if twins.version >= (1, 24):
        for admin, rows in zip(twins.admin.clients, twins.tables("CLIENTS")):
            number, = [row["id"] for row in rows if row["application_name"] == "victim"]
            assert admin.query(f"KILL_CLIENT {number}").tags == ["KILL_CLIENT"]
        victim.read_to_close()


def test_reload(twins):
    moved, removed = twins.connect(), twins.connect(dbname="two")
    moved.query(HOLD)
    twins.rewrite({"one": {"dbname": "template1", "pool_size": 5}, "two": None, "new": {"min_pool_size": 0}},
                  server_lifetime=100)
    twins.admin.query("RELOAD")
    removed.read_to_close()
    assert moved.query("select current_database(); commit").rows == [("postgres",)]
    assert moved.query("select current_database()").rows == [("template1",)]
    twins.show("DATABASES", not_console)
    twins.refuse(dbname="two")


def test_faults(twins, pg):
    client = twins.connect(dbname="statement")
    client.send(HOLD)
    agree(*client.last_words(), "a transaction in statement mode")

    client = twins.connect(application_name="differential")
    client.send("select pg_sleep(60)")
    wait_until(lambda: len(pg.backends("application_name = 'differential' and wait_event = 'PgSleep'")) == 2)
    client.cancel()
    assert client.read().sqlstates == ["57014"]

    client = twins.connect(dbname="two")
    client.query(HOLD)
    client.close()
    twins.wait_for_pool("two", cl_active=0, sv_active=0)


@pytest.mark.parametrize("setting, sql", [("query_timeout", "select pg_sleep(60)"), ("client_idle_timeout", "select 1"),
                                          ("idle_transaction_timeout", "begin"), ("query_wait_timeout", "select 1")])
def test_timeouts(twins, pg, setting, sql):
    holder, client = twins.connect(dbname="two"), twins.connect(dbname="two")
    if setting == "query_wait_timeout":
        holder.query(HOLD)
    client.send(sql)
    twins.admin.query(f"SET {setting} = '0.1'")
    assert client.read_to_close().errors
    pg.terminate("query = 'select pg_sleep(60)'")  # which PgBouncer leaves running


def test_a_server_is_lost_during_a_suspend(twins, pg):
    client = twins.connect()
    pids = client.values(PID)
    twins.admin.query("SUSPEND")
    terminate(pg, pids)
    twins.admin.query("RESUME")
    twins.show("SERVERS", until=lambda rows: not rows)
    assert client.query("select 1").rows == [("1",)]


def test_a_transaction_spans_a_suspend_and_a_reload(twins):
    client = twins.connect()
    client.query(HOLD)
    before = client.values(PID)
    twins.admin.query("SUSPEND")
    client.send("select 1")
    twins.rewrite(default_pool_size=3)
    twins.admin.query("RELOAD")
    assert client.is_silent()
    twins.admin.query("RESUME")
    assert client.read().status == "T" and client.values(PID) == before


@pytest.mark.parametrize("fault", ["client", "server"])
def test_a_pause_ends_when_the_last_transaction_is_lost(twins, pg, fault):
    busy, late, pauser = twins.connect(), twins.connect(), twins.console()
    busy.query(HOLD)
    pids = busy.values(PID)
    pauser.send("PAUSE one")
    twins.show("DATABASES", lambda row: row["name"] == "one", until=lambda rows: rows[0]["paused"] == "1")
    late.send("select 1")
    twins.wait_for_pool("one", cl_waiting=1)
    if fault == "client":
        busy.close()
    else:
        terminate(pg, pids)
    assert pauser.read().tags == ["PAUSE"]
    twins.admin.query("RESUME one")
    assert late.read().rows == [("1",)]


def test_a_waiter_spans_a_pause_a_reload_and_a_reconnect(twins):
    client, leaver = twins.connect(), twins.connect()
    twins.admin.query("PAUSE one")
    client.send("select current_database()")
    leaver.send("select 1")
    twins.wait_for_pool("one", cl_waiting=2)
    twins.rewrite({"one": {"dbname": "template1"}})
    for command in ("RELOAD", "RECONNECT one"):
        twins.admin.query(command)
        assert client.is_silent()
    twins.admin.query("RESUME one")
    assert client.read().rows == [("template1",)]
    leaver.read()


def test_a_waiter_times_out_during_a_pause(twins):
    client = twins.connect()
    twins.admin.query("PAUSE one")
    twins.admin.query("SET query_wait_timeout = '0.1'")
    client.send("select 1")
    assert error(client.read_to_close()) == "query_wait_timeout"


def test_a_database_is_removed_during_a_pause(twins):
    client = twins.connect(dbname="two")
    twins.admin.query("PAUSE two")
    client.send("select 1")
    twins.wait_for_pool("two", cl_waiting=1)
    twins.rewrite({"two": None})
    twins.admin.query("RELOAD")
    assert client.read_to_close().errors


def test_a_reload_gives_a_waiter_room(twins):
    holder, waiter = twins.connect(dbname="two"), twins.connect(dbname="two")
    holder.query(HOLD)
    waiter.send("select 1")
    twins.wait_for_pool("two", cl_waiting=1)
    twins.rewrite({"two": {"pool_size": 2}})
    twins.admin.query("RELOAD")
    assert waiter.read().rows == [("1",)]


def test_a_reload_of_a_password_keeps_the_servers(twins):
    twins.rewrite({"forced": {"user": "trust_user", "password": "old", "pool_mode": "transaction"}})
    twins.admin.query("RELOAD")
    client = twins.connect(dbname="forced")
    before = client.values(PID)
    twins.rewrite({"forced": {"user": "trust_user", "password": "new", "pool_mode": "transaction"}})
    twins.admin.query("RELOAD")
    assert client.values(PID) == before


def test_a_password_changes_before_a_reconnect(twins, pg, cleanup):
    if twins.version < (1, 19):
        pytest.skip("this PgBouncer lets the client wait")
    pg.admin("create role changing login password 'old'")
    cleanup.callback(pg.admin, "drop role changing")
    twins.rewrite({"forced": {"user": "changing", "password": "old"}})
    twins.admin.query("RELOAD")
    busy, late = twins.connect(dbname="forced"), twins.connect(dbname="forced")
    busy.query(HOLD)
    pg.admin("alter role changing password 'new'")
    twins.admin.query("RECONNECT forced")
    late.send("select 1")
    assert late.last_words() == [['password authentication failed for user "changing"']] * 2
    assert busy.query("commit").tags == ["COMMIT"]


def test_a_server_refuses_the_login(twins):
    assert [refusal["M"] for refusal in twins.refusals(dbname="missing")] == ['database "missing" does not exist'] * 2


def test_an_idle_server_makes_room_for_another_pool(twins):
    twins.admin.query("SET max_db_connections = 1")
    for user in ("app", "md5_user"):
        twins.connect(user=user).query("select 1")
    twins.show("POOLS", not_console)


def test_deliberate_differences(twins, pg):
    """Each pair is PgBouncer's answer, then pgtally's."""
    for command in ("SET listen_port = 1", "SET min_pool_size = '-5'"):
        assert [bool(admin.query(command).errors) for admin in twins.admin.clients] == [False, True]

    theirs, ours = twins.refusals(geqo="on")
    assert (theirs["M"], ours) == ("unsupported startup parameter: geqo", "accepted")

    client = twins.connect()
    client.send(m.message("?"))
    assert client.last_words() == [["unknown pkt"], ["invalid frontend message type 63"]]

    holder, queued = twins.connect(dbname="two"), twins.connect(dbname="two")
    holder.query(HOLD)
    queued.send("select 1")
    twins.wait_for_pool("two", cl_waiting=1)
    queued.cancel()
    holder.query("commit")
    assert [client.read_until().sqlstates for client in queued.clients] == [[], ["57014"]]

    client = twins.connect(dbname="session")
    terminate(pg, client.values(PID))
    theirs, ours = client.last_words()
    assert (theirs[-1], ours) == ("server conn crashed?", ["terminating connection due to administrator command"])


def test_only_pgbouncer_applies_part_of_a_bad_file(make_pooler, make_peer, pg, cleanup):
    """The logs are not compared, since PgBouncer goes on to close its servers."""
    twins = Twins(*(make(server=pg, auth_type="md5", default_pool_size=2) for make in (make_peer, make_pooler)),
                  cleanup)
    for pooler in twins.poolers:
        pooler.write(pooler.ini_path.name, "[pgbouncer]\ndefault_pool_size = 7\nnonsense = 1\n")
    assert twins.admin.ours.query("RELOAD").errors
    twins.admin.theirs.query("RELOAD")
    assert [row["value"] for rows in twins.tables("CONFIG") for row in rows
            if row["key"] == "default_pool_size"] == ["7", "2"]
