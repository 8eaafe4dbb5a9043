"""The console commands that change something."""
import signal

import pytest

from support import messages as m
from support.client import HOLD, LoginRefused
from support.console import Load, begin, console, error, table
from support.system import wait_until

TWO = {"one": {}, "two": {}}
WHERE = "select current_setting('port') || '/' || current_database()"


def state(pooler):
    return [row["key"] for row in pooler.console("SHOW STATE") if row["value"] == "yes"]


def paused_databases(pooler):
    return [row["name"] for row in pooler.console("SHOW DATABASES") if row["paused"]]


def test_mistakes_get_an_error_and_the_console_stays_open(make_pooler):
    expected = {
        **{text: f"invalid command '{text}', use SHOW HELP;" for text in [
            "SHOW", "SHOW nothing", "SHOW VERSION x", "SHOW POOLS; SHOW POOLS", "SHOW POOLS /* all", "RELOAD x",
            "SHUTDOWN later", "RESET nothing", "SHOW QUERIES LIMIT -1", "SET query_timeout = 1.5"]},
        **{f"{verb} nowhere": "no such database: nowhere"
           for verb in ["PAUSE", "RESUME", "DISABLE", "ENABLE", "RECONNECT", "KILL", "WAIT_CLOSE"]},
        **{f"{verb} pgbouncer": f"cannot {action} admin db: pgbouncer" for verb, action in [
            ("PAUSE", "pause"), ("DISABLE", "disable"), ("KILL", "kill"), ("RECONNECT", "reconnect"),
            ("WAIT_CLOSE", "wait in")]},
        "RESUME": "pooler is not paused/suspended",
        "RESUME one": "database one is not paused",
        "DISABLE": "a database is required",
        "ENABLE": "a database is required",
        "KILL_CLIENT 99999": "client not found",
        "KILL_CLIENT x": "invalid client pointer supplied",
        "SET nothing = 1": "SET failed",
        "SET default_pool_size = many": "SET failed",
        "SET listen_port = 1": "SET failed",
        "SHOW QUERIES ORDER BY nothing": "no such column: nothing",
        "SHOW QUERIES abc": "a fingerprint is 16 hexadecimal digits",
        "SHOW QUERY_TREND": "a fingerprint is required",
        "SHOW " + "x" * 9000: "command is longer than 8192 bytes",
    }
    with console(make_pooler(databases=TWO)) as admin:
        for command, text in expected.items():
            assert admin.query(command).errors == [{"S": "ERROR", "V": "ERROR", "C": "08P01", "M": text}], command
        assert "rolling restart" in error(admin.query("SHOW FDS"))


def test_pipelined_commands_are_answered_in_order(make_pooler):
    with console(make_pooler()) as admin:
        replies = admin.exchange(*map(m.query, ["SHOW QUERIES", "PAUSE", "nonsense", "RESUME", "SHOW STATE"]), count=5)
    assert (replies.kinds, replies.tags) == ("TCZ" "CZ" "EZ" "CZ" "TDDDCZ", ["SHOW", "PAUSE", "RESUME", "SHOW"])


def test_a_stats_user_can_change_nothing(make_pooler):
    pooler = make_pooler(databases=TWO, stats_users="app")
    with pooler.wire() as client, console(pooler, "app") as reader:
        pid = client.value("select pg_backend_pid()")
        client_id = table(reader.query("SHOW ACTIVITY"))[0]["id"]
        for command in ["PAUSE", "PAUSE one", "RESUME", "RESUME one", "SUSPEND", "DISABLE one", "ENABLE one", "KILL",
                        "KILL one", f"KILL_CLIENT {client_id}", "RECONNECT", "RECONNECT one", "WAIT_CLOSE", "RELOAD",
                        "SET default_pool_size = 1", "RESET QUERIES", "SHOW FDS", "SHUTDOWN", "SHUTDOWN DRAIN",
                        "SHUTDOWN WAIT_FOR_CLIENTS", "SHUTDOWN WAIT_FOR_SERVERS"]:
            assert error(reader.query(command)) == "admin access needed", command
        assert client.value("select pg_backend_pid()") == pid
        assert table(reader.query("SHOW QUERIES"))[0]["calls"] == "2"
    with pytest.raises(LoginRefused, match="not allowed"):
        console(pooler, "md5_user")


def test_auth_type_any_lets_anyone_look_and_only_admins_act(make_pooler):
    pooler = make_pooler(auth_type="any", auth={}, databases={"one": {"user": "trust_user"}})
    with console(pooler, "stranger") as reader, console(pooler) as admin:
        assert reader.query("SHOW POOLS").tags == ["SHOW"] and error(reader.query("PAUSE")) == "admin access needed"
        assert admin.query("PAUSE").tags == ["PAUSE"]


@pytest.mark.parametrize("target", ["", "one"])
def test_pause_waits_for_transactions_and_queues_the_rest(db, make_pooler, workers, target):
    pooler = make_pooler(workers=workers, databases=TWO)
    with pooler.wire() as busy, pooler.wire() as late, console(pooler) as admin:
        begin(busy)
        admin.send(m.query(f"PAUSE {target}"))
        wait_until(lambda: paused_databases(pooler) if target else state(pooler) == ["paused"])
        late.send(m.query("select 2"))
        assert busy.value("select 1") == "1" and admin.is_silent()
        busy.query("commit")
        assert admin.read_until().tags == ["PAUSE"]
        assert db.backends() == [] and late.is_silent()
        if target:
            assert pooler.value("select 3", dbname="two") == 3
        else:
            assert error(admin.query("PAUSE")) == error(admin.query("SUSPEND")) == "already suspended/paused"
        assert admin.query(f"RESUME {target}").tags == ["RESUME"]
        assert late.read_until().rows == [("2",)] and state(pooler) == ["active"]


def test_a_waiting_pause_can_be_cancelled_resumed_or_left(make_pooler, workers):
    pooler = make_pooler(workers=workers)
    with pooler.wire() as busy, console(pooler) as admin:
        begin(busy)
        for call_off in (admin.cancel, lambda: pooler.console("RESUME")):
            admin.send(m.query("PAUSE"))
            wait_until(lambda: state(pooler) == ["paused"])
            call_off()
            assert admin.read_until().sqlstates == ["57014"] and state(pooler) == ["active"]
        admin.send(m.query("PAUSE"))
        wait_until(lambda: state(pooler) == ["paused"])
        admin.close()
        busy.query("commit")
        wait_until(lambda: not pooler.console("SHOW SERVERS"))
        assert state(pooler) == ["paused"]


def test_stopping_with_a_command_unanswered_is_clean(make_pooler):
    pooler = make_pooler()
    with pooler.wire() as busy, console(pooler) as admin:
        begin(busy)
        admin.send(m.query("PAUSE"))
        wait_until(lambda: state(pooler) == ["paused"])
        pooler.stop()
        assert admin.read_to_close().tags == []


def test_signals_pause_and_resume(make_pooler):
    pooler = make_pooler()
    pooler.sql("select 1")
    pooler.signal(signal.SIGUSR1)
    pooler.wait_for_log("PAUSE is complete")
    assert state(pooler) == ["paused"] and pooler.console("SHOW SERVERS") == []
    pooler.signal(signal.SIGUSR2)
    assert pooler.value("select 1") == 1


def test_a_wildcard_database_can_be_paused_before_its_first_use(db, make_pooler):
    pooler = make_pooler(databases={"*": {}}, autodb_idle_timeout=0.1)
    pooler.console(f"PAUSE {db.dbname}")
    pooler.sql("select 1", dbname="postgres")
    wait_until(lambda: "postgres" not in [row["name"] for row in pooler.console("RECONNECT") or
                                          pooler.console("SHOW DATABASES")], "an unused database has expired")
    assert paused_databases(pooler) == [db.dbname]


def test_suspend_holds_requests_and_keeps_servers(make_pooler, workers):
    pooler = make_pooler(workers=workers)
    with pooler.wire() as client, console(pooler) as admin:
        pid = begin(client)
        assert admin.query("SUSPEND").tags == ["SUSPEND"]
        assert [row["value"] for row in table(admin.query("SHOW STATE"))] == ["no", "no", "yes"]
        client.send(m.query("select pg_backend_pid()"))
        with pooler.wire(login=False) as new:
            new.send(m.startup(user="app", database=pooler.dbname))
            assert client.is_silent() and new.is_silent()
            admin.query("RESUME")
            assert client.read_until().rows == [(str(pid),)] and new.read().kind == "R"


def test_suspend_timeout_closes_a_client_that_will_not_read(make_pooler):
    pooler = make_pooler(suspend_timeout=0.2)
    with pooler.wire() as stuck, console(pooler) as admin:
        stuck.send(m.query("select repeat('x', 10000), generate_series(1, 100000)"))
        wait_until(lambda: pooler.console("SHOW ACTIVITY")[0]["wait_event"] == "client write")
        assert admin.query("SUSPEND").tags == ["SUSPEND"]
        pooler.wait_for_log("closing because: suspend_timeout")
        admin.query("RESUME")


def test_disable_refuses_only_new_clients(make_pooler):
    pooler = make_pooler(databases=TWO)
    with pooler.wire() as old:
        pooler.console("DISABLE one")
        pooler.reload()
        with pytest.raises(LoginRefused, match='database "one" is disabled'):
            pooler.wire()
        assert old.value("select 1") == "1" and pooler.value("select 2", dbname="two") == 2
    pooler.console("ENABLE one")
    assert pooler.value("select 3") == 3


@pytest.mark.parametrize("target", ["", "one"])
def test_reconnect_and_wait_close(make_pooler, workers, target):
    pooler = make_pooler(workers=workers, databases=TWO)
    with pooler.wire() as busy, pooler.wire(dbname="two") as other, console(pooler) as admin:
        pid, other_pid = begin(busy), other.value("select pg_backend_pid()")
        assert admin.query(f"RECONNECT {target}").tags == ["RECONNECT"]
        assert [row["close_needed"] for row in pooler.console("SHOW SERVERS") if row["remote_pid"] == pid] == [1]
        admin.send(m.query(f"WAIT_CLOSE {target}"))
        pooler.console("WAIT_CLOSE two")
        assert admin.is_silent()
        busy.query("commit")
        assert admin.read_until().tags == ["WAIT_CLOSE"]
        assert begin(busy) != pid
        assert (other.value("select pg_backend_pid()") == other_pid) == bool(target)


@pytest.mark.parametrize("target, killed", [("", ["one", "two"]), ("one", ["one"])])
def test_kill_drops_everything_and_leaves_it_paused(db, make_pooler, workers, target, killed):
    pooler = make_pooler(workers=workers, databases=TWO)
    with pooler.wire() as idle, pooler.wire() as running:
        running.send(m.query("select pg_sleep(60)"))
        wait_until(lambda: db.backends("wait_event = 'PgSleep'"))
        pooler.console(f"KILL {target}")
        assert error(idle.read_to_close()) == error(running.read_to_close()) == "database removed"
    wait_until(lambda: not db.backends())
    assert paused_databases(pooler) == killed
    pooler.console("RESUME one")
    assert pooler.value("select 1") == 1


def test_kill_client(db, make_pooler, workers):
    db.sql("create table t (n int)")
    pooler = make_pooler(workers=workers)
    with pooler.wire(application_name="victim") as victim, pooler.wire() as other, console(pooler) as admin:
        victim.query("begin; insert into t values (1)")
        ids = {row["application_name"] or row["database"]: row["id"] for row in table(admin.query("SHOW CLIENTS"))}
        assert admin.query(f"KILL_CLIENT {ids['victim']}").tags == ["KILL_CLIENT"]
        assert error(victim.read_to_close()) == "admin forced disconnect"
        assert other.value("select count(*) from t") == "0"
        admin.send(m.query(f"KILL_CLIENT {ids['pgbouncer']}"))
        assert error(admin.read_to_close()) == "admin forced disconnect"


def test_set_lasts_until_reload(make_pooler, workers):
    pooler = make_pooler(workers=workers)
    with console(pooler) as admin:
        assert admin.query("SET pool_mode TO 'statement'").tags == ["SET pool_mode=statement"]
        with pooler.wire() as client:
            client.send(m.query(HOLD))
            assert error(client.read_to_close()) == "transaction blocks not allowed in statement pooling mode"
        assert "default_pool_size" in admin.query("SET default_pool_sise = 1")[0].fields["M"]
        assert admin.query("RELOAD").tags == ["RELOAD"]
        assert pooler.pool()["pool_mode"] == "transaction"


def test_a_failed_reload_says_why(make_pooler):
    pooler = make_pooler()
    pooler.write(pooler.ini_path.name, "[pgbouncer]\npool_mode = sometimes\n")
    with console(pooler) as admin:
        replies = admin.query("RELOAD")
    assert (replies.sqlstates, error(replies)) == (["F0000"], "RELOAD failed, see logs for additional details")
    assert f"{pooler.ini_path}:2" in replies[0].fields["M"]


def test_shutdown_sends_no_reply(make_pooler):
    pooler = make_pooler()
    with pooler.wire() as busy, console(pooler) as admin:
        begin(busy)
        admin.send(m.query("SHUTDOWN"))
        assert admin.read_to_close().tags == [] and pooler.wait_for_exit() == 0


@pytest.mark.parametrize("mode", ["WAIT_FOR_SERVERS", "wait_for_clients", "DRAIN"])
def test_waiting_shutdowns_let_a_transaction_finish(make_pooler, mode):
    pooler = make_pooler()
    with pooler.wire() as busy:
        begin(busy)
        with console(pooler) as admin:
            assert admin.query(f"SHUTDOWN {mode}").tags == ["SHUTDOWN"]
        assert busy.query("commit").tags == ["COMMIT"]
        if mode == "wait_for_clients":
            assert busy.value("select 1") == "1"
        else:
            busy.read_to_close()
    assert pooler.wait_for_exit() == 0


def test_a_transaction_outlives_a_change_of_host(db, make_pooler, make_cluster, workers):
    new = make_cluster()
    pooler = make_pooler(workers=workers, databases={"one": {}})
    with pooler.wire() as busy, pooler.wire() as idle:
        begin(busy)
        assert idle.value(WHERE) == f"{db.port}/{db.dbname}"
        pooler.databases["one"] = {"port": new.port, "dbname": "postgres"}
        pooler.reload()
        assert (busy.value(WHERE), idle.value(WHERE)) == (f"{db.port}/{db.dbname}", f"{new.port}/postgres")
        assert busy.query("commit").tags == ["COMMIT"] and busy.value(WHERE) == f"{new.port}/postgres"
    wait_until(lambda: not db.backends())


def test_reloads_during_logins_and_transactions(db, make_pooler, workers):
    pooler = make_pooler(workers=workers, databases=dict(TWO), auth_type="md5")
    dropped = (LoginRefused, ConnectionError)
    with Load(pooler, "begin; select 1; commit", clients=3) as steady, Load(pooler, "select 1", 2, True) as logins, \
            Load(pooler, "select 1", 2, True, dropped, dbname="two"):
        for turn in range(12):
            pooler.databases = {"one": {"pool_size": 1 + turn % 3, "host": [db.host, db.dir][turn % 2]},
                                **({"two": {}} if turn % 2 == 0 else {})}
            pooler.reload()
            steady.wait_for_more()
            logins.wait_for_more(2)
    pooler.wait_for_rest()
    assert [row["name"] for row in pooler.console("SHOW DATABASES")] == ["one", "pgbouncer"]
    wait_until(lambda: len(db.backends()) <= 3)


def test_a_removed_database_loses_its_connections(db, make_pooler, workers):
    pooler = make_pooler(workers=workers, databases=dict(TWO))
    with pooler.wire(dbname="two") as busy, pooler.wire(dbname="two") as idle:
        begin(busy)
        del pooler.databases["two"]
        pooler.reload()
        assert error(busy.read_to_close()) == error(idle.read_to_close()) == "database removed"
    with pytest.raises(LoginRefused, match="no such database: two"):
        pooler.wire(dbname="two")
    wait_until(lambda: not db.backends())


def test_pause_change_host_reload_resume_under_load(db, make_pooler, make_cluster, workers):
    new = make_cluster()
    pooler = make_pooler(workers=workers, default_pool_size=3, databases={"one": {}, "two": {"dbname": "postgres"}})
    with Load(pooler, f"begin; {WHERE}; commit", 6) as moving, Load(pooler, "select 1", 1, dbname="two") as other:
        moving.wait_for_more()
        pooler.console("PAUSE one")
        assert db.backends() == []
        pooler.wait_for_pool(cl_waiting=6)
        before = len(moving.results)
        other.wait_for_more()
        pooler.databases["one"] = {"port": new.port, "dbname": "postgres"}
        pooler.reload()
        assert len(moving.results) == before
        pooler.console("RESUME one")
        moving.wait_for_more(100)
    assert set(moving.results[:before]) == {f"{db.port}/{db.dbname}"}
    assert set(moving.results[before:]) == {f"{new.port}/postgres"}
