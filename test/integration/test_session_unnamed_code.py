"""Code that runs although no statement and no stored expression names it is followed like any other."""
import pytest

from support.system import wait_until

STATE = """select nullif(current_setting('app.tenant', true), ''), current_setting('work_mem'),
    to_regclass('pg_temp.scratch') is not null,
    array(select objid from pg_locks where locktype = 'advisory' and pid = pg_backend_pid())"""
SCHEMA = """create function touch(n int) returns int immutable language plpgsql
        as $$ begin perform set_config('app.tenant', 'a', false); return n; end $$;
    create domain checked as int check (touch(value) = value);
    create table model (n int, m int default touch(1));"""
PARTITIONS = """create table whole (n int) partition by list (touch(n));
    create table first partition of whole for values in (9);
    create table rest partition of whole default partition by list (n);
    create table leaf partition of rest default"""
COPY_OF_MODEL = "create temp table t (like model including defaults) on commit drop; insert into t values (1)"
CASES = {
    "a partition key": (PARTITIONS, "insert into whole values (1)"),
    "the key of a partition's grandparent": (PARTITIONS, "insert into leaf values (1)"),
    "an index": ("create table t (n int); create index on t (touch(n))", "insert into t values (1)"),
    "a range of a domain": ("create type span as range (subtype = checked)", "select '[1,2]'::span"),
    "an array of rows with a domain": ("create type pair as (n checked); create table t (p pair[])",
                                       "insert into t values ('{(1)}')"),
    "an aggregate": ("create aggregate total(int) (sfunc = int4pl, stype = int, finalfunc = touch)", "select total(1)"),
    "an aggregate of a built-in function": (
        "create aggregate put(text, bool) (sfunc = set_config, stype = text, initcond = 'work_mem')",
        "select put('7MB', false)"),
    "an operator class": ("""create type box1 as (n int);
        create function compare(box1, box1) returns int language sql as 'select touch(1)';
        create function same(box1, box1) returns bool language sql as 'select true';
        create operator < (leftarg = box1, rightarg = box1, function = same);
        create operator = (leftarg = box1, rightarg = box1, function = same);
        create operator class c default for type box1 using btree
            as operator 1 <, operator 3 =, function 1 compare(box1, box1);
        create table t (b box1); insert into t values ('(1)'), ('(2)')""", "select from t order by b"),
    "a second name for set_config": (
        "create function put(text, text, bool) returns text language internal as 'set_config_by_name'",
        "select put('app.tenant', 'a', false)"),
    "a second name for a lock": (
        "create function grab(int8) returns void language internal as 'pg_advisory_lock_shared_int8'",
        "select grab(4)"),
    "a query in a string": ("", "select ts_rewrite('a'::tsquery, 'select touch(1)::text::tsquery, ''b''::tsquery')"),
    "a view of pg_settings": ("create view s as table pg_settings",
                              "update s set setting = '7MB' where name = 'work_mem'"),
    "an event trigger": ("""create function on_ddl() returns event_trigger language plpgsql
        as $$ begin perform touch(1); end $$; create event trigger e on ddl_command_end execute function on_ddl()""",
                         "comment on table model is 'x'"),
    "the copied default of a temporary table": ("", COPY_OF_MODEL),
    "the same in a function": (
        f"create function f() returns void language plpgsql as $$ begin {COPY_OF_MODEL}; end $$", "select f()"),
    "the inherited default of a table that is dropped again": (
        "", "create table t () inherits (model); insert into t values (1); drop table t"),
    "an operator that is dropped again": ("", """create operator @@@ (rightarg = int8,
        function = pg_try_advisory_lock_shared); select @@@ 5::int8; drop operator @@@ (none, int8)"""),
    "a body that is rolled back": ("create function f() returns void language sql as ''", """begin; create or replace
        function f() returns void language sql as 'select pg_advisory_lock_shared(3)'; select f(); rollback"""),
    "a trigger that is dropped again": ("""create function on_write() returns trigger language plpgsql
        as $$ begin perform touch(1); return new; end $$; create table t (n int)""", """create trigger g
        before insert on t for each row execute function on_write(); insert into t values (1); drop trigger g on t"""),
    "a function's own search_path": ("""create function f() returns void language plpgsql set search_path = pg_temp
        as $$ begin create table scratch (); end $$""", "select f()"),
}


@pytest.mark.parametrize("case", CASES)
def test_its_state_follows_the_author_and_reaches_nobody_else(db, make_pooler, wire, case):
    schema, statement = CASES[case]
    db.sql(SCHEMA + schema, user="postgres")
    pooler = make_pooler(default_pool_size=2)
    direct, author, bystander = (wire(route, user="postgres") for route in (db, pooler, pooler))
    before = direct.query(STATE).rows
    author.run(statement)
    direct.run(statement)
    after = direct.query(STATE).rows
    assert after != before
    for _ in range(2):
        assert (bystander.query(STATE).rows, author.query(STATE).rows) == (before, after)


def test_a_table_is_temporary_by_the_search_path_of_a_database(db, make_pooler, wire):
    db.sql(f"alter database {db.dbname} set search_path = pg_temp, public", user="postgres")
    pooler = make_pooler(default_pool_size=2)
    author, bystander = wire(pooler), wire(pooler)
    author.run("select 1 as n into scratch")
    assert (bystander.query("table scratch").sqlstates, author.value("table scratch")) == (["42P01"], "1")


@pytest.mark.parametrize("more, temporary", [
    ("", False), (", false, false", False), (", false, true", True), (", temporary => true", True)])
def test_a_temporary_replication_slot_ends_with_its_client(db, make_pooler, more, temporary):
    pooler = make_pooler()
    slots = f"select from pg_replication_slots where slot_name = '{db.dbname}'"
    with pooler.wire(user="postgres") as client:
        client.run(f"select pg_create_physical_replication_slot('{db.dbname}'{more})", "select 1")
        wait_until(lambda: pooler.pool(user="postgres")["sv_active"] == temporary, "only that slot pins")
    if not temporary:
        db.sql(f"select pg_drop_replication_slot('{db.dbname}')", user="postgres")
    wait_until(lambda: not db.sql(slots), "the slot is gone")
