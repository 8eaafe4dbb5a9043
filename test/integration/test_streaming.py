"""Messages in pieces, messages larger than any buffer, and peers that read slowly or vanish."""
import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import messages as m
from support.client import same_replies
from support.postgres import GATE
from support.system import wait_until

MEGABYTE = 1 << 20
FLAT_KB = 16 * 1024


def exchange_both_ways(client, chunks, count):
    """Writes on a second thread, since neither direction fits in the sockets' buffers. Not for TLS."""
    with ThreadPoolExecutor(1) as threads:
        writing = threads.submit(lambda: [client.send(chunk) for chunk in chunks])
        for _ in range(count):
            yield client.read_until()
        writing.result()


def server_tls(ca, tls):
    return {"server_tls_sslmode": "verify-ca", "server_tls_ca_file": ca.cert} if tls else {}


def test_large_pipeline_with_large_results(make_pooler, workers, ca):
    pooler = make_pooler(workers=workers, **server_tls(ca, workers > 1))
    value = "x" * (MEGABYTE // 4)
    with pooler.wire() as client:
        batches = [m.extended("select $1::text", [value]) + m.sync()] * 400
        assert sum(replies.rows == [(value,)] for replies in exchange_both_ways(client, batches, 400)) == 400


def test_copy_in_with_a_notice_per_row(db, make_pooler, workers):
    db.sql("""create table t (line text);
              create function echo() returns trigger language plpgsql as $$
                  begin raise notice '%', new.line; return null; end $$;
              create trigger echo before insert on t for each row execute function echo()""")
    rows = [m.copy_data("x" * 10_000 + "\n")] * 3000
    with make_pooler(workers=workers).wire() as client:
        replies, = exchange_both_ways(client, [m.query("copy t from stdin"), *rows, m.copy_done()], 1)
    assert replies.kinds == "G" + "N" * 3000 + "CZ"


@pytest.mark.parametrize("user", ["app", "md5_user", "password_user"])
def test_byte_by_byte_in_both_directions(db, make_pooler, make_relay, workers, user):
    db.sql("create table t (n int)")
    relay = make_relay(db)
    pooler = make_pooler(workers=workers, databases={"db": relay.entry})
    pooler.sql("table t")  # has the catalog read at full speed
    relay.split = 1

    def script(client):
        return client.exchange(
            m.extended("select $1::text", ["one"], "s"), m.describe_statement("s"), m.close_statement("s"), m.sync(),
            m.query("copy t from stdin"), m.copy_data("1\n"), m.copy_done(), m.query("set timezone = 'Asia/Tokyo'"),
            m.query("select 1/0"), count=4, split=1)

    setting = "CS" if db.version > 13 else "SC"
    assert same_replies(db, pooler, script, user=user, split=1).kinds == f"12DCtT3ZGCZ{setting}ZEZ"


def test_tls_records_in_pieces(db, make_pooler, make_relay, workers):
    behind = make_relay(db)
    pooler = make_pooler(workers=workers, tls=True, databases={"db": behind.entry})
    front = make_relay(pooler)
    behind.split = front.split = 13
    assert pooler.value("select repeat('x', 2000)", port=front.port) == "x" * 2000


def test_messages_around_buffer_sizes(db, varied_pooler):
    sizes = [(1 << power) + offset for power in (12, 14, 16) for offset in range(-36, 4, 3)] + [3 * MEGABYTE]
    with varied_pooler.wire() as client:
        for size in sizes:
            text = "x" * size
            replies = client.exchange(m.query(f"select '{text}'"))
            replies += client.synced(m.extended(f"select '{text}'", name="s"), m.close_statement("s"))
            replies += client.synced(m.extended("select $1::text", [text], "s"), m.close_statement("s"))
            assert replies.kinds == "TDCZ" + "12DC3Z" * 2
            assert all(row == (text,) for row in replies.rows)


def test_large_error_notice_and_description(db, varied_pooler):
    def script(client):
        return client.exchange(
            m.query("do $$ begin raise notice '%', repeat('n', 300000); raise '%', repeat('e', 300000); end $$"),
            m.query("select " + ", ".join(f"1 as {'c' * 50}{n}" for n in range(1600))), count=2)

    assert same_replies(db, varied_pooler, script).kinds == "NEZTDCZ"


INSERT = "insert into t values (1)"


@pytest.mark.parametrize("leave", ["close", "reset"])
@pytest.mark.parametrize("first, until, rest", [
    pytest.param(m.extended(INSERT) + m.flush(), "C", m.bind(values=["x" * 100_000])[:70_000], id="mid-message"),
    pytest.param(m.extended(INSERT) + m.flush(), "C", b"", id="mid-batch"),
    pytest.param(m.query("copy t from stdin"), "G", m.copy_data("1\n"), id="mid-copy"),
    pytest.param(m.query(INSERT + "; select repeat('x', 10000), generate_series(1, 1e6)"), "D", b"", id="mid-result"),
    pytest.param(m.query("begin; " + INSERT), "Z", m.query("commit")[:-1], id="in-transaction")])
def test_client_vanishes(db, varied_pooler, first, until, rest, leave):
    db.sql("create table t (n int)")
    with varied_pooler.wire() as client, varied_pooler.wire() as other:
        client.exchange(first, until=until)
        client.send(rest)
        getattr(client, leave)()
        replies = other.query("begin; lock t; select count(*) from t; commit")
        assert (replies.kinds, replies.rows) == ("CCTDCCZ", [("0",)])


def test_client_vanishes_in_the_queue(db, make_varied_pooler):
    db.sql("create table t (n int)")
    pooler = make_varied_pooler(default_pool_size=1, pipeline_depth=1)
    with pooler.wire() as holder, pooler.wire() as queued:
        with db.gate():
            holder.send(m.query(f"select {GATE}"))
            db.wait_at_gate()
            queued.send(m.query(INSERT))
            pooler.wait_for_pool(cl_waiting=1)
            queued.reset()
            pooler.wait_for_pool(cl_waiting=0)
        holder.read_until()
        assert holder.value("select count(*) from t") == "0"


def test_client_stops_reading(db, make_pooler, workers, tls, sanitized):
    pooler = make_pooler(workers=workers, tls=tls, default_pool_size=2)
    with pooler.wire() as stuck, pooler.wire() as other:
        assert stuck.value("select 1") == "1"
        before = pooler.memory_kb()
        stuck.send(m.query("select repeat('x', 100000), generate_series(1, 100000)"))
        for _ in range(3):
            wait_until(lambda: db.backends("wait_event = 'ClientWrite'"), "the server cannot write")
            assert other.value("select 2") == "2"
            assert stuck.read_until("D", 100).rows[-1][0] == "x" * 100_000
        assert sanitized or pooler.memory_kb("VmHWM") - before < FLAT_KB


def test_one_huge_row(make_pooler, sanitized):
    pooler = make_pooler()
    megabytes = 50 if sanitized else 500
    with pooler.wire() as client:
        assert client.value("select 1") == "1"
        before = pooler.memory_kb()
        client.exchange(m.query(f"select repeat(repeat('x', {MEGABYTE}), {megabytes})"), until="T")
        assert client.read_bytes(11)[-4:] == m.int32(megabytes * MEGABYTE)
        assert all(client.read_bytes(MEGABYTE) == b"x" * MEGABYTE for _ in range(megabytes))
        assert client.read_until().kinds == "CZ"
        assert sanitized or pooler.memory_kb("VmHWM") - before < FLAT_KB


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_a_huge_query_is_held_once_and_what_follows_it_keeps_its_place(make_pooler, sanitized, ca, tls):
    pooler = make_pooler(**server_tls(ca, tls))
    with pooler.wire() as client:
        assert client.value("select 0") == "0"
        before = pooler.memory_kb()
        for size in (MEGABYTE - 22, MEGABYTE - 21, MEGABYTE - 20, 2 * MEGABYTE - 21, 30 * MEGABYTE):
            text = ("0123456789abcde" * (size // 15 + 1))[:size]
            sql, digest = f"select md5('{text}')", [(hashlib.md5(text.encode()).hexdigest(),)]
            client.send(m.query("select 1"), m.query(sql), m.query("select 2"))
            assert [client.read_until().rows for _ in range(3)] == [[("1",)], digest, [("2",)]]
            if size < 4 * MEGABYTE:
                assert client.synced(m.parse(sql, f"s{size}"), m.run_prepared(f"s{size}")).rows == digest
        assert sanitized or pooler.memory_kb("VmHWM") - before < 50 * 1024


def test_huge_parameter_is_streamed(make_pooler, sanitized):
    pooler = make_pooler()
    value = bytes(range(1, 128)) * 500_000
    with pooler.wire() as client:
        assert client.synced(m.parse("select md5($1::text)", "s")).kinds == "1Z"
        before = pooler.memory_kb()
        assert client.synced(m.run_prepared("s", [value])).rows == [(hashlib.md5(value).hexdigest(),)]
        assert sanitized or pooler.memory_kb("VmHWM") - before < FLAT_KB
