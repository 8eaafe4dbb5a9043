"""No change of schema, grants or settings gives a rewritten statement a wrong value or row, wherever it was made."""
import os
import random

import pytest

from support import messages as m
from support.client import HOLD
from support.rewriting import Pair, Side, rewrite_row, warm
from support.system import wait_until

STAMP = "insert into t values ('2026-01-01 12:00:00+05')"


@pytest.fixture
def make_pair(db, make_pooler, cleanup):
    def make(schema, **settings):
        pooler = make_pooler(**{"auto_prepare": "always", "auto_prepare_threshold": 0, "default_pool_size": 1,
                                **settings})
        pair = Pair(db, pooler, schema)
        cleanup.callback(pair.close)
        return pair
    return make


@pytest.mark.parametrize("around", [[], ["begin"]], ids=["alone", "first in a transaction"])
@pytest.mark.parametrize("mode", ["autocommit", "always"])
def test_a_change_of_type_around_the_pooler_goes_unnoticed(make_pair, around, mode):
    pair = make_pair("create table t (at timestamp)", auto_prepare=mode, defer_begin=5)
    script = [*around, STAMP, *["commit"] * len(around)]
    pair.same(*script * 3, rewritten=3)
    pair.around("alter table t alter at type timestamptz")
    pair.same(*script * 3)
    pair.same_tables()


PAIR = "create type pair as (a int, b int);"
SEARCH = "create text search configuration mine (copy = english);"
SIMPLER = "alter text search configuration mine alter mapping for asciiword with simple"
ANSWER = "create function answer() returns int immutable language plpgsql as $$ begin return inner_answer(); end $$;"
INNER = "create or replace function inner_answer() returns int language sql as 'select {}';"


@pytest.mark.parametrize("schema, statement, change, is_rewritten", [
    ("create domain d as int default 3; create table u (id int, v d)", "insert into u (id) values (1) returning v",
     "alter domain d set default 42", True),
    ("create domain d as int; create table u (id int, v d); create view w as table u",
     "insert into w (id) values (1) returning v", "alter domain d set default 42", True),
    (INNER.format(1) + ANSWER + "create domain d as int default answer(); create table u (id int, v d)",
     "insert into u (id) values (1) returning v", INNER.format(2), False),
    ("create function f() returns setof t language plpgsql as $$ begin return query table t; end $$",
     "select * from f() where n = 1", "alter table t add more int default 7", True),
    (PAIR + "create table u as select 1 as id, (1, 2)::pair as p", "select (p).* from u where id = 1",
     "alter type pair add attribute c int", True),
    (PAIR + "create table u as select 1 as id, (1, 2)::pair as p", "select (p).a from u where id = 1",
     "alter type pair rename attribute a to x; alter type pair rename attribute b to a", True),
    (PAIR, """select r.* from t, json_populate_record(null::pair, '{"c": 3}') r where n = 1""",
     "alter type pair add attribute c int", True),
    (SEARCH, "select to_tsvector('mine', 'cats') from t where n = 1", SIMPLER, False),
    (SEARCH + "create view w as select n, to_tsvector('mine', 'cats') from t", "select * from w where n = 1", SIMPLER,
     False),
    (SEARCH + "create table u (id int, v tsvector default to_tsvector('mine', 'cats'))",
     "insert into u values (1) returning v", SIMPLER, False),
    ("create domain a as int; create domain b as text", "select 'a'::regtype::text from t where n = 1 order by 1",
     "alter domain a rename to c; alter domain b rename to a", False),
])
def test_changes_that_postgresql_leaves_out_of_its_plans(make_pair, schema, statement, change, is_rewritten):
    pair = make_pair("create table t as select 1 as n;" + schema, auto_prepare="autocommit")
    pair.same(*[statement] * 8)
    assert bool(pair.rewritten()) == is_rewritten
    pair.around(change)
    assert not pair.same(*[statement] * 3).errors
    pair.same_tables()


def test_later_in_a_transaction_it_fails_once_and_says_to_retry(db, make_pooler, wire):
    db.sql("create table t (at timestamp)")
    pooler = make_pooler(auto_prepare="always", auto_prepare_threshold=0)
    client = wire(pooler)
    client.run(STAMP, HOLD, STAMP, "commit", "truncate t", STAMP, "delete from t")
    db.sql("alter table t alter at type timestamptz")
    client.run(HOLD)
    error, = client.query(STAMP).errors
    assert (error["C"], "retry" in error["M"]) == ("40001", True)
    client.run("rollback", HOLD, STAMP, "commit")
    assert db.sql("select at = '2026-01-01 07:00+00' from t") == [(True,)]
    assert "fail" in rewrite_row(pooler, "insert")["reason"]


def test_a_function_that_sets_search_path_for_the_transaction(make_pair):
    pair = make_pair("""create schema a; create schema b;
        create table a.t (at timestamp); create table b.t (at timestamptz);
        create function enter(text) returns text language sql as $$ select set_config('search_path', $1, true) $$""")
    for schema in "aaaaaaaabab":
        pair.same("begin", f"select public.enter('{schema}')", STAMP, "select at from t where at > '2000-01-01'",
                  "commit")
    pair.same_tables()


def test_tenants_do_not_share_a_plan_that_holds_their_setting(db, make_pooler, wire):
    db.sql("""create function tenant() returns text immutable language plpgsql
                  as $$ begin return current_setting('app.tenant'); end $$;
              create table t as select unnest('{a,b}'::text[]) as who, 1 as n;
              alter table t enable row level security, force row level security;
              create policy own on t using (who = tenant())""")
    pooler = make_pooler(auto_prepare="always", auto_prepare_threshold=0, default_pool_size=1)
    clients = {name: wire(pooler, **{"app.tenant": name}) for name in "ab"}
    for name, client in list(clients.items()) * 12:
        assert client.value("select who from t where n = 1") == name


def test_a_revoked_membership_counts_at_once(db, make_pooler, wire, cleanup):
    role = f"auditors_{db.dbname}"
    db.sql(f"""create role {role}; grant {role} to app; create table t as select 1 as n; grant select on t to app;
               alter table t enable row level security; create policy p on t to {role} using (true)""", user="postgres")
    cleanup.callback(db.sql, f"drop table t; drop role {role}", user="postgres")
    client = wire(make_pooler(auto_prepare="always", auto_prepare_threshold=0))
    assert [client.value("select n from t where n = 1") for _ in range(8)] == ["1"] * 8
    db.sql(f"revoke {role} from app", user="postgres")
    assert client.query("select n from t where n = 1").rows == []


def test_a_partition_that_is_not_read_is_not_locked(db, make_pooler, wire):
    db.sql("""create table t (k int) partition by list (k); create table t1 partition of t for values in (1);
              create table t2 partition of t for values in (2)""")
    pooler = make_pooler(auto_prepare="always", auto_prepare_threshold=0)
    client = wire(pooler)
    client.run(*["select * from t where k = 1"] * 10)
    wire(db).run("begin; lock t2")
    client.run("select * from t where k = 1")
    assert "partitions" in rewrite_row(pooler, "from t")["reason"]


def test_observe_rewrites_nothing_and_says_what_it_would(db, make_pooler, make_relay, wire):
    db.sql("create table t (n int primary key); create table p (k int) partition by list (k)")
    relay = make_relay(db)
    pooler = make_pooler(auto_prepare="observe", databases={"db": relay.entry})
    client, relay.record = wire(pooler), True
    join = "select * from t a join t b using (n) join t c using (n) where n = 1"

    def reported():
        client.run(join, "select * from p where k = 1")
        return rewrite_row(pooler, "join").get("state") == "eligible" and rewrite_row(pooler,
                                                                                      "from p")["state"] == "refused"

    wait_until(reported)
    relay.sent.clear()
    client.run(join)
    assert m.query(join) in relay.sent
    row = rewrite_row(pooler, "join")
    assert row["prepared_calls"] == 0 and row["gain_time"] > 0


def test_a_statement_whose_trigger_changes_the_session_is_followed(db, make_pooler, wire):
    db.sql("""create table t (n int); create function mark() returns trigger language plpgsql
              as $$ begin perform set_config('app.last', new.n::text, false); return new; end $$""")
    pooler = make_pooler(auto_prepare="always", default_pool_size=1)
    client = wire(pooler)
    warm(pooler, client, "insert into t values (1)")
    client.run("create trigger g before insert on t for each row execute function mark()")
    assert not client.synced(m.extended("insert into t values (2)")).errors
    assert wire(pooler).value("select coalesce(current_setting('app.last', true), '')") == ""
    assert client.value("show app.last") == "2"


SCHEMA = """
create schema a; create schema b; create table t (id int, v text, at timestamp);
create table parts (id int, v text) partition by range (id);
create table low partition of parts for values from (minvalue) to (5);
create table high partition of parts for values from (5) to (maxvalue);
create view w as select id, v from t;
create function f(int) returns text language plpgsql as $$ begin return 'one'; end $$;
create function upper_v() returns trigger language plpgsql as $$ begin new.v = upper(new.v::text); return new; end $$;
insert into t select n, n, '2026-01-01' from generate_series(1, 9) n; insert into parts select id, v from t"""
STATEMENTS = [
    "select v, at from t where id = {n} order by 1, 2", "select * from t where v = '{n}' order by 1, 2, 3",
    "insert into t (id, v, at) values ({n}, '0{n}', '2026-01-0{n} 12:00+05') returning v, at",
    "update t set v = '{n}0' where id = {n}", "select count(*) from t where at > '2026-01-0{n} 09:00+05'",
    "select v from parts where id = {n} order by 1", "insert into parts values ({n}, '{n}')",
    "select id, v from w where id = {n} order by 2", "select f({n}), count(*) from t where id < {n}",
    "delete from t where id = {n} and v <> '{n}'"]
CHANGES = [
    "alter table t alter at type timestamptz", "alter table t alter at type timestamp", "alter table t add x{n} int",
    "drop view w; alter table t alter v type int using v::int; create view w as select id, v from t",
    "drop view w; alter table t alter v type text; create view w as select id, v from t",
    "create or replace view w as select id, v from t where id <> {n}",
    "create index on t (id) where v is distinct from '{n}'",
    "create table a.t as table public.t", "drop table a.t cascade",
    "alter table t rename to old{n}; create table t as table old{n}",
    "create or replace function f(int) returns text language plpgsql as $$ begin return '{n}'; end $$",
    "create function a.f(int) returns text language sql as $$ select 'hidden' $$", "drop function a.f",
    "alter table t enable row level security, force row level security; create policy p on t using (id <> {n})",
    "drop policy p on t; alter table t disable row level security", "revoke all on t from app", "grant all on t to app",
    "create trigger g before insert on t for each row execute function upper_v()", "drop trigger g on t",
    "alter table parts detach partition high", "alter table parts attach partition high default"]
SETTINGS = ["set search_path = a, public", "set search_path = b, public", "set timezone = 'Asia/Tokyo'", "reset all"]
SEEDS = range(int(os.environ.get("REWRITING_SEEDS", 2)))


def change_at_random(chance, outsiders):
    change = chance.choice(["", "", "set search_path = a, public;"]) + chance.choice(CHANGES)
    change = change.format(n=chance.randint(1, 9))
    direct, pooled = (outsider.query(change + "; reset all").sqlstates for outsider in outsiders)
    assert direct == pooled


@pytest.mark.parametrize("seed", SEEDS)
def test_random_changes_around_the_pooler(make_pair, wire, seed):
    chance = random.Random(seed)
    pair = make_pair(SCHEMA, auto_prepare="autocommit", defer_begin=5)
    outsiders = [wire(pair.direct), wire(pair.db)]
    for _ in range(600):
        n, roll = chance.randint(1, 9), chance.random()
        if roll < 0.06:
            change_at_random(chance, outsiders)
        elif roll < 0.08:
            pair.same(chance.choice(SETTINGS))
        else:
            first, second = (chance.choice(STATEMENTS).format(n=n) for _ in range(2))
            pair.same(*chance.choice([[first], [first], [m.extended(first) + m.sync()],
                                      ["begin", first, second, "commit"]]))
    assert pair.rewritten() > 50


@pytest.mark.parametrize("seed", SEEDS)
def test_random_changes_while_batches_are_queued(make_pair, wire, cleanup, seed):
    """The change comes at the worst moment: the reads are judged and queued, and their server is not free yet."""
    chance = random.Random(seed)
    pair = make_pair(SCHEMA, auto_prepare="autocommit", pipeline_depth=8)
    outsiders, holder = [wire(pair.direct), wire(pair.db)], wire(pair.pooler)
    twins = [(Side(pair.direct, pair.direct, {}), Side(pair.db, pair.pooler, {})) for _ in range(6)]
    for direct, pooled in twins:
        cleanup.enter_context(direct.client), cleanup.enter_context(pooled.client)
    reads = [statement for statement in STATEMENTS if statement.startswith("select")]

    def show(what, column):
        return sum(row[column] for row in pair.console.execute(f"SHOW {what}"))

    for _ in range(40):
        shapes = chance.sample(reads, 2)
        pair.same(*[shape.format(n=n) for shape in shapes for n in range(1, 10)])
        if chance.random() < 0.3:
            setting = chance.choice(SETTINGS)
            for twin in chance.choice([twins, twins[3:]]):
                for side in twin:
                    side.client.run(setting)
        texts = [chance.choice(shapes).format(n=chance.randint(1, 9)) for _ in twins]
        requests = [chance.choice([m.query(text), m.extended(text) + m.sync()]) for text in texts]
        holder.run(HOLD)
        for (_, pooled), request in zip(twins, requests):
            pooled.client.send(request)
        wait_until(lambda: show("POOLS", "cl_waiting") == len(twins), "the reads are queued")
        if chance.random() < 0.6:
            change_at_random(chance, outsiders)
        holder.run("commit")
        for (direct, pooled), request in zip(twins, requests):
            assert [pooled.comparable(reply) for reply in pooled.client.read_until()] == direct.run(request)[1], request
    assert show("BATCHES", "batched_queries") > 0
