"""Several requests in flight: the order of replies, and when a server may go to the next client."""
import pytest

from support import messages as m
from support.client import HOLD, same_replies
from support.postgres import GATE


@pytest.mark.parametrize("request_for", [
    pytest.param(lambda n: m.extended("select $1::int", [n]) + m.sync(), id="extended"),
    pytest.param(lambda n: m.query(f"select {n}"), id="simple")])
def test_many_batches_in_one_write(varied_pooler, request_for):
    with varied_pooler.wire() as first, varied_pooler.wire() as second:
        first.send(*map(request_for, range(300)))
        second.send(*map(request_for, range(300, 600)))
        assert first.read_until(count=300).rows == [(str(n),) for n in range(300)]
        assert second.read_until(count=300).rows == [(str(n),) for n in range(300, 600)]


def test_server_stays_while_a_reply_is_owed(db, make_varied_pooler):
    pooler = make_varied_pooler(default_pool_size=1, pipeline_depth=1)
    with pooler.wire() as first, pooler.wire() as second:
        with db.gate():
            assert first.exchange(m.query("select 1"), m.query(f"select {GATE}"), m.query("begin")).status == "I"
            second.send(m.query("select 'second'"))
            pooler.wait_for_pool(cl_waiting=1)
        assert first.read_until(count=2).status == "T"
        assert second.is_silent()
        first.query("commit")
        assert second.read_until().rows == [("second",)]


def test_batch_opened_before_the_previous_ready(make_varied_pooler):
    pooler = make_varied_pooler(default_pool_size=1)
    with pooler.wire() as first, pooler.wire() as second:
        replies = first.exchange(m.extended("select 1"), m.sync(), m.parse("select 'first'"), m.describe_statement(),
                                 m.flush(), until="T")
        assert replies.kinds == "12DCZ1tT"
        second.send(m.extended("select 'second'"), m.sync())
        pooler.wait_for_pool(cl_waiting=1)
        assert first.synced(m.run_prepared()).rows == [("first",)]
        assert second.read_until().rows == [("second",)]


def test_error_in_a_batch_rolls_all_back(db, varied_pooler):
    db.sql("create table t (n int check (n <> 2))")

    def script(client):
        inserts = [m.extended("insert into t values ($1)", [n]) for n in (1, 2, 3)]
        replies = client.exchange(*inserts, until="E")
        assert client.is_silent()
        return replies + client.synced() + client.query("select * from t")

    replies = same_replies(db, varied_pooler, script)
    assert (replies.kinds, replies.sqlstates) == ("12C12EZTCZ", ["23514"])


def test_cursor_read_with_flush(make_varied_pooler):
    pooler = make_varied_pooler(default_pool_size=1)
    fetch = m.execute("rows", 2) + m.flush()
    with pooler.wire() as reader, pooler.wire() as other:
        reader.send(m.parse("select generate_series(1, 5)"), m.bind(portal="rows"))
        assert reader.exchange(fetch, until="s").rows == [("1",), ("2",)]
        other.send(m.query("select 'other'"))
        pooler.wait_for_pool(cl_waiting=1)
        assert reader.exchange(fetch, until="s").rows == [("3",), ("4",)]
        assert reader.exchange(fetch, until="C").rows == [("5",)]
        assert other.is_silent()
        assert reader.synced().kinds == "Z"
        assert other.read_until().rows == [("other",)]


def test_requests_without_a_statement(db, varied_pooler):
    def script(client):
        return client.exchange(m.flush(), m.sync(), m.sync(), m.query(""), m.query(" ; -- nothing"), m.extended(""),
                               m.sync(), m.close_portal("none"), m.sync(), m.flush(), count=6)

    with varied_pooler.wire() as idle:
        idle.send(m.flush())
        assert same_replies(db, varied_pooler, script).kinds == "ZZIZIZ12IZ3Z"


def test_query_inside_an_open_batch(db, varied_pooler):
    def script(client):
        ran = client.exchange(m.extended("select 1"), m.query("select 2"))
        skipped = client.exchange(m.extended("select 1/0"), m.query("select 3"), m.sync())
        return ran + skipped + client.query("select 4")

    assert same_replies(db, varied_pooler, script).rows == [("1",), ("2",), ("4",)]


def test_error_at_commit_follows_the_sync(db, varied_pooler):
    db.sql("create table t (n int unique deferrable initially deferred)")
    replies = same_replies(db, varied_pooler, lambda client: client.synced(m.extended("insert into t values (1), (1)")))
    assert replies.kinds == "12CEZ"


def test_function_call(db, varied_pooler):
    divide = db.value("select 'int4div'::regproc::oid")

    def script(client):
        return client.exchange(m.function_call(divide, [84, 2]), m.function_call(divide, [1, 0]),
                               m.function_call(divide, [m.int32(9), None], [1], 1), m.query("select 1"), count=4)

    replies = same_replies(db, varied_pooler, script)
    assert replies.kinds == "VZEZVZTDCZ"
    assert replies[0].body.endswith(b"42")


def test_requests_before_terminate_still_run(db, varied_pooler):
    db.sql("create table t (n int)")
    with varied_pooler.wire() as client:
        client.send(m.query("insert into t values (1)"), m.query("insert into t values (2)"), m.terminate())
        assert client.read_to_close().tags == ["INSERT 0 1"] * 2
    assert db.value("select count(*) from t") == 2


def test_queue_timeout_in_a_batch(db, make_varied_pooler):
    db.sql("create table t (n int)")
    pooler = make_varied_pooler(default_pool_size=1)
    with pooler.wire() as holder, pooler.wire() as late:
        holder.query(HOLD)
        pooler.reload(query_wait_timeout=0.2)
        late.send(m.extended("insert into t values (1)"))
        replies = late.read_to_close()
        assert [(error["S"], error["M"]) for error in replies.errors] == [("FATAL", "query_wait_timeout")]
        assert replies.kinds == "E"
        pooler.reload(query_wait_timeout=None)
        holder.query("commit")
        assert holder.value("select count(*) from t") == "0"
