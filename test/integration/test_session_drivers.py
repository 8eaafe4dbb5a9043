"""Unmodified clients with session_state = pin, each with more connections than the pool has servers.

The drivers all play one scene. Four connections each set a tenant. In turn, each makes a temporary table, takes an
advisory lock and listens, while all four run a prepared statement and its neighbour tries the lock and notifies.
"""
import asyncio
import re
import select
from pathlib import Path

import asyncpg
import psycopg2
import pytest

from support.system import DEADLINE, run

PROGRAMS = Path(__file__).with_name("drivers")
SCENE = [f"01234567 temp{tenant} locked hello" for tenant in range(4)]
TAKE = ["create temp table mine as select 'temp' || current_setting('app.tenant')", "select pg_advisory_lock(1)",
        "listen news"]
TENANT = "select current_setting('app.tenant')::int + %s"
TRY_LOCK = "select case when pg_try_advisory_lock(1) then 'free' else 'locked' end"
GIVE_UP = "drop table mine; unlisten news; select pg_advisory_unlock(1)"


@pytest.fixture
def pooler(db, make_pooler):
    pooler = make_pooler(session_state="pin", default_pool_size=2, query_wait_timeout=DEADLINE)
    yield pooler
    pooler.wait_for_rest()
    assert db.value("""select count(*) from pg_locks join pg_database d on d.oid = database
                       where locktype = 'advisory' and datname = current_database()""") == 0


def run_program(pooler, *argv, **env):
    env |= {"PG" + name.upper().replace("DBNAME", "DATABASE"): value for name, value in pooler.params().items()}
    return run(argv, env=env, unprivileged=False).stdout.splitlines()


def play(connections, value, notification):
    for tenant, connection in enumerate(connections):
        value(connection, f"set app.tenant = {tenant}")
    for own, other in zip(connections, connections[1:] + connections[:1]):
        for sql in TAKE:
            value(own, sql)
        seen = "".join(str(value(connection, TENANT, n)) for n in (0, 4) for connection in connections)
        value(other, "notify news, 'hello'")
        news = notification(own)
        yield f"{seen} {value(own, 'table mine')} {value(other, TRY_LOCK)} {news}"
        value(own, GIVE_UP)


def dbapi_value(connection, sql, *args):
    with connection.cursor() as cursor:
        cursor.execute(sql, args or None)
        return cursor.fetchone()[0] if cursor.description else None


def read_held_cursor(connections):
    """A named cursor outside a transaction, while the other connections keep the second server busy."""
    with connections[0].cursor("held", withhold=True) as cursor:
        cursor.execute("select generate_series(1, 3)")
        return [cursor.fetchone()[0] + dbapi_value(other, TENANT, 0) for other in connections[1:]]


def test_psycopg2(pooler, cleanup):
    def notification(connection):
        while not connection.notifies:
            assert select.select([connection], [], [], DEADLINE)[0]
            connection.poll()
        return connection.notifies.pop().payload

    connections = [psycopg2.connect(pooler.conninfo()) for _ in range(4)]
    for connection in connections:
        cleanup.callback(connection.close)
        connection.autocommit = True
    assert list(play(connections, dbapi_value, notification)) == SCENE
    assert read_held_cursor(connections) == [2, 4, 6]


def test_psycopg3(pooler, cleanup):
    def notification(connection):
        while not heard:
            connection.execute("select 1")
        return heard.pop().payload

    heard = []
    connections = [cleanup.enter_context(pooler.connect(prepare_threshold=1)) for _ in range(4)]
    for connection in connections:
        connection.add_notify_handler(heard.append)
    assert list(play(connections, dbapi_value, notification)) == SCENE
    assert read_held_cursor(connections) == [2, 4, 6]
    with connections[0].pipeline():
        connections[0].execute("select set_config(%s, %s, %s)", ["app.tenant", "9", False])
        connections[0].execute("set work_mem = '9MB'")
    assert [dbapi_value(connection, TENANT, 0) for connection in connections] == [9, 1, 2, 3]


def test_asyncpg(pooler):
    async def visit(pool, tenant):
        """The driver's own pool ends each visit with RESET ALL, UNLISTEN and the like."""
        async with pool.acquire() as connection:
            assert await connection.fetchval("select current_setting('app.tenant')") == "none"
            await connection.execute("select set_config('app.tenant', $1, false)", str(tenant))
            await connection.execute("select pg_advisory_lock($1)", tenant)
            return await connection.fetchval(TENANT % "$1", 0)

    async def main():
        given = {name.replace("dbname", "database").replace("sslmode", "ssl"): v for name, v in pooler.params().items()}
        async with asyncpg.create_pool(min_size=4, max_size=4, server_settings={"app.tenant": "none"}, **given) as pool:
            assert await asyncio.gather(*(visit(pool, tenant) for tenant in range(20))) == list(range(20))
            async with pool.acquire() as listener:
                heard = asyncio.Queue()
                await listener.add_listener("news", lambda *event: heard.put_nowait(event[-1]))
                await listener.execute("create temp table mine (n int)")
                await listener.copy_records_to_table("mine", records=[(1,), (2,)])
                await pool.execute("notify news, 'hello'")
                assert (await heard.get(), await listener.fetchval("select sum(n) from mine")) == ("hello", 3)
                listener.terminate()

    asyncio.run(main())


def test_jdbc(pooler):
    assert run_program(pooler, "java", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/postgresql.jar",
                       PROGRAMS / "Sessions.java") == SCENE


def test_node_postgres(pooler):
    modules = "/usr/share/nodejs:/opt/node-pg/usr/share/nodejs"
    assert run_program(pooler, "node", PROGRAMS / "sessions.js", NODE_PATH=modules) == SCENE


def test_php_pdo(pooler):
    assert run_program(pooler, "php", PROGRAMS / "sessions.php") == SCENE


def test_django_migration(db, pooler):
    db.sql("create schema site")
    assert run_program(pooler, "/usr/bin/python3", "-B", PROGRAMS / "django_migration.py") == ["dbcd dbcd dbcd dbcd"]
    assert db.value("select count(*) from site.django_migrations") > 10


def test_rails_migration(db, pooler):
    db.sql("create schema site")
    assert run_program(pooler, "ruby", PROGRAMS / "rails_migration.rb") == ["rival refused", "1", "1 1 1"]
    assert db.sql("select version from site.schema_migrations order by 1") == [("1",), ("2",)]


def test_psql(db, pooler, wire):
    neighbours = [wire(pooler, search_path=name) for name in "ab"]
    script = "\n".join([
        "set app.tenant = 7;", *(sql + ";" for sql in TAKE), "prepare p as table mine;", "execute p;", r"\d mine",
        r"\! psql -Xc 'show search_path' -c 'table mine' -c 'select pg_try_advisory_lock(1)'",
        "declare c cursor with hold for select 1;", "fetch c;", r"\encoding LATIN1", "discard all;", r"\encoding",
        "execute p;", r"\connect", "table mine;", ""]).replace(r"\! psql", rf"\! {db.bindir}/psql")
    direct, pooled = (endpoint.tool("psql", input=script) for endpoint in (db, pooler))
    schema = re.compile(r'(?: *Table ")?pg_temp_\d+')  # a title is centred, so its indent depends on the number too
    assert schema.sub("", pooled.stdout) == schema.sub("", direct.stdout)
    assert pooled.stderr == direct.stderr and "temp7" in pooled.stdout
    assert [neighbour.value("show search_path") for neighbour in neighbours] == ["a", "b"]


def test_pg_dump_and_parallel_restore(db, pooler, wire, workdir):
    def dump(endpoint):
        return re.sub(r"(?m)^\\(un)?restrict .*", "", endpoint.tool("pg_dump").stdout)  # has a random key

    db.sql("create schema site; create function site.f() returns int language sql as 'select 1'")
    db.sql("; ".join(f"create table site.t{n} (n int primary key default site.f(), note text); "
                     f"insert into site.t{n} select n, 'é' || n from generate_series(1, 500) n" for n in range(6)))
    neighbours = [wire(pooler) for _ in range(2)]
    original = dump(db)
    assert dump(pooler) == original
    pooler.tool("pg_dump", "--format=custom", "--schema=site", "--file", workdir / "dump")
    db.sql("drop schema site cascade")
    pooler.tool("pg_restore", "--exit-on-error", "--jobs=4", "--dbname", pooler.dbname, workdir / "dump")
    assert dump(db) == original
    for neighbour in neighbours:
        assert neighbour.query("show search_path; show row_security").rows == [('"$user", public',), ("on",)]
