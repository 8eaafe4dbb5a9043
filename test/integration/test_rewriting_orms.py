"""The share of an ORM's statements that is rewritten. Run with -rP to see the figures.

A short run is mostly learning, so it forces rewriting. With ORM_ROUNDS set, the threshold is the default.
"""
import os
import re
import sys
import time
from pathlib import Path

import pytest

from support.rewriting import rewritten
from support.system import run

SCHEMA = """
create table customers (id serial primary key, name varchar(40), email varchar(254) unique, active bool, profile jsonb);
create table orders (id serial primary key, customer_id int references customers, total numeric(8, 2),
                     state varchar(10), placed_at timestamptz);
create index on orders (customer_id)"""
ROUNDS = int(os.environ.get("ORM_ROUNDS", 15))


def libpq_variables(pooler):
    return {"PGDATABASE" if key == "dbname" else "PG" + key.upper(): value for key, value in pooler.params().items()}


@pytest.mark.parametrize("script", ["shop_django.py", "shop_sqlalchemy.py", "shop_active_record.rb"])
def test_most_statements_of_an_orm_are_rewritten(db, make_pooler, script):
    db.sql(SCHEMA)
    pooler = make_pooler(auto_prepare="always", auto_prepare_threshold=None if "ORM_ROUNDS" in os.environ else 0)

    def share(turn):
        """Of all SELECT, INSERT, UPDATE and DELETE statements, the ORM's own at startup included."""
        pooler.console("RESET QUERIES")
        run([sys.executable if script.endswith(".py") else "ruby", Path(__file__).parent / "orms" / script,
             turn * ROUNDS, (turn + 1) * ROUNDS], env=libpq_variables(pooler), unprivileged=False)
        rows = [row for row in pooler.console("SHOW QUERIES")
                if re.match(r"\s*(select|insert|update|delete|with)\b", row["query"], re.IGNORECASE)]
        prepared, calls = (sum(row[column] for row in rows) for column in ("prepared_calls", "calls"))
        print(f"rounds from {turn * ROUNDS}: {prepared} of {calls} rewritten, {prepared / calls:.1%}")
        for row in rows:
            if row["calls"] - row["prepared_calls"] > ROUNDS / 2:
                print(f"  only {row['prepared_calls']} of {row['calls']}: {row['query']}")
        assert calls > 10 * ROUNDS
        return prepared / calls

    share(0)  # in which the shapes are learnt
    assert share(1) >= 0.9


def test_drivers_that_parse_on_every_call(make_pooler):
    pooler = make_pooler(auto_prepare="autocommit", auto_prepare_threshold=0, default_pool_size=1)
    with pooler.connect() as connection:
        assert [connection.execute("select %s::int + 1", [n]).fetchone()[0] for n in range(20)] == [*range(1, 21)]
    assert rewritten(pooler) == 20
    # node-postgres 8.8 writes each message separately. On a busy machine, some come too far apart to be waited for.
    script = """const client = new (require("pg").Client)();
                (async () => {
                    await client.connect();
                    for (let n = 0; n < 200; n++) {
                        const result = client.query("select $1::int * 2 as x", [n]);
                        console.log((await result).rows[0].x);
                    }
                    await client.end();
                })()"""
    env = {**libpq_variables(pooler), "NODE_PATH": "/usr/share/nodejs:/opt/node-pg/usr/share/nodejs"}
    assert run(["node", "-e", script], env=env, unprivileged=False).stdout.split() == [str(2 * n) for n in range(200)]
    print(f"node-postgres: {rewritten(pooler) - 20} of 200 rewritten")
    assert rewritten(pooler) > 20 + 80


def test_lib_pq(db, make_pooler, make_relay, workdir):
    """It asks for a description, and then binds in a second batch. With binary_parameters it sends only one."""
    program, rounds = workdir / "shop", 20
    run(["go", "build", "-o", program, Path(__file__).parent / "drivers/shop.go"], unprivileged=False,
        env={"GOPATH": "/usr/share/gocode", "GO111MODULE": "off", "GOCACHE": workdir / "cache"})

    def output(endpoint, conninfo):
        db.sql("""drop table if exists items;
                  create table items (id int primary key, name text, picture bytea, seen timestamptz, sizes int[])""")
        return run([program, conninfo, rounds], env=libpq_variables(endpoint), unprivileged=False).stdout

    for conninfo in ("binary_parameters=no", "binary_parameters=yes"):
        relay = make_relay(db)
        relay.record = True
        # No proof is sent inside a transaction, so the BEGIN must be held until the UPDATE, however late that comes.
        pooler = make_pooler(databases={"db": relay.entry}, auto_prepare="always", auto_prepare_threshold=0,
                             default_pool_size=1, defer_begin=60)
        expected = output(db, conninfo)
        assert expected.count("23505") == rounds and "22P02" in expected and "42703" in expected
        start = time.monotonic()
        assert output(pooler, conninfo) == expected
        assert rewritten(pooler) == 5 * rounds
        # Once a second, and twice more for the bad value.
        assert 1 <= relay.sent.count(b"where id between") <= time.monotonic() - start + 4
