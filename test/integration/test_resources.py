"""Memory and descriptors: what they are used for is given back, and their end fails one client, not the process."""
import contextlib
import itertools
import mmap
import os
import random
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import messages as m
from support.client import LoginRefused
from support.preload import preload
from support.system import run, wait_until

MEGABYTE = 1 << 20


def cpu_ticks(pooler):
    fields = Path(f"/proc/{pooler.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return int(fields[11]) + int(fields[12])


def test_out_of_descriptors(make_pooler, workers):
    pooler = make_pooler(workers=workers, start=False, default_pool_size=2, max_client_conn=1000, auth_type="trust")
    pooler.start(wrapper=["prlimit", "--nofile=160"])
    with pooler.wire() as connected, contextlib.ExitStack() as crowd:
        assert connected.value("select 1") == "1"
        while "accept() failed" not in pooler.log():
            newcomer = crowd.enter_context(pooler.wire(login=False))
            newcomer.send(m.startup(user="app", database=pooler.dbname))
            wait_until(lambda: not newcomer.is_silent(0.01) or "accept() failed" in pooler.log())
        ticks = cpu_ticks(pooler)
        assert connected.value("select 2 from pg_sleep(1)") == "2"
        assert cpu_ticks(pooler) - ticks < os.sysconf("SC_CLK_TCK") / 2, "a busy loop"
        pooler.console("RECONNECT")
        assert connected.value("select 3") == "3"
    assert pooler.value("select 4") == 4


def test_burst_of_tls_and_scram_logins(make_pooler, workers):
    pooler = make_pooler(workers=workers, tls=True, default_pool_size=2)

    def visit(number):
        with pooler.wire() as client:
            return client.value(f"select {number}")

    with pooler.wire() as connected, ThreadPoolExecutor(40) as threads:
        visits = [threads.submit(visit, number) for number in range(80)]
        while not all(each.done() for each in visits):
            assert connected.value("select 'served'") == "served"
    assert [each.result() for each in visits] == [str(number) for number in range(80)]


def test_buffers_shrink_back(make_pooler, cleanup, sanitized):
    pooler = make_pooler(max_client_conn=200, auth_type="trust")
    clients = [cleanup.enter_context(pooler.wire()) for _ in range(10 if sanitized else 40)]
    request = m.query(f"select length('{'x' * 2 * MEGABYTE}')")
    assert clients[0].exchange(request).rows == [(str(2 * MEGABYTE),)]
    before = pooler.memory_kb()
    for client in clients:
        assert client.exchange(request).rows == [(str(2 * MEGABYTE),)]
    assert sanitized or pooler.memory_kb() - before < 20 * 1024


def test_distinct_statements_are_prepared_and_closed(make_pooler, sanitized):
    pooler = make_pooler(default_pool_size=1, max_prepared_statements=50, max_tracked_queries=100)
    numbers = itertools.count()

    def churn(client, rounds):
        for _ in range(rounds):
            batch = [m.parse(f"select {n} as c{n}", f"s{n}") + m.close_statement(f"s{n}")
                     for n in itertools.islice(numbers, 500)]
            assert client.synced(*batch).kinds == "13" * 500 + "Z"

    with pooler.wire() as client:
        churn(client, 4 if sanitized else 40)
        before = pooler.memory_kb()
        churn(client, 4 if sanitized else 80)
        assert int(client.value("select count(*) from pg_prepared_statements")) <= 50
    assert sanitized or pooler.memory_kb() - before < 4 * 1024


def test_statements_of_one_client_are_limited(make_pooler):
    with make_pooler().wire() as client:
        for first in range(0, 100_000, 2000):
            assert not client.synced(*(m.parse("", f"s{n}") for n in range(first, first + 2000))).errors
        error, = client.synced(m.parse("", "more")).errors
        assert (error["C"], "100000" in error["M"]) == ("54000", True)
        assert client.synced(m.close_statement("s0")).kinds + client.synced(m.parse("", "more")).kinds == "3Z1Z"


def test_query_above_a_memory_cap_fails_alone(make_pooler, sanitized):
    if sanitized:
        pytest.skip("sanitizers reserve more than any cap")
    pooler = make_pooler()
    with pooler.wire() as bystander, pooler.wire() as greedy:
        assert bystander.value("select 1") == "1"
        run(["prlimit", f"--pid={pooler.pid}", f"--data={pooler.memory_kb('VmData') * 1024 + 50 * MEGABYTE}"])
        with contextlib.suppress(ConnectionError):
            greedy.send(b"Q" + m.int32(900 * MEGABYTE) + b"select '")
            for _ in range(899):
                greedy.send(b"x" * MEGABYTE)
        pooler.wait_for_log(r"pooler error: out of memory after \d+ bytes of a message")
        assert bystander.value("select 2") == "2"
        assert pooler.value("select 3") == 3


def converse(pooler, number):
    """Any request may fail and any connection may close, but an answer is never wrong or another client's."""
    dice = random.Random(number)
    tag = f"client {number}"
    text = "select $1::int, current_setting('application_name'), current_setting('a.b')"
    with contextlib.suppress(OSError, LoginRefused), pooler.wire(
            application_name=tag, options=f"-c a.b={number}", sslmode=dice.choice(["require", "disable"])) as client:
        for n in range(12):
            request = dice.choice([
                m.query(text.replace("$1", str(n))), m.query(f"begin; {text.replace('$1', str(n))}; commit"),
                m.extended(text, [n]) + m.sync(), m.close_statement("s") + m.extended(text, [n], "s") + m.sync(),
                m.query(f"set work_mem = {1000 + n}; {text.replace('$1', str(n))}"),
                m.query(f"listen a; unlisten a; {text.replace('$1', str(n))} /* {'long ' * 9000} */")])
            replies = client.exchange(request)
            if replies.errors:
                return False
            assert replies.rows == [(str(n), tag, str(number))]
        return True
    return False


def test_allocations_fail_at_random(make_pooler, workdir, sanitized):
    if sanitized:
        pytest.skip("sanitizers have an allocator of their own")
    pooler = make_pooler(start=False, workers=2, tls=True, client_tls_sslmode="allow", default_pool_size=2,
                         session_state="pin", auto_prepare="always", pipeline_depth=4, server_login_retry=0,
                         server_tls_sslmode="disable")
    path = pooler.write("control", bytes(8))
    pooler.env = {**preload(workdir, "failing_malloc"), "FAILING_MALLOC": path}
    pooler.start()
    assert converse(pooler, 0) and converse(pooler, 1)
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 8) as control, ThreadPoolExecutor(6) as threads:
        for one_in in (400, 100, 30):
            control[:4] = struct.pack("I", one_in)
            list(threads.map(lambda number: converse(pooler, number), range(60)))
        control[:4] = bytes(4)
        assert struct.unpack("II", control)[1] > 50
    pooler.wait_for_rest()
    assert all(converse(pooler, number) for number in range(4))


def test_memory_returns_after_a_burst_of_large_queries(make_pooler, wire, sanitized):
    if sanitized:
        pytest.skip("a sanitizer keeps freed memory")
    pooler = make_pooler(default_pool_size=4)
    clients = [wire(pooler) for _ in range(60)]
    clients[0].run("select length('x')")
    before = pooler.memory_kb()
    with ThreadPoolExecutor(len(clients)) as threads:
        for _ in range(3):
            list(threads.map(lambda client: client.value(f"select length('{'x' * 10 ** 6}')"), clients))
    wait_until(lambda: pooler.memory_kb() < 2 * before, "memory has returned")
