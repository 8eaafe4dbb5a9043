"""Settings follow their client from server to server, and reach no other."""
import struct

import pytest

from support import messages as m
from support.client import HOLD
from support.client import Closed, LoginRefused, same_replies
from support.postgres import GATE


@pytest.fixture
def pooler(make_pooler):
    """With one server, every client gets the one that the last has left."""
    return make_pooler(default_pool_size=1)


class Writes(list):
    """Keeps apart the pieces that a relay records."""

    def __iadd__(self, data):
        self.append(data)
        return self


@pytest.fixture
def counted(db, make_relay, make_pooler):
    """counted(...) starts a pooler whose `queries()` are those that servers have received since the last call."""
    def make(**settings):
        relay = make_relay(db)
        relay.record, relay.sent = True, Writes()
        pooler = make_pooler(databases={db.dbname: relay.entry}, **settings)

        def queries():
            pooler.wait_for_rest()
            data, found = b"".join(relay.sent), []
            relay.sent.clear()
            while data:
                size = 1 + struct.unpack_from("!I", data, 1)[0]
                found.append(data[5:size - 1].decode() if data[:1] == b"Q" else data[:1].decode())
                data = data[size:]
            return found
        pooler.relay, pooler.queries = relay, queries
        return pooler
    return make


def setting(client, name):
    return client.value(f"select coalesce(current_setting('{name}', true), '')")


CHANGES = {
    "TimeZone": "Asia/Tokyo", "application_name": "mine", "default_transaction_read_only": "on", "search_path": "a, b",
    "statement_timeout": "77s", "app.tenant": "42", "role": "app", "client_encoding": "LATIN1",
    "dynamic_library_path": "/nowhere", "session_authorization": "md5_user",
}


def test_a_setting_stays_with_its_client(db, make_varied_pooler, wire):
    pooler = make_varied_pooler()
    a, b, direct = (wire(endpoint, user="postgres") for endpoint in (pooler, pooler, db))
    for name, value in CHANGES.items():
        a.run(f"select set_config('{name}', '{value}', false)")
        assert setting(b, name) == setting(direct, name)
        assert setting(a, name) == value
        pooler.wait_for_rest()
        db.terminate(f"pid <> {direct.value('select pg_backend_pid()')}")
        pooler.wait_for_pool(user="postgres", sv_idle=0, sv_active=0)
        assert setting(a, name) == value
        a.run(f"reset {name}")
    assert a.parameters == b.parameters == direct.parameters


def test_search_path_that_the_server_reports(pg18, make_pooler, wire):
    pooler = make_pooler(server=pg18, default_pool_size=1)
    a, b = wire(pooler), wire(pooler)
    a.run("set search_path = a")
    assert (setting(b, "search_path"), b.parameters["search_path"]) == ('"$user", public',) * 2
    assert (setting(a, "search_path"), a.parameters["search_path"]) == ("a", "a")


@pytest.mark.parametrize("mode", ["replay", "ignore"])
def test_tracking_follows_the_server(db, make_pooler, wire, mode):
    db.sql("create function move() returns text language sql as $$select set_config('TimeZone', 'Asia/Dubai', false)$$")
    pooler = make_pooler(default_pool_size=1, session_state=mode)
    a, b = wire(pooler), wire(pooler)
    for script, zone in [(["begin", "set local timezone = 'Asia/Tokyo'", "commit"], "UTC"),
                         (["begin", "set timezone = 'Asia/Tokyo'", "rollback"], "UTC"),
                         (["select set_config('timezone', 'Asia/Tokyo', false)"], "Asia/Tokyo"),
                         (["begin", "savepoint s", "set timezone = 'Asia/Baku'", "rollback to s", "commit"],
                          "Asia/Tokyo"),
                         (["select move()"], "Asia/Dubai")]:
        a.run(*script)
        assert (setting(b, "timezone"), b.parameters["TimeZone"]) == ("UTC", "UTC")
        assert (setting(a, "timezone"), a.parameters["TimeZone"]) == (zone, zone)


@pytest.mark.parametrize("settings", [{}, {"session_state": "ignore", "track_extra_parameters": "search_path"}])
def test_a_startup_parameter_is_undone(make_pooler, wire, settings):
    pooler = make_pooler(default_pool_size=1, **settings)
    a, b = wire(pooler, search_path="mine"), wire(pooler)
    for _ in range(2):
        assert (setting(a, "search_path"), setting(b, "search_path")) == ("mine", '"$user", public')


AWKWARD = [
    ("app.v", ""), ("app.v", "it's"), ("app.v", "back\\slash\\"), ("app.v", "\\'; select 1/0; --"), ("app.v", "é表\n"),
    ("app.v", "x" * 100_000), ("app.é", "1"), ("search_path", '"$user", public'), ("search_path", '"a, b", "c""d"'),
    ("search_path", ""), ("search_path", "é"), ("application_name", "a'b\\c"), ("TimeZone", "<+03>-3"),
]


def test_values_are_replayed_exactly(db, pooler, wire):
    other = wire(pooler, standard_conforming_strings="off", client_encoding="SJIS")
    for name, value in AWKWARD:
        with pooler.wire() as client:
            assert not client.synced(m.extended("select set_config($1, $2, false)", [name, value])).errors
            other.run("select 1")
            assert setting(client, name) == value
        if len(value) < 1000:
            with pooler.wire(**{name: value}) as client:
                other.run("select 1")
                assert setting(client, name) == value


def test_options(db, pooler):
    options = r"-c search_path=a,\ b -capp.v=one\ two\\three --work-mem=9MB"
    replies = same_replies(db, pooler, lambda c: c.query("show search_path; show app.v; show work_mem"),
                           options=options)
    assert replies.rows == [("a, b",), ("one two\\three",), ("9MB",)]


def test_the_console_takes_any_startup_parameter(pooler):
    assert pooler.console("SHOW VERSION", options="-c extra_float_digits=2")


def test_values_keep_their_meaning_in_another_encoding(pooler, wire):
    a, b = wire(pooler, client_encoding="SJIS"), wire(pooler)
    a.run("set app.v = '表'; set search_path = \"表\"".encode("sjis"))
    b.run("select 1")
    a.run("set client_encoding = 'UTF8'")
    assert (setting(a, "app.v"), setting(a, "search_path"), setting(b, "app.v")) == ("表", '"表"', "")


def test_a_respelled_value_is_set_once(counted, wire):
    pooler = counted(default_pool_size=1)
    login = {"DateStyle": "iso", "TimeZone": "asia/tokyo", "work_mem": "8192", "client_encoding": "utf-8"}
    wire(pooler).run("select 0")
    client = wire(pooler, **login)
    client.run("select 1")
    assert client.parameters["DateStyle"] == "ISO, MDY"
    pooler.relay.sent.clear()
    client.run("select 2", "select 3")
    later = wire(pooler, **login)
    assert later.parameters == client.parameters
    later.run("select 4")
    assert pooler.queries() == ["select 2", "select 3", "select 4"]


@pytest.mark.parametrize("name, value, sqlstate", [
    ("TimeZone", "Nowhere/Land", "22023"), ("no_such_setting", "1", "42704"), ("log_statement", "all", "42501")])
def test_an_invalid_value_fails_only_its_client(db, pooler, wire, name, value, sqlstate):
    db.sql("create table t (n int)")
    other = wire(pooler, work_mem="9MB")
    pid = other.value("select pg_backend_pid()")
    with pytest.raises((Closed, LoginRefused), match=sqlstate):
        wire(pooler, **{name: value}).query("insert into t values (1)")
    assert other.query("select pg_backend_pid(), current_setting('work_mem'), count(*) from t").rows == [
        (pid, "9MB", "0")]


@pytest.mark.parametrize("pool_mode", ["transaction", "session"])
def test_reset_goes_back_to_the_login(db, make_pooler, pool_mode):
    pooler = make_pooler(default_pool_size=1, pool_mode=pool_mode)
    login = {"TimeZone": "Asia/Tokyo", "application_name": "mine", "options": "-c work_mem=9MB -c app.tenant=1"}
    show = """show timezone; show application_name; show work_mem;
              select coalesce(current_setting('app.tenant', true), '')"""
    for reset in [m.query("reset all"), m.query("discard all"), m.extended("reset all") + m.sync(),
                  m.extended("discard all") + m.sync(),
                  m.query("reset timezone; set application_name to default; reset work_mem; reset app.tenant")]:
        with pooler.wire(**login) as client:
            client.run("set timezone = 'Asia/Baku'; set application_name = 'x'; set work_mem = 64; set app.tenant = 2")
            replies = client.exchange(reset, m.query(show), count=2)
            assert replies.rows == [("Asia/Tokyo",), ("mine",), ("9MB",), ("1",)] and not replies.errors
            assert (client.parameters["TimeZone"], client.parameters["application_name"]) == ("Asia/Tokyo", "mine")
        with pooler.wire() as client:
            assert client.query(show).rows == [("UTC",), ("",), ("4MB",), ("",)]


def test_discard_all_keeps_the_server_in_session_mode(make_pooler, wire):
    pooler = make_pooler(pool_mode="session")
    client = wire(pooler, work_mem="9MB")
    pid = client.value("select pg_backend_pid()")
    client.run("discard all")
    assert wire(pooler).value("select pg_backend_pid()") != pid
    assert client.query("select pg_backend_pid(), current_setting('work_mem')").rows == [(pid, "9MB")]


def test_a_failed_discard_all_discards_nothing(pooler, wire):
    a, b = wire(pooler, TimeZone="Asia/Tokyo"), wire(pooler)
    a.run("set work_mem = '9MB'")
    assert a.query("reset all; discard all").sqlstates == ["25001"]
    a.run("begin", "set application_name = 'undone'")
    assert a.query("discard all").sqlstates == ["25001"]
    a.run("rollback")
    assert (setting(b, "work_mem"), setting(a, "work_mem"), setting(a, "application_name")) == ("4MB", "9MB", "")


def test_row_level_security(db, make_varied_pooler, wire):
    db.sql("""create table t as select n % 4 as tenant, n from generate_series(1, 8) n;
              alter table t enable row level security, force row level security;
              create policy own on t using (tenant::text = current_setting('app.tenant', true))""")
    pooler = make_varied_pooler()
    clients = [wire(pooler, options="-c app.tenant=0"), *(wire(pooler) for _ in range(4))]
    clients[1].run("set app.tenant = 1")
    clients[2].run("select set_config('app.tenant', '2', false)")
    clients[3].synced(m.extended("select set_config($1, $2, $3)", ["app.tenant", "3", "f"]))
    for _ in range(15):
        for client in clients:
            client.send(m.query("select distinct tenant from t"))
        assert [client.read_until().rows for client in clients] == [[("0",)], [("1",)], [("2",)], [("3",)], []]


HIDING_PLACES = [
    "/* a /* nested */ comment */ sEt\n-- here\napp.v TO 'x'",
    "select 1_000 is json; set app.v = 'x'",
    "select 1 from (select 1); set app.v = 'x'",
    "select '" + "long " * 100_000 + "'; set app.v = 'x'",
    "select 1 in (" + "1, " * 30_000 + "1); set app.v = 'x'",
    "with c as (select pg_catalog . \"set_config\" (E'app\\x2ev', 'x', false)) table c",
    "select set_config('app.'\n'v', 'x', false)",
    "select set_config(U&'app.\\0076', 'x', false)",
    "select set_config('app.' || 'v', 'x', false)",
    "select set_config(k, v, false) from (values ('app.v', 'x')) s (k, v)",
    'set U&"app".U&"\\0076" = x',
    "copy (select set_config('app.v', 'x', false)) to stdout",
    "explain analyze select set_config('app.v', 'x', false)",
    "do $$ begin execute 'set app.v = x'; end $$",
    "do $$ begin execute format('set %s = x', 'app.v'); end $$",
    "do $$ <<here>> begin set app.v = x; exception when others then null; end $$",
    "prepare p(text) as select set_config($1, 'x', false); execute p('app.v'); deallocate p",
    "begin; set app.v = 'x'; commit; select 1/0",
    "begin; declare c cursor for select set_config('app.v', 'x', false); fetch c; commit",
]


@pytest.mark.parametrize("mode", ["replay", "pin"])
def test_a_setting_is_found_wherever_the_text_has_it(db, make_pooler, wire, mode):
    pooler = make_pooler(default_pool_size=1, session_state=mode)
    other = wire(pooler)
    for sql in HIDING_PLACES:
        with pooler.wire() as client, db.wire() as direct:
            assert client.query(sql).sqlstates == direct.query(sql).sqlstates, sql[:80]
            if mode == "pin":
                assert setting(client, "app.v") == setting(direct, "app.v"), sql[:80]
        assert setting(other, "app.v") == "", sql[:80]


def test_what_dynamic_sql_sets_stays_with_its_client(make_pooler, wire):
    pooler = make_pooler(default_pool_size=2)
    a, b = wire(pooler), wire(pooler)
    a.run("do $$ declare q text := 'app.v = x; set work_mem = 64'; begin execute 'se' || 't ' || q; end $$")
    assert (setting(b, "app.v"), setting(b, "work_mem"), setting(a, "work_mem")) == ("", "4MB", "64kB")
    assert setting(a, "app.v") == "x"


@pytest.mark.parametrize("tracked", [200, 0])
def test_a_setting_from_a_named_statement(make_pooler, wire, tracked):
    pooler = make_pooler(default_pool_size=1, max_prepared_statements=tracked)
    a, b = wire(pooler), wire(pooler)
    a.synced(m.parse("select set_config('app.v', $1, false)", "s"))
    assert not a.synced(m.run_prepared("s", ["x" * 100_000])).errors
    assert setting(b, "app.v") == ""
    if tracked:
        assert len(setting(a, "app.v")) == 100_000
        a.run("execute s('by name')")
        assert (setting(b, "app.v"), setting(a, "app.v")) == ("", "by name")


def test_a_role_that_a_function_takes_is_noticed_by_its_privilege(db, pooler, wire):
    db.sql("create function become() returns text language sql as $$select set_config('role', 'app', false)$$")
    a, b = wire(pooler, user="postgres"), wire(pooler, user="postgres")
    a.run("select become()")
    assert (b.value("select current_user"), a.value("select current_user")) == ("postgres", "app")


def test_resetting_always_undoes_what_a_function_has_set(db, make_pooler, wire):
    db.sql("create function hide() returns text language sql as $$select set_config('app.v', 'x', false)$$")
    pooler = make_pooler(default_pool_size=1, server_reset_query_always=1)
    a, b = wire(pooler, TimeZone="Asia/Tokyo"), wire(pooler)
    a.run("set work_mem = '9MB'", "prepare p as select 1", "select hide()")
    assert [setting(b, name) for name in ["app.v", "work_mem", "timezone"]] == ["", "4MB", "UTC"]
    assert (setting(a, "work_mem"), setting(a, "timezone"), a.value("execute p")) == ("9MB", "Asia/Tokyo", "1")


def test_resetting_always_follows_the_loss_of_a_login_setting(make_pooler, wire):
    pooler = make_pooler(default_pool_size=1, server_reset_query_always=1, session_state="replay")
    a, b = wire(pooler, work_mem="9MB"), wire(pooler)
    a.run("select pg_advisory_lock(1), set_config('work_mem', null, false)")
    assert b.value("select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()") == "0"
    assert setting(a, "work_mem") == "9MB"


def test_a_failed_change_of_name_gives_its_server_back(pooler, wire):
    a, b = wire(pooler, application_name="a"), wire(pooler, application_name="b")
    b.run("select")
    assert a.exchange(m.query(r"set application_name = E'\xff'"), m.copy_done()).sqlstates == ["22021"]
    assert [setting(client, "application_name") for client in (b, a)] == ["b", "a"]


def test_the_sync_of_a_batch_behind_discard_all_reaches_the_server(pooler, wire):
    a, b = wire(pooler), wire(pooler)
    batch = m.run_prepared("missing") + m.extended("select 1") + m.sync()
    assert a.exchange(m.query("discard all"), batch, count=2).kinds == "CZEZ"
    assert b.value("select 2") == "2"


@pytest.mark.parametrize("sql, name, value", [
    ("; ".join(f"set app.v{n} = 1" for n in range(1100)), "app.v1099", "1"),
    ("select set_config('app.v', repeat('x', 1100000), false) is null", "app.v", "x" * 1100000)], ids=["many", "large"])
def test_settings_past_the_limits_keep_their_server(pooler, wire, sql, name, value):
    a, b = wire(pooler), wire(pooler)
    a.run(sql)
    assert setting(a, name) == value
    assert "unknown settings" in [row["pinned"] for row in pooler.console("SHOW ACTIVITY")]
    a.run("reset all")
    assert setting(b, name) == setting(a, name) == ""


def test_a_setting_that_the_role_may_not_read(pooler, wire):
    a, b = wire(pooler, user="postgres"), wire(pooler, user="postgres")
    a.run("set dynamic_library_path = '$libdir:/nowhere'", "set role app", "do $$ begin end $$")
    assert setting(b, "dynamic_library_path") == "$libdir"
    a.run("reset role")
    assert setting(a, "dynamic_library_path") == "$libdir:/nowhere"


def test_settings_that_cannot_be_read_back(pooler, wire):
    a, b = wire(pooler), wire(pooler)
    a.run("set transaction_isolation = 'serializable'", "set default_with_oids = false")
    for change in ["is_superuser = on", "no_such_setting = 1", "shared_buffers = 1", "log_statement = 'all'"]:
        assert a.query(f"set {change}").errors
    b.run("select 1")
    assert setting(a, "transaction_isolation") == "read committed"


def test_temp_buffers_on_a_server_that_has_used_them(pooler, wire):
    a, b = wire(pooler), wire(pooler)
    a.run("set temp_buffers = '16MB'")
    b.run("create temp table t on commit drop as select 1")
    assert setting(a, "temp_buffers") == "16MB"
    a.run("create temp table t on commit drop as select 1")
    assert setting(b, "temp_buffers") == "8MB"


def test_a_short_timeout_fails_no_other_client(pooler, wire):
    a, b = wire(pooler), wire(pooler, search_path="b")
    a.run("set statement_timeout = 1")
    for _ in range(20):
        a.query("do $$ begin end $$")
        assert b.query("show statement_timeout; select pg_sleep(0.003)").rows == [("0",), ("",)]
    assert a.query("select pg_sleep(60)").sqlstates == ["57014"]


def test_no_query_runs_after_a_failed_restore(db, pooler, wire):
    role = f"{db.dbname}_gone"
    db.sql(f"create table t (n int); create role {role}; grant {role} to app", user="postgres")
    db.sql("grant all on t to public", user="postgres")
    a, b = wire(pooler), wire(pooler)
    a.run(f"set role {role}")
    b.run("select 1")
    db.sql(f"drop role {role}", user="postgres")
    a.send(m.query("insert into t values (1)"))
    error, = a.read_to_close().errors
    assert error["S"] == "FATAL" and role in error["M"]
    assert b.query("select current_user, count(*) from t").rows == [("app", "0")]


@pytest.mark.parametrize("moment", ["at once", "in a query", "in a transaction"])
def test_a_client_that_vanishes_leaves_no_setting(db, pooler, wire, moment):
    other = wire(pooler)
    with db.gate(), pooler.wire() as client:
        client.run("select 1")
        client.send(m.query({"at once": "set app.v = 1", "in a query": f"set app.v = 1; commit; select {GATE}",
                             "in a transaction": "set app.v = 1; commit; begin"}[moment]))
        if moment == "in a query":
            db.wait_at_gate()
        elif moment == "in a transaction":
            client.read_until()
    assert setting(other, "app.v") == ""


def test_connect_query_is_part_of_the_login(db, make_pooler, wire):
    pooler = make_pooler(default_pool_size=1, databases={
        db.dbname: {"connect_query": "set work_mem = '9MB'; set app.v = 'base'; set timezone = 'Asia/Tokyo'"}})
    a, b = wire(pooler), wire(pooler)
    show, base = "show work_mem; show app.v; show timezone", [("9MB",), ("base",), ("Asia/Tokyo",)]
    for reset in ["reset all", "discard all"]:
        a.run("set work_mem = '1MB'; set app.v = 'a'; set timezone = 'Asia/Baku'")
        assert b.query(show).rows == base
        a.run(reset)
        assert b.query(show).rows == a.query(show).rows == base


def test_defaults_of_the_database_survive(db, pooler, wire):
    db.sql(f"alter database {db.dbname} set app.v = 'base'; alter database {db.dbname} set role = 'app'",
           user="postgres")
    a, b = wire(pooler, user="postgres"), wire(pooler, user="postgres")
    for change in ["set app.v = ''; set role none", "set session authorization md5_user", "reset all"]:
        a.run(change)
        assert b.query("select current_user, current_setting('app.v')").rows == [("app", "base")]


def test_ignore_does_what_pgbouncer_does(make_pooler, make_pgbouncer, wire):
    def observe(pooler):
        a, b = wire(pooler, application_name="a"), wire(pooler, application_name="b")
        a.run("set work_mem = '9MB'", "set app.v = 1", "set timezone = 'Asia/Tokyo'", "prepare p as select 7",
              "create temp table t as select 8")
        with pytest.raises(LoginRefused, match="unsupported startup parameter"):
            pooler.wire(work_mem="1MB")
        sql = "show work_mem; show app.v; show timezone; show application_name; execute p; table t"
        return b.query(sql).rows, a.query(sql).rows

    ours = observe(make_pooler(default_pool_size=1, session_state="ignore"))
    assert ours == observe(make_pgbouncer(default_pool_size=1))
    assert ours[0] == [("9MB",), ("1",), ("UTC",), ("b",), ("7",), ("8",)]


def test_clients_with_equal_settings_cost_nothing(counted, wire):
    pooler = counted(default_pool_size=1, defer_begin=0)
    clients = [wire(pooler, application_name="same", options="-c search_path=s") for _ in range(3)]
    for client in clients:
        client.run("set app.v = 1", "set statement_timeout = '1h'")
    pooler.wait_for_rest()
    pooler.relay.sent.clear()
    script = ["select 1", "begin", "set local app.v = 2", "set local work_mem = 64",
              "select set_config('app.w', '2', true)", "commit", "set timezone = 'Asia/Tokyo'", "reset timezone"]
    for client in clients:
        client.run(*script)
    assert pooler.queries() == script * 3


def test_setting_the_application_name_costs_nothing(counted, wire):
    pooler = counted(default_pool_size=1)
    clients = [wire(pooler) for _ in range(3)]
    clients[0].run("select 1")
    pooler.relay.sent.clear()
    names = ["a", "b", "b", "a", "c", "c", "a", "b", ""]
    for client, name in zip(clients * 3, names):
        client.run(f"set application_name='{name}';")
        assert client.parameters["application_name"] == name
    assert pooler.queries() == [f"set application_name='{name}';" for name in names]
    assert [setting(client, "application_name") for client in clients] == names[-3:]


def test_the_application_name_rides_with_the_query(counted, wire):
    pooler = counted(default_pool_size=1)
    a, b = wire(pooler, application_name="a"), wire(pooler, application_name="b")
    a.run("select 1")
    pooler.relay.sent.clear()
    assert b.value("show application_name") == "b"
    assert len(pooler.relay.sent) == 1
    assert pooler.queries()[-2:] == ["SET application_name='b';COMMIT", "show application_name"]


def test_only_the_difference_is_sent(counted, wire):
    pooler = counted(default_pool_size=1)
    a, b = (wire(pooler, work_mem="9MB", search_path="s", **{"app.tenant": tenant}) for tenant in "12")
    a.run("select 1")
    pooler.relay.sent.clear()
    b.run("select 2")
    restore, query = pooler.queries()
    assert (restore.count(";"), "app.tenant" in restore, query) == (1, True, "select 2")


def test_a_server_that_matches_is_preferred(counted, wire):
    pooler = counted(default_pool_size=3)
    clients = [wire(pooler, **{"app.tenant": tenant}) for tenant in "123"]
    for sql in [HOLD, "commit"]:
        for client in clients:
            client.run(sql)
    pooler.relay.sent.clear()
    for client in clients * 2:
        client.run("select 1")
    assert pooler.queries() == ["select 1"] * 6
