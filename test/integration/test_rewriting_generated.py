"""Seeded random statements over many column types, direct against rewritten. REWRITING_SEEDS sets how many runs."""
import os
import random
import uuid

import pytest

from support.rewriting import Pair


def quoted(*choices):
    return lambda r: "'" + r.choice(choices).replace("'", "''") + "'"


def integer(bits):
    edges = [2 ** (bits - 1) - 1, -2 ** (bits - 1), 2 ** (bits - 1), "'7'", "'x'", 1.5, -2.5]
    return lambda r: str(r.choice(edges) if r.random() < 0.15 else r.randint(-20, 20))


def decimal(r):
    return r.choice([f"{r.uniform(-1100, 1100):.{r.randint(1, 4)}f}", str(r.randint(0, 9)), "1e2", "'NaN'", "'0.10'"])


def text(r):
    value = "".join(r.choices("ab' %_\\é✓", k=r.randint(0, 7)))
    plain = value.replace("'", "''")
    return r.choice([f"'{plain}'", f"$x${value}$x$", "E'" + plain.replace("\\", "\\\\") + "'"])


moment = quoted("2024-02-29", "2024-03-10 02:30:00.678+05", "1999-12-31 23:59:59.999", "infinity", "epoch",
                "2023-02-29")
LITERALS = {
    "smallint": integer(16), "int": integer(32), "bigint": integer(64), "positive": integer(32),
    "numeric": decimal, "numeric(5, 2)": decimal, "real": decimal, "float8": decimal,
    "text": text, "varchar(6)": text, "char(6)": text, "name": text, "short": text,
    "date": moment, "timestamp": moment, "timestamptz": moment, "timestamp(1)": moment,
    "time": quoted("12:00", "23:59:59.5", "allballs", "25:00"), "boolean": quoted("t", "no", "1", "maybe"),
    "interval": quoted("1", "2 days", "1-2"), "interval day": quoted("1", "36 hours"),
    "bytea": quoted("\\x00ff", "abc", "\\001", "\\xz"), "money": quoted("1.50", "$2", "-3"),
    "uuid": lambda r: f"'{uuid.UUID(int=r.getrandbits(3))}'", "inet": quoted("10.0.0.1", "::1/64", "1.2.3"),
    "jsonb": quoted('{"a": 1}', "[1, 2.0]", '"x"', "null", "{"), "mood": quoted("sad", "fine", "odd"),
    "int[]": quoted("{1,2}", "{}", "{NULL}", "{a}"), "text[]": quoted("{a,b}", '{"x y"}'),
    "int4range": quoted("[1,5)", "empty", "(2,3]"), "tsvector": quoted("a b", "c:1"), "pair": quoted("(1,a)", "(,)"),
    "varbit(4)": lambda r: r.choice(["B'1'", "B'0101'", "X'f'", "'11'", "B'11111'"]),
}
TYPES = list(LITERALS)
SCHEMA = f"""
create type mood as enum ('sad', 'fine'); create type pair as (n int, s text);
create domain positive as int check (value > 0); create domain short as varchar(6);
create table t (id serial primary key, {", ".join(f"c{n} {kind}" for n, kind in enumerate(TYPES))});
insert into t select from generate_series(1, 12)"""
# c is a column, T its type, V a literal for it, and K a key.
FORMS = [
    "select id, {c} from t where {c} = {V} order by id", "select id from t where {c} in ({V}, {V}, {V}) order by 1",
    "select count(*) from t where {c} between {V} and {V} or id = {K}", "select {V}::{T}, cast({V} as {T}) as x",
    "select coalesce({c}, {V}) from t where id = {K}", "select nullif({c}, {V}), greatest({c}, {V}) from t order by id",
    "select case when id < {K} then {c} else {V} end from t order by id",
    "select {c} from t where id = {K} union all select {V}",
    "select a.id from t a join t b on a.{c} = b.{c} and b.id = {K} where a.{c} is distinct from {V} order by a.id",
    "with w as (select * from t where {c} <> {V}) select id from w where exists (select from t where id = w.id + {K}) "
    "order by id",
    "insert into t ({c}) values ({V}) returning id, {c}", "insert into t ({c}) values ({V}), ({V})",
    "insert into t (id, {c}) values ({K}, {V}) on conflict (id) do update set {c} = {V} returning {c}",
    "update t set {c} = {V} where id = {K} returning {c}", "update t set {c} = {V} where id = {K} + 6",
    "delete from t where id > 12 and {c} = {V}",
]
SHAPES, RUNS = 2 * len(TYPES), 14


def statements(r):
    for column in [*range(len(TYPES))] * (SHAPES // len(TYPES)):
        form = r.choice(FORMS).replace("{c}", f"c{column}").replace("{T}", TYPES[column])
        for _ in range(RUNS):
            first, *rest = form.split("{V}")
            sql = first + "".join(LITERALS[TYPES[column]](r) + part for part in rest)
            yield sql.replace("{K}", str(r.randint(0, 12)))


@pytest.mark.parametrize("seed", range(int(os.environ.get("REWRITING_SEEDS", 2))))
def test_generated_statements(db, make_pooler, cleanup, seed):
    pooler = make_pooler(auto_prepare="always", auto_prepare_threshold=0, default_pool_size=1)
    pair = Pair(db, pooler, SCHEMA)
    cleanup.callback(pair.close)
    succeeded = sum(not pair.same(sql).errors for sql in statements(random.Random(seed)))
    pair.same_tables()
    print(f"rewritten: {pair.rewritten()} of {SHAPES * RUNS} statements, of which {succeeded} succeeded")
    assert pair.rewritten() >= 0.9 * succeeded > SHAPES * RUNS / 2
