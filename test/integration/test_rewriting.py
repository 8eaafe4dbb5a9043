"""Rewritten queries against the same queries sent directly. Unless a test says otherwise, rewriting is forced from the
first sight of a shape, and each query is repeated until the server has turned to a generic plan."""
import pytest

from support import messages as m
from support.client import HOLD
from support.rewriting import Pair, prepared_texts

SCHEMA = """
create type mood as enum ('sad', 'fine');
create domain positive as int check (value > 0);
create table t (id int primary key, a int, s text, v varchar(5), small smallint, n numeric(4, 2), ts timestamp,
                years interval year, feel mood, p positive, j jsonb, bits bit(3));
insert into t (id, a, s) select i, 10 - i % 4, 'row ' || i from generate_series(1, 9) i;
create table child (id int, parent int references t deferrable initially deferred);
create table log (n serial, what text);
create function kind(int) returns text language sql as $$select 'int4'$$;
create function kind(int8) returns text language sql as $$select 'int8'$$;
create function kind(numeric) returns text language sql as $$select 'numeric'$$;
create function kind(text) returns text language sql as $$select 'text'$$;
create function noisy(n int) returns int language plpgsql as $$begin raise notice 'at %', n; return 10 / n; end$$;
create procedure record(what text, inout n int) language plpgsql as
    $$begin insert into log (what) values (what); n := 100 / n; end$$;
"""
REPEATS = 7


@pytest.fixture
def make_pair(db, make_pooler, cleanup):
    def make(schema=SCHEMA, given=None, **settings):
        pooler = make_pooler(**{"auto_prepare": "always", "auto_prepare_threshold": 0, "default_pool_size": 1,
                                **settings})
        pair = Pair(db, pooler, schema, **(given or {}))
        cleanup.callback(pair.close)
        return pair
    return make


@pytest.fixture
def pair(make_pair):
    return make_pair()


def all_rewritten(pair, *queries):
    for query in queries:
        replies = pair.same(*[query] * REPEATS, rewritten=REPEATS)
    return replies


def none_rewritten(pair, *queries):
    for query in queries:
        pair.same(query, query, rewritten=0)


def statements(pair):
    return prepared_texts(pair.sides[1].client)


def test_every_kind_of_statement_is_rewritten(pair, db):
    all_rewritten(
        pair, "select * from t where id = 3", "select count(*) from t", "table log", "values (1, 'a'), (2, 'b')",
        "select t.id, u.s from t join t u on u.id = t.id + 1 where t.id in (1, 2, 3) order by t.id limit 2 offset 1",
        "with c as (select id from t where a = 9) select * from c where id > (select min(id) + 0 from t) order by 1",
        "select id from t where s like 'row%' and id between 2 and 4 and id = any('{2,3}') order by id for update",
        "select id from t where a = 8 union select 77 order by 1",
        "select '5'::int, cast('x' as text), date '2024-02-29', array[1, 2], case when id = 1 then 'a' end from t",
        "insert into log (what) values ('one'), ('two') returning n, what",
        "insert into t (id, s) values (1, 'new') on conflict (id) do update set a = t.a + 1",
        "update t set s = 'changed', feel = 'fine', j = '{\"a\": 1}' where id = 2 returning s",
        "with gone as (delete from log where n = 1 returning what) select * from gone",
        "delete from log where what = 'two'", "call record('called', 5)")
    if db.version >= 15:
        all_rewritten(pair, "merge into t using (select 4 as k) x on id = k when matched then update set a = a + 2")
    pair.same_tables()
    assert "select * from t where id = $1" in statements(pair)


def test_every_spelling_of_a_literal(pair, db):
    spellings = ["'it''s'", "''", r"E'a\tb\\c\x41\101\u00e9'", r"E'it\'s'", "$$a'b$$", "$q$a$$b$q$", r"U&'d\0061t'",
                 "'one'\n'two'", "N'abc'", r"'back\slash'", "'žluťoučký 🐘'", "B'101'", "X'1f'", "007", "1.", ".5",
                 "1e3", "1.50E-2", "- 5", "-0", "-0.0", "+4", "-(3)", "- - 3", "true", "null",
                 "99999999999999999999999"]
    if db.version >= 16:
        spellings += ["0x1F", "-0x80000000", "0o17", "0b11", "1_000", "1_0.5", "0xFFFFFFFFFFFFFFFFFF"]
    else:
        all_rewritten(pair, "select 1.5 as x")
        none_rewritten(pair, "select 0x1F as x", "select 1_000 as x")
    all_rewritten(pair, *(f"select {literal} as x" for literal in spellings))
    for literal in (r"U&'d!0061t' uescape '!'", r"E'\xc3\xa9'", r"E'\xff'", r"E'\v'", r"U&'\00'"):
        pair.same(*[f"select {literal} as x"] * 2)


def test_literals_keep_their_types(pair):
    for literal in ("1", "2147483647", "2147483648", "-2147483648", "-2147483649", "9223372036854775807",
                    "9223372036854775808", "-9223372036854775808", "1.0", "'a'", "null"):
        all_rewritten(pair, f"select {literal}, kind({literal})")
    assert all_rewritten(pair, "select id from t where a = 1.5 or id = 2.0").rows == [("2",)]
    all_rewritten(pair, "select -2 ^ 2, -1::int8, 3 -1, 2*-1")


def test_what_cannot_be_a_parameter_stays(pair):
    assert all_rewritten(pair, "select a, id from t where id < 5 order by 1, 2").rows[0] == ("7", "3")
    all_rewritten(pair, "select a + 1, count(*) from t where id > 0 group by a + 1 order by 1",
                  "select distinct on (a % 2) a % 2, id from t order by a % 2, id",
                  "select json_build_object('k', a), 'a' is null, concat('x', 1) from t where id = 1",
                  "select interval '1 day', interval '3' month, 'abcdef'::varchar(3), numeric(3, 1) '1.25'",
                  "select to_json('a'::text), pg_typeof('a'), extract(year from date '2020-01-01')",
                  "select sum(a) over (order by id rows 1 preceding) from t order by id fetch first 2 rows only")
    none_rewritten(pair, "set work_mem = '5MB'", "create table if not exists u (n int default 1)", "show work_mem",
                   "explain (costs off) select 1", "select $1", "")


def test_a_failed_proof_leaves_the_transaction_alone(pair):
    query = "select array_to_string(array[1], ','), quote_literal('a'), ('x', 1) is null, 'b' collate \"C\""
    for _ in range(3):
        assert pair.same("begin", query, query).status == "T"
        pair.same("commit")
    pair.same(query)
    assert pair.same("begin", query, rewritten=1).status == "T"


def test_a_literal_sees_its_column(pair):
    all_rewritten(pair, "update t set years = '1' where id = 1", "update t set bits = '101', n = 1.005 where id = 1",
                  "update t set p = '-1' where id = 0", "update t set v = 'abc      ' where id = 2")
    assert pair.same("select years from t where id = 1").rows == [("1 year",)]
    pair.same_tables()


def test_what_the_planner_refuses_is_refused_even_if_no_row_needs_it(pair):
    for template, good, bad in (("update t set v = '{}' where id = 0", "žžžžž", "abcdef"),
                                ("update t set small = {} where id = 0", "32767", "32768"),
                                ("update t set n = {} where id = 0", "99.99", "99.999"),
                                ("update t set n = '{}' where id = 0", "1.2345", "100"),
                                ("insert into log (what) values ({}::smallint)", "10000", "40000"),
                                ("select id from t where id = 0 and a = '{}'::numeric(2, 0)", "10", "100")):
        all_rewritten(pair, template.format(good))
        assert pair.same(template.format(bad), template.format(bad), rewritten=0).kinds == "EZ"
    for template, good, bad in (("select sqrt({}) from t where id = 0", "4", "4 - 5"), ("select chr({})", "65", "0"),
                                ("select 1 / {} from t where id = 0", "1", "0")):
        all_rewritten(pair, template.format(good))
        assert pair.same(template.format(bad)).kinds == "EZ"
    store = "update t set v = $1 where id = 0"
    all_rewritten(pair, unnamed(store, ["abc"]))
    assert pair.same(unnamed(store, ["abcdef"])).sqlstates == ["22001"]
    assert pair.same("select last_value from log_n_seq").rows == [(str(REPEATS),)]


def test_arguments_are_lifted_where_the_planner_leaves_the_call_alone(pair):
    all_rewritten(pair, "select noisy(5)", "select abs(5)", "select generate_series(1, 2)")
    assert {"select noisy($1)", "select abs(5)", "select generate_series($1, $2)"} <= set(statements(pair))


def test_the_clock_is_read_each_time(pair):
    client = pair.sides[1].client
    for now, rewritten in (("timestamptz 'now'", REPEATS), ("'now'::timestamptz", REPEATS),
                           ("timestamptz(6) 'now'", 0)):
        query = f"select {now} = coalesce(ts, now()) from t where id = 1"
        assert pair.same(*[query] * REPEATS, rewritten=rewritten).rows == [("t",)]
    for _ in range(3):
        assert client.synced(m.extended("select timestamptz 'now' = now()")).rows == [("t",)]


def test_a_query_that_sees_its_own_text_is_left_alone(pair):
    none_rewritten(pair, "select current_query(), 1",
                   "select query, 1 from pg_stat_activity where pid = pg_backend_pid()")


def test_a_notice_from_the_parser_is_not_lost(pair):
    """The comment makes it another shape, with the same statement."""
    sql = f"select $1::int as {'x' * 70} "
    for text in (sql, sql + "/* traced */"):
        assert pair.same(unnamed(text, [1]), unnamed(text, [1])).kinds == "N12TDCZ"
    sql = f"select $1::int as {'y' * 70}"
    pair.same(m.parse(sql) + m.describe_statement() + m.sync(), m.run_prepared("", [1]) + m.sync())
    assert pair.same("begin", unnamed(f"select $1::int, {'z' * 70}", [1])).kinds == "NEZ"


def test_trace_comments_share_a_statement(pair):
    pair.same(*(f"select s from t where id = {n} /*traceparent='{n}'*/" for n in range(5)), rewritten=5)
    pair.same(*(m.extended(f"select a from t where id = $1 /*trace {n}*/", [n]) + m.sync() for n in range(5)),
              rewritten=5)
    assert sorted(statements(pair)) == ["select a from t where id = $1 ", "select s from t where id = $1 "]


BAD_VALUES = [("select id from t where id = '{}'", "1", "abc"),
              ("select 'žž', -1, date '{}' /* é */", "2020-01-01", "2020-13-01"),
              ("update t set s = 'x', j = '{}' where id = 1", "[]", "[1,"),
              ("update t set feel = '{}' where id = 1", "sad", "odd")]


def test_errors_keep_their_position(pair):
    for template, good, bad in BAD_VALUES:
        all_rewritten(pair, template.format(good))
        assert "P" in pair.same(template.format(bad), rewritten=0).errors[0]
    none_rewritten(pair, "select nothing from t where id = 1", "select 1 +")


def test_errors_keep_their_position_in_a_transaction(pair, db):
    if db.version < 14:
        pytest.skip("the server does not say which parameter is bad")
    for template, good, bad in BAD_VALUES:
        all_rewritten(pair, template.format(good))
        assert "P" in pair.same(HOLD, template.format(bad), rewritten=1).errors[0]
        assert pair.same(template.format(good), rewritten=0).sqlstates == ["25P02"]
        pair.same("rollback")


def test_replies_come_in_the_order_of_a_simple_query(pair):
    for query, kinds in (("select noisy(3 - id) from t", "TNDNDNEZ"),
                         ("update t set a = noisy(id) where id < 3 returning a", "NNTDDCZ"),
                         ("update t set a = noisy(id - 2) where id < 3 returning a", "NNEZ"),
                         ("update t set a = 1 where id = 0 returning a", "TCZ"),
                         ("with w as (insert into t (id) values (1) returning id) select * from w", "EZ"),
                         ("call record('x', 0)", "EZ"),
                         ("insert into child values (1, 99)", "EZ"),
                         ("insert into child values (1, 99) returning id", "TDEZ")):
        assert all_rewritten(pair, query).kinds == kinds
    assert pair.same("select last_value from log_n_seq").rows == [(str(REPEATS),)], "nothing ran twice"
    pair.same_tables()


def test_several_statements_stay_atomic(pair):
    none_rewritten(pair, "insert into child values (1, 1); select 1 / (id - 1) from t")
    assert pair.same("select count(*) from child", rewritten=1).rows == [("0",)]


def test_rows_that_a_rule_adds_are_not_lost(pair):
    write = "update t set a = 1 where id = 1"
    pair.same("create rule quiet as on update to t do also insert into log (what) select s from t where id = 1")
    all_rewritten(pair, write)
    pair.same("create rule loud as on update to t do also (delete from log; select old.id)")
    assert pair.same(write, write, rewritten=0).rows == [("1",)]
    all_rewritten(pair, "select a from t where id = 1")
    none_rewritten(pair, "update pg_settings set setting = '5MB' where name = 'work_mem'")


def test_a_notification_follows_command_complete(make_pair):
    pair = make_pair(pool_mode="session")
    client = pair.sides[1].client
    client.query("listen news")
    before = pair.rewritten()
    assert client.query("select pg_notify('news', 'x')").kinds == "TDCAZ"
    assert pair.rewritten() == before + 1


def test_large_rows_and_values(pair):
    all_rewritten(pair, "select repeat(s, 60000) from t where id < 3 order by id",
                  "update t set a = 1 where id = 1 returning repeat(s, 60000)", f"select '{'x' * 30000}'")
    none_rewritten(pair, f"select '{'x' * 40000}'", f"select 1 in ({', '.join(['1'] * 1100)})")


def test_a_table_changes_through_the_pooler(pair):
    star, store = "select * from t where id = 1", "update t set ts = '2024-01-01 00:00+05' where id = 1"
    all_rewritten(pair, star, store)
    pair.same("alter table t add extra int", "alter table t alter ts type timestamptz")
    all_rewritten(pair, store, star)
    pair.same("begin", star, "alter table t drop extra", star, "alter table t alter ts type timestamp", store, star,
              "rollback", "begin", star, store, "commit")
    all_rewritten(pair, star)
    pair.same_tables()


def test_a_table_changes_around_the_pooler(pair):
    star = "select * from t where id = 1"
    all_rewritten(pair, star)
    pair.around("alter table t add extra int")
    pair.same(star)
    all_rewritten(pair, star)
    pair.around("alter table t add more int")
    assert pair.same(HOLD, star, rewritten=1).status == "T"
    pair.same("commit")
    pair.around("drop table t cascade")
    assert pair.same(star, star, rewritten=0).sqlstates == ["42P01"]


@pytest.mark.parametrize("pool_mode", ["session", "transaction"])
def test_search_path_and_discard(make_pair, pool_mode):
    pair = make_pair("""create table t (x timestamp); create schema other; create table other.t (x timestamptz);
                        create schema third; create table third.t (x interval year)""", pool_mode=pool_mode)
    store = "insert into t values ('2024-01-01 00:00+05')"
    all_rewritten(pair, store)
    for change in ("set search_path = other", "discard all", "select set_config('search_path', 'other', false)",
                   "set timezone = 'Asia/Tokyo'", "deallocate all", "reset all"):
        for side in pair.sides:  # PostgreSQL 13 also reports settings that did not change; the pooler does not
            assert not side.client.query(change).errors
        all_rewritten(pair, store)
    pair.same("begin", "set local search_path = other", store, "commit", store, "set search_path = third")
    all_rewritten(pair, "insert into t values ('1')")
    pair.same("reset search_path", "create temp table t (x timestamptz)")
    all_rewritten(pair, store)
    pair.same("table t")
    pair.same_tables()


def test_roles_keep_their_own_rows(make_pair):
    pair = make_pair("""create table t (owner text); insert into t values ('md5_user'), ('trust_user');
                        alter table t enable row level security, force row level security;
                        create policy own on t using (owner = current_user)""", given={"user": "postgres"})
    for role in ("md5_user", "trust_user"):
        pair.same(f"set role {role}")
        assert pair.same(*["select owner from t where owner <> 'x'"] * REPEATS).rows == [(role,)]


def test_a_role_brings_its_own_schema(make_pair):
    pair = make_pair("""create table t (x timestamp); create schema md5_user;
                        create table md5_user.t (x timestamptz)""", given={"user": "postgres"})
    store = "insert into t values ('2024-01-01 00:00+05')"
    all_rewritten(pair, store)
    pair.same("begin", "set local role md5_user", store, "commit", "set role md5_user")
    all_rewritten(pair, store)
    pair.same_tables()


def test_settings_that_change_how_text_is_read(pair):
    for setting in ("datestyle = 'ISO, MDY'", "datestyle = 'SQL, DMY'"):
        pair.same(f"set {setting}")
        all_rewritten(pair, "select date '01/02/2024', timestamp(0) '01/02/2024'")
    pair.same("set standard_conforming_strings = off")
    all_rewritten(pair, "select 'plain'")
    none_rewritten(pair, r"select 'a\tb'")
    pair.same("reset all", "set client_encoding = SJIS")
    all_rewritten(pair, m.query("select '表', E'表n', 1".encode("sjis")))
    pair.same("set client_encoding = UTF8")
    all_rewritten(pair, "select 'a'")
    pair.same(m.query(b"select '\xff'"), "begin", m.query(b"select '\xff'"), "rollback")


def unnamed(sql, values=(), types=(), **options):
    return m.parse(sql, types=types) + m.bind("", values, **options) + m.describe_portal() + m.execute() + m.sync()


def test_unnamed_statements(pair):
    sql = "select s from t where id = $1"
    all_rewritten(pair, unnamed(sql, [1]), unnamed(sql, [m.int32(2)], [23], formats=[1], result_formats=[1]),
                  m.extended("insert into log (what) values ($1) returning n", ["x"]) + m.sync(),
                  unnamed("insert into child values ($1, $2)", [1, 99]), unnamed("select noisy($1)", [0]),
                  m.extended(sql, [4]) + m.flush() + m.sync())
    for _ in range(3):
        pair.same(m.parse(sql) + m.describe_statement() + m.sync(), m.run_prepared("", [3]) + m.sync(), rewritten=1)
    pair.same(m.describe_statement() + m.sync(), "select 1", m.run_prepared("", [3]) + m.sync())
    for bad in (unnamed(sql, ["x"]), unnamed(sql, [1, 2]), unnamed("select nothing, $1", [1])):
        assert pair.same(bad).errors and pair.same("begin", bad).errors
        pair.same("rollback", unnamed(sql, [1]))
    pair.around("alter table t alter s type varchar")
    pair.same(unnamed(sql, [1]))
    all_rewritten(pair, unnamed(sql, [1]))
    pair.same_tables()


def test_unnamed_statements_with_literals(pair, db):
    pair.same(*(unnamed(f"select s, a from t where id = {n}", result_formats=[0, 1]) for n in range(5)), rewritten=5)
    assert statements(pair) == ["select s, a from t where id = $1"]
    pair.same(unnamed("select s from t where id = 2"), m.run_prepared() + m.sync(), m.describe_statement() + m.sync())
    for template, good, bad in BAD_VALUES:
        all_rewritten(pair, unnamed(template.format(good)))
        assert pair.same(unnamed(template.format(bad))).kinds == "EZ"
        if db.version >= 14:
            pair.same(HOLD, unnamed(template.format(bad)), "rollback", rewritten=1)
    all_rewritten(pair, unnamed("insert into child values (1, 99) returning id"))


def test_a_query_leaves_no_portal(pair):
    all_rewritten(pair, "select id from t where id = 1")
    pair.same("begin", "select id from t where id = 1", rewritten=1)
    assert pair.same(m.execute() + m.sync()).sqlstates == ["34000"]
