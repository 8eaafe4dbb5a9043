"""PostgreSQL's own client programs, with SCRAM and TLS on both sides."""
import re

import pytest

BALANCES = """select (select sum(abalance) from pgbench_accounts), (select sum(bbalance) from pgbench_branches),
                     (select sum(delta) from pgbench_history), (select count(*) from pgbench_history)"""


@pytest.fixture
def pooler(make_pooler, workers):
    return make_pooler(workers=workers, tls=True, default_pool_size=3)


def test_pgbench(db, pooler):
    pooler.tool("pgbench", "--initialize")
    assert db.value("select count(*) from pgbench_accounts") == 100_000
    for runs, protocol in enumerate(["simple", "extended", "prepared"], 1):
        report = pooler.tool("pgbench", "--no-vacuum", "--client=8", "--jobs=8", "--transactions=25", "-M", protocol)
        assert "actually processed: 200/200" in report.stdout
        (accounts, branches, history, count), = db.sql(BALANCES)
        assert (accounts, branches, count) == (history, history, 200 * runs)


def test_psql(db, pooler):
    script = "\n".join([
        "begin;", "create table t (n int primary key, note text);", r"\copy t from stdin", "1\tone", "2\t\\N", r"\.",
        r"\d t", r"\set FETCH_COUNT 1", "table t;", r"\unset FETCH_COUNT", r"select 1.5 as x \gdesc",
        r"\copy t to stdout csv", "select nonsense;", "rollback;", r"\encoding LATIN1", r"\encoding", ""])
    direct, pooled = (endpoint.tool("psql", input=script) for endpoint in (db, pooler))
    assert (pooled.stdout, pooled.stderr) == (direct.stdout, direct.stderr)
    assert "COPY 2" in pooled.stdout and '"nonsense" does not exist' in pooled.stderr


def test_pg_dump_and_restore(db, pooler):
    def dump(endpoint):
        text = endpoint.tool("pg_dump", "--clean", "--if-exists").stdout
        return re.sub(r"(?m)^\\(un)?restrict .*", "", text)  # has a random key

    db.sql("""create table t as select n, md5(n::text) from generate_series(1, 5000) n;
              create function f() returns int language sql as 'select 1';
              select lo_from_bytea(4242, convert_to(repeat('large object ', 10000), 'UTF8'))""")
    original = dump(db)
    assert dump(pooler) == original
    db.sql("delete from t; select lo_unlink(4242)")
    pooler.tool("psql", "--set=ON_ERROR_STOP=1", input=original)
    assert dump(db) == original
