"""The console answers what drivers and monitoring agents send, and large reports hold up nothing else."""
import asyncio
import socket

import asyncpg
import psycopg
import psycopg2
import pytest

from support import messages as m
from support.web import Web

CONSOLE = {"user": "postgres", "dbname": "pgbouncer"}


def test_psycopg_with_its_transactions_and_prepared_statements(make_pooler):
    pooler = make_pooler()
    with psycopg.connect(pooler.conninfo(**CONSOLE), prepare_threshold=0) as connection:
        for binary in False, True, False:
            assert connection.execute("SHOW LISTS", binary=binary).fetchone()[0] == "databases"
        connection.rollback()
    with psycopg2.connect(pooler.conninfo(**CONSOLE)) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT 1")
        assert cursor.fetchall() == [(1,)]
    connection.close()


def test_asyncpg_and_its_pool(make_pooler):
    pooler = make_pooler()

    async def ask():
        async with asyncpg.create_pool(host=pooler.host, port=pooler.port, user="postgres", database="pgbouncer",
                                       password=pooler.passwords["postgres"], min_size=1, max_size=1) as pool:
            return [[row["cl_active"] for row in await pool.fetch("SHOW POOLS")] for _ in range(2)]

    assert asyncio.run(ask()) == [[1], [1]]


@pytest.mark.parametrize("sql",
                         ["", ";", "-- ping", "select 1", "SET extra_float_digits = 3", "SET application_name = 'x'",
                          "select version()", "show transaction isolation level", "DISCARD ALL",
                          "select pg_catalog.set_config('search_path', '', false)"])
def test_what_drivers_open_and_check_a_connection_with(make_pooler, wire, sql):
    console = wire(make_pooler(), **CONSOLE)
    assert not (console.query(sql) + console.synced(m.extended(sql))).errors


def test_a_portal_gives_its_rows_in_parts(make_pooler, wire):
    console = wire(make_pooler(), **CONSOLE)
    whole = console.query("SHOW CONFIG").rows
    parts = console.synced(m.parse("SHOW CONFIG"), m.bind(), m.execute("", 5), m.execute())
    assert parts.rows == whole and parts.kinds.count("s") == 1
    assert console.synced(m.extended("SHOW NOTHING"), m.extended("SHOW LISTS")).kinds[-2:] == "EZ"


def test_unread_answers_hold_up_nothing(make_pooler, wire, cleanup):
    web = Web(make_pooler, databases={f"tenant{n}": {} for n in range(3000)})
    for _ in range(8):
        reader = cleanup.enter_context(socket.socket())
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        reader.connect(("127.0.0.1", web.port))
        reader.sendall(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n")
    wire(web.pooler, **CONSOLE).send(m.query("SHOW DATABASES") * 50)
    assert web.get("/healthz").status == 200
    assert wire(web.pooler, application_name="shop").value("select 1") == "1"
    metrics = web.metrics()
    assert len(metrics["pgbouncer_databases_pool_size"]) == 3001
    assert metrics["pgbouncer_client_connections"].value(application_name="shop") == 1
