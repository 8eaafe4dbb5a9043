"""State that functions, triggers, views and the like make is followed as if the client had made it itself."""
import random
import struct

import pytest

from support import messages as m
from support.client import HOLD
from support.statements import InStep, send
from support.system import wait_until

TENANT = "select nullif(current_setting('app.tenant', true), '')"
STATE = TENANT + """, current_setting('work_mem'), current_user, to_regclass('pg_temp.scratch') is not null,
    array(select pg_listening_channels()),
    array(select objid from pg_locks where locktype = 'advisory' and pid = pg_backend_pid())"""
SETTER = """create function set_tenant(t text) returns text language sql
    as $$ select set_config('app.tenant', t, false) $$;"""
TRIGGER = """create table log (n int);
    create function on_write() returns trigger language plpgsql
    as $$ begin perform set_config('app.tenant', 'a', false); return new; end $$;"""


class Pair:
    """An author and a bystander, each in step with a direct connection of its own."""

    def __init__(self, db, pooler, wire):
        self.author = InStep(wire(db), wire(pooler), lambda _: None)
        self.bystander = InStep(wire(db), wire(pooler), lambda _: None)

    def compare(self):
        self.bystander(STATE)
        return self.author(STATE).rows[0]


@pytest.fixture
def make_pair(db, make_pooler, wire):
    return lambda **settings: Pair(db, make_pooler(**{"default_pool_size": 2, **settings}), wire)


@pytest.mark.parametrize("schema, statement", [
    (SETTER, "select set_tenant('a')"),
    (SETTER, m.extended("select set_tenant($1)", ["a"])),
    (SETTER, "select ('a'::text).set_tenant"),
    (SETTER, "prepare q as select set_tenant('a'); execute q"),
    (SETTER + "create function f() returns text return set_tenant('a')", "select * from f()"),
    (SETTER + "create view v as select set_tenant('a'); create view w as table v", "table w"),
    ("create view v as select set_config('app.tenant', 'a', false)", "select * from v"),
    ("create procedure p() language plpgsql as $$ begin set app.tenant = 'a'; commit; end $$", "call p()"),
    ("create table t (n int, who text default set_config('app.tenant', 'a', false))", "insert into t values (1)"),
    (SETTER + "create table t (n text check (set_tenant(n) = n))", "insert into t values ('a')"),
    (SETTER + "create domain d as text check (set_tenant(value) = value)", "select 'a'::d"),
    (SETTER + "create operator !!! (rightarg = text, function = set_tenant)", "select !!! 'a'"),
    (SETTER + """create table t as select 1; alter table t enable row level security, force row level security;
        create policy p on t using (set_tenant('a') = 'a')""", "table t"),
    (SETTER + "create table t (n int); create rule r as on insert to t do also select set_tenant('a')",
     "insert into t values (1)"),
    (TRIGGER + "create trigger g before insert on log for each row execute function on_write();"
     "create view v as table log", "insert into v values (1)"),
    (TRIGGER + """create table parent as select 1 as n; alter table parent add primary key (n);
        alter table log add foreign key (n) references parent on delete cascade; insert into log values (1);
        create trigger g after delete on log for each row execute function on_write()""", "delete from parent"),
    (TRIGGER + """create table whole (n int) partition by list (n); alter table whole attach partition log default;
        create trigger g after insert on log for each row execute function on_write()""",
     "insert into whole values (1)"),
    ("create function run(q text) returns void language plpgsql as $$ begin execute q; end $$",
     m.extended("select run($1)", ["set app.tenant = 'a'"])),
    ("create function put(k text, v text) returns text language sql as $$ select set_config('app.' || k, v, false) $$",
     "select put('tenant', 'a')"),
    ("", "create temp table t (n text default set_config('app.tenant', 'a', false)) on commit drop;"
         "insert into t default values"),
    ("", "begin;" + SETTER + "select set_tenant('a'); drop function set_tenant; commit"),
    ("create table z as select 1 as a",
     "alter table z alter a type int using length(set_config('app.tenant','a',false))"),
    ("", """set U&"app.!0074enant" UESCAPE '!' = 'a'"""),
    ("", "select set_config(('app.tenant'),('a'),('FALSE'))"),
])
def test_a_setting_follows_its_author_and_reaches_nobody_else(db, make_pooler, wire, schema, statement):
    if "return set_tenant" in schema and int(db.value("show server_version_num")) < 140000:
        pytest.skip("needs PostgreSQL 14")
    if schema:
        db.sql(schema)
    pooler = make_pooler(default_pool_size=2)
    author, bystander = wire(pooler), wire(pooler)
    assert not send(author, statement).errors
    for _ in range(2):
        assert bystander.value(TENANT) is None
        assert author.value(TENANT) == "a"
        pooler.console("RECONNECT")


@pytest.mark.parametrize("body", ["create temp table scratch ()", "listen news", "perform pg_advisory_lock_shared(7)",
                                  "execute 'create te' || 'mp table scratch ()'", "set work_mem = '7MB'"])
@pytest.mark.parametrize("moment", ["before", "around", "through", "in a transaction"])
def test_a_function_is_followed_from_its_first_call(db, make_pair, body, moment):
    create = f"create or replace function f() returns void language plpgsql as $$ begin {body}; end $$"
    if moment == "before":
        db.sql(create)
    pair = make_pair()
    untouched = pair.compare()
    if moment == "through":
        pair.bystander("create or replace function f() returns void language sql as ''", "select f()", create)
    elif moment != "before":
        db.sql(create)
    pair.author(*([HOLD, "select f()", "commit"] if moment == "in a transaction" else ["select f()"]))
    assert pair.compare() != untouched


def test_a_change_around_the_pooler_is_found_and_the_servers_are_cleaned(db, make_pooler, wire):
    db.sql("create function f() returns text language sql as $$ select '' $$")
    pooler = make_pooler(default_pool_size=1)
    author, bystander = wire(pooler), wire(pooler)
    author.run("select f()")
    db.sql("create or replace function f() returns text language sql "
           "as $$ select set_config('app.tenant','a',false) $$")
    author.run("select f()")
    wait_until(lambda: bystander.value(TENANT) is None, "the server is cleaned")
    author.run("select f()")
    assert (bystander.value(TENANT), author.value(TENANT)) == (None, "a")


def test_dynamic_sql_keeps_a_role(db, make_pooler, wire):
    pooler = make_pooler(default_pool_size=1)
    author, bystander = wire(pooler, user="postgres"), wire(pooler, user="postgres")
    author.run("DO $$DECLARE q text := 'set role app'; BEGIN EXECUTE q; END$$")
    assert (bystander.value("select current_user"), author.value("select current_user")) == ("postgres", "app")


def test_a_run_of_dynamic_statements_on_servers_that_need_a_restore(make_pooler, wire):
    """Each arrives while the server is still being asked about the one before."""
    pooler = make_pooler(default_pool_size=2, server_round_robin=1)
    client, other = wire(pooler), wire(pooler)
    other.run(HOLD)
    client.run("set enable_seqscan = off")
    other.run("commit")
    for _ in range(12):
        assert "off" in client.value(
            "select query_to_xml($$select current_setting('enable_seqscan')$$, true, true, '')")


def test_a_function_call_message_is_followed(make_pair):
    pair = make_pair()
    arguments = b"".join(struct.pack("!I", len(value)) + value for value in (b"app.tenant", b"a", b"f"))
    call = m.message("F", struct.pack("!IHH", 2078, 0, 3) + arguments + b"\0\0")
    assert not pair.author.direct.exchange(call).errors + pair.author.pooled.exchange(call).errors
    assert pair.compare()[0] == "a"


@pytest.mark.parametrize("mode", ["pin", "replay", "reject"])
@pytest.mark.parametrize("statement", ["select f()", "create temp table scratch (); select pg_advisory_lock(1)"])
def test_held_state_reaches_no_other_client_in_any_mode(db, make_pooler, wire, mode, statement):
    db.sql("create function f() returns void language sql "
           "as 'create temp table scratch (); select pg_advisory_lock(1)'")
    pooler = make_pooler(default_pool_size=2, session_state=mode)
    assert wire(pooler).query(statement).sqlstates == (["0A000"] if mode == "reject" else [])
    assert wire(pooler).query(STATE).rows == wire(db).query(STATE).rows


@pytest.mark.parametrize("statement, reason", [
    ("create collation pg_temp.c from \"C\"", "temp objects"), ("create table {db}.pg_temp.x ()", "temp objects"),
    ("select (42::bigint).pg_advisory_lock", "advisory lock"), ("select setseed(0.5)", "seed"),
    ("select seeded()", "seed"), ("select public.opaque()", "unknown state"),
    ("select set_config(('app.t'),('7'),('TRUE'))", None),
    ("do $$ declare reset bool; begin reset := true; end $$", None), ("insert into routed values ('load')", None)])
def test_what_pins(db, make_pooler, wire, statement, reason):
    db.sql("""create function opaque() returns int language sql as 'select 1'; create table routed (word text);
        create function route() returns trigger language plpgsql
        as $$ begin execute 'select ' || length(new.word); return new; end $$;
        create trigger g before insert on routed for each row execute function route()""")
    # Later versions refuse a seed in a function's SET clause.
    db.sql("create function seeded() returns int language sql " +
           ("set seed = 0.5 as 'select 1'" if db.version < 16 else "as 'set seed = 0.5; select 1'"))
    pooler = make_pooler(session_functions="Opaque")
    wire(pooler).run(statement.format(db=db.dbname), "select 1")
    wait_until(lambda: [row["pinned"] for row in pooler.console("SHOW ACTIVITY") if row["pinned"]] ==
               ([reason] if reason else []) and pooler.pool()["sv_active"] == bool(reason), "the pin shows")


@pytest.mark.parametrize("settings", [{}, {"session_state": "replay"}, {"pool_mode": "session"}], ids=str)
def test_a_seed_steers_only_its_own_client(db, make_pooler, wire, settings):
    direct, pooler = wire(db), make_pooler(default_pool_size=1, **settings)
    direct.run("set seed = 0.5")
    first, second = direct.value("select random()"), direct.value("select random()")
    with pooler.wire() as author:
        author.run("set seed = 0.5")
        assert settings.get("session_state") or author.value("select random()") == first
    assert wire(pooler).value("select random()") not in (first, second)


def test_many_pins_are_reported(make_pooler, wire):
    pooler = make_pooler(default_pool_size=2, query_wait_timeout=0.3)
    for client in wire(pooler), wire(pooler):
        client.run("listen news")
    waiter = wire(pooler)
    waiter.send(m.query("select 1"))
    assert "2 of the pool's 2 servers are pinned" in waiter.read_to_close().errors[0]["D"]
    assert "2 of the pool's 2 servers are pinned, this client's for: LISTEN" in pooler.log()


def test_a_catalog_that_cannot_be_read_leaks_nothing(db, make_pooler, wire):
    db.sql(SETTER)
    db.sql("revoke select on pg_trigger from public", user="postgres")
    pooler = make_pooler(default_pool_size=1)
    wire(pooler).run("select set_tenant('a')")
    assert wire(pooler).value(TENANT) is None
    assert "could not read the catalog" in pooler.log()


def test_ordinary_statements_ask_the_server_nothing(db, make_pooler, wire):
    db.sql(SETTER + "create table t (id serial, n int); "
           "create function twice(int) returns int language sql as 'select $1*2'")
    pooler = make_pooler(default_pool_size=1)
    wire(pooler).run("insert into t (n) values (twice(1))", "with c as (table t) select extract(day from now()) from c")
    assert pooler.console("SHOW SESSION_TOTALS")[0]["probes"] == 0


CHANGES = ["set app.tenant = '{n}'", 'SET SESSION "app".TENANT TO {n}', "set work_mem = '{n}MB'", "listen c{n}",
           "select pg_catalog.set_config('app.' || 'tenant', '{n}', false)",
           "select \"set_config\"('app.tenant', '{n}', 'f')",
           "select set_config(cast('work_mem' as text), '{n}MB', not true)", "select pg_advisory_lock_shared({n})",
           "select ({n}::int8).pg_try_advisory_lock_shared", "create local temp table if not exists scratch ()",
           "create table if not exists pg_temp.scratch ()", "select set_config('app.tenant', '{n}', true)"]


def nest(sql, kind, name):
    """Returns DDL, and a statement that runs `sql` through it."""
    def quoted(text):
        return "'" + text.replace("'", "''") + "'"

    step = "perform" + sql[6:] if sql.startswith("select") else sql
    cut = len(sql) // 2
    routine = f"create function {name}() returns %s language plpgsql as %s;"
    return [
        ("", f"do {quoted(f'begin {step}; end')}"),
        ("", f"do ${name}$ begin execute {quoted(sql[:cut])} || {quoted(sql[cut:])}; end ${name}$"),
        ("", f"do ${name}$ declare q text := {quoted(sql)}; begin execute q; end ${name}$"),
        (f"create procedure {name}() language plpgsql as {quoted(f'begin {step}; end')}", f"call {name}()"),
        (routine % ("int", quoted(f"begin execute format('%s', {quoted(sql)}); return 1; end")), f"select {name}()"),
        (routine % ("int", quoted(f"begin if true then {step}; end if; return 1; end")) +
         f"create view {name} as select {name}()", f"select * from {name}"),
        (routine % ("trigger", quoted(f"begin {step}; return null; end")) + f"create table {name} (n int);"
         f"create trigger g before insert on {name} for each row execute function {name}()",
         f"insert into {name} values (1)"),
    ][kind]


@pytest.mark.parametrize("seed", range(4))
def test_random_spellings_and_nestings(db, make_pooler, wire, seed):
    chance = random.Random(seed)
    pooler = make_pooler(default_pool_size=2)
    for case in range(40):
        sql = chance.choice(CHANGES).format(n=chance.randrange(5, 99))
        for depth in range(chance.randrange(4)):
            ddl, sql = nest(sql, chance.randrange(7), f"o{case}_{depth}")
            if ddl:
                db.sql(ddl)
        pair = Pair(db, pooler, wire)
        pair.author(*chance.choice([[sql], [m.extended(sql)], ["begin", sql, "commit"], [HOLD, sql, "rollback"]]))
        pair.compare()
        pair.compare()
        for client in pair.author, pair.bystander:
            client.direct.close()
            client.pooled.close()
