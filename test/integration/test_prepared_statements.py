"""Protocol-level statements follow their client from server to server."""
import pytest

from support import messages as m
from support.client import HOLD, same_replies
from support.postgres import GATE

INT4, TEXT = 23, 25


@pytest.fixture
def pair(varied_pooler):
    with varied_pooler.wire() as first, varied_pooler.wire() as second:
        yield first, second


def run(client, name="", values=()):
    """The rows of a prepared statement, or its SQLSTATE."""
    replies = client.synced(m.run_prepared(name, values))
    return replies.sqlstates[0] if replies.errors else replies.rows


def test_identity_is_text_and_types(pair):
    first, second = pair
    padding = "/*" + "x" * 5000 + "*/"
    first.synced(m.parse("select 'first'", "s"), m.parse("select pg_typeof($1)", "typed", [INT4]),
                 m.parse(f"select {padding} 1 {padding}", "long"))
    second.synced(m.parse("select 'second'", "s"), m.parse("select pg_typeof($1)", "typed", [TEXT]),
                  m.parse(f"select {padding} 2 {padding}", "long"))
    for _ in range(2):
        assert [run(first, "s"), run(second, "s")] == [[("first",)], [("second",)]]
        assert [run(first, "typed", [1]), run(second, "typed", [1])] == [[("integer",)], [("text",)]]
        assert [run(first, "long"), run(second, "long")] == [[("1",)], [("2",)]]


def test_equal_statements_are_shared_and_survive_a_new_server(db, make_varied_pooler):
    pooler = make_varied_pooler(default_pool_size=1)
    count = "select count(*) from pg_prepared_statements where statement like 'select count(*)%'"
    with pooler.wire() as first, pooler.wire() as second:
        first.synced(m.parse(count, "a"))
        second.synced(m.parse(count, "b"))
        assert run(first, "a") == run(second, "b") == [("1",)]
        pooler.console("RECONNECT")
        assert run(first, "a") == run(second, "b") == [("1",)]


def test_failed_or_skipped_parse_is_not_recorded(db, varied_pooler):
    def script(client):
        client.query("set client_min_messages = warning; drop table if exists t")
        replies = client.synced(m.parse("select * from t", "failed"), m.parse("select 2", "skipped"))
        replies += client.synced(m.run_prepared("failed")) + client.synced(m.run_prepared("skipped"))
        client.query("create table t as select 1")
        return replies + client.synced(m.extended("select * from t", name="failed"),
                                       m.extended("select 2", name="skipped"))

    replies = same_replies(db, varied_pooler, script)
    assert (replies.sqlstates, replies.rows) == (["42P01", "26000", "26000"], [("1",), ("2",)])


def test_retry_is_pipelined_behind_the_failure(db, varied_pooler):
    def script(client):
        return client.exchange(m.extended("select 1/0"), m.parse("select 1", "s"), m.sync(),
                               m.run_prepared("s"), m.sync(), m.extended("select 2", name="s"), m.sync(), count=3)

    replies = same_replies(db, varied_pooler, script)
    assert (replies.sqlstates, replies.rows) == (["22012", "26000"], [("2",)])


def test_client_leaves_before_sync(pair):
    first, second = pair
    first.exchange(m.extended("select 1/0"), m.parse("select 1", "s"), until="E")
    first.close()
    assert second.synced(m.extended("select 1", name="s")).rows == [("1",)]


def test_parse_survives_rollback(pair):
    first, second = pair
    first.exchange(m.query("begin"), m.parse("select 1", "s"), m.sync(), m.query("rollback"), count=3)
    second.query("select 2")
    assert run(first, "s") == [("1",)]


def test_made_up_replies_keep_their_places(db, varied_pooler):
    def script(client):
        client.synced(m.extended("select 1", name="known"), m.parse("select 2", "closed"))
        return client.synced(
            m.parse("select 1", "twin"), m.describe_statement("twin"), m.extended("select repeat('x', 2000000)"),
            m.close_statement("closed"), m.close_statement("unknown"), m.parse("select 1", "triplet"),
            m.run_prepared("known"), m.extended("select 1/0", name="failing"),
            m.parse("select 1", "late"), m.close_statement("known")
        ) + client.synced(m.run_prepared("known"), m.run_prepared("late"))

    assert same_replies(db, varied_pooler, script).kinds == "1tT12DC3312DC1EZ2DCEZ"


@pytest.mark.parametrize("failing", [None, 0, 2, 4])
def test_batch_larger_than_the_cache(db, make_varied_pooler, failing):
    pooler = make_varied_pooler(max_prepared_statements=2)

    def script(client):
        replies = client.synced(*(m.parse(f"select {n} / $1", f"s{n}") for n in range(5)))
        for _ in range(2):
            replies += client.synced(*(m.run_prepared(f"s{n}", [int(n != failing)]) for n in range(5)))
        return replies + client.synced(*(m.bind(f"s{n}", [1], f"p{n}") for n in range(5)),
                                       *(m.execute(f"p{n}") for n in range(5)))

    assert same_replies(db, pooler, script).rows[-5:] == [(str(n),) for n in range(5)]
    assert pooler.value("select count(*) from pg_prepared_statements") <= 2


@pytest.fixture
def crowded(make_pooler, wire):
    """A client with the statements s0, s1 and s2, whose server has room for the last two."""
    client = wire(make_pooler(max_prepared_statements=2, default_pool_size=1))
    assert not client.synced(*(m.parse(f"select {n}", f"s{n}") for n in range(3))).errors
    return client


def test_a_pipeline_needs_a_statement_whose_eviction_is_skipped(crowded):
    replies = crowded.exchange(m.extended("select 1 / 0"), m.run_prepared("s0"), m.sync(),
                               m.run_prepared("s1"), m.sync(), count=2)
    assert (replies.sqlstates, replies.rows) == (["22012"], [("1",)])


def test_an_evicted_parse_does_not_vouch_for_a_later_one(db, crowded):
    with db.gate():
        first = crowded.exchange(*(m.run_prepared(f"s{n}") for n in range(3)), m.sync(),
                                 m.extended(f"select {GATE}"), m.extended("selec"), m.run_prepared("s0"), m.sync())
        assert not first.errors
        crowded.send(m.run_prepared("s0"), m.sync())
        db.wait_at_gate()
    assert crowded.read_until().sqlstates == ["42601"]
    assert crowded.read_until().rows == [("0",)]


def test_unnamed_statement_across_round_trips(pair):
    first, second = pair
    first.synced(m.parse("select 'first'"), m.describe_statement())
    assert run(second) == "26000"
    second.synced(m.parse("select 'second'"))
    assert [run(first), run(second), run(first)] == [[("first",)], [("second",)], [("first",)]]
    second.query("select 1")
    assert [run(first), run(second)] == [[("first",)], "26000"]
    assert second.synced(m.describe_statement()).sqlstates == ["26000"]


@pytest.mark.parametrize("deallocate", ["DEALLOCATE pdo_stmt_1", 'deallocate prepare "pdo_stmt_1";'])
def test_sql_deallocate_of_a_protocol_statement(db, varied_pooler, deallocate):
    db.sql("create table t (n int)")

    def script(client):
        client.query(HOLD)
        client.synced(m.extended("insert into t values (1)", name="pdo_stmt_1"))
        return client.query(deallocate) + client.query("commit") + client.synced(m.run_prepared("pdo_stmt_1"))

    replies = same_replies(db, varied_pooler, script)
    assert (replies.tags, replies.sqlstates) == (["DEALLOCATE", "COMMIT"], ["26000"])
    assert db.value("select count(*) from t") == 2


@pytest.mark.parametrize("command", ["deallocate all", "discard all"])
@pytest.mark.parametrize("send", [m.query, m.extended_query], ids=["simple", "extended"])
def test_dropping_all_statements(pair, command, send):
    first, second = pair
    for client in pair:
        client.synced(m.extended("select 1", name="s"))
    replies = first.exchange(send(command), m.run_prepared("s"), m.sync(), count=2)
    assert (replies.tags, replies.sqlstates) == ([command.upper()], ["26000"])
    assert run(second, "s") == [("1",)]
    assert first.synced(m.extended("select 2", name="s")).rows == [("2",)]


def test_fresh_parse_after_a_migration(db, pair):
    first, second = pair
    db.sql("create table t as select 1 as a")
    assert first.synced(m.extended("select * from t", name="s")).rows == [("1",)]
    db.sql("alter table t add b int default 2")
    assert run(first, "s") in ("0A000", [("1", "2")])
    second.synced(m.parse("select * from t", "s"))
    assert run(second, "s") == [("1", "2")]
    assert first.synced(m.close_statement("s"), m.extended("select * from t", name="s")).rows == [("1", "2")]


@pytest.mark.parametrize("setting, values, sql, results", [
    ("TimeZone", ["UTC", "Asia/Tokyo"], "select extract(epoch from timestamptz '1970-01-02')::int", ["86400", "54000"]),
    ("DateStyle", ["ISO, MDY", "ISO, DMY"], "select date '01/02/2000'", ["2000-01-02", "2000-02-01"]),
    ("client_encoding", ["UTF8", "LATIN1"], "select length('\u00e9')", ["1", "2"]),
    ("standard_conforming_strings", ["on", "off"], r"select length('\n')", ["2", "1"])])
def test_each_client_has_its_own_reading(pair, setting, values, sql, results):
    for client, value in zip(pair, values):
        client.query(f"set {setting} = '{value}'")
        client.synced(m.parse(sql, "s"))
    for _ in range(2):
        assert [run(client, "s") for client in pair] == [[(result,)] for result in results]


def test_now_is_fixed_at_parse(pair):
    first, second = pair
    sql = "select extract(epoch from 'now'::timestamptz)"
    early = first.synced(m.extended(sql, name="s")).rows
    late = second.synced(m.extended(sql, name="s")).rows
    assert early < late
    assert [run(first, "s"), run(second, "s")] == [early, late]


@pytest.mark.parametrize("prelude, status", [("", "I"), ("begin", "E")], ids=["idle", "in-transaction"])
@pytest.mark.parametrize("request_, sqlstate", [
    pytest.param(m.parse("select 2", "mine"), "42P05", id="parse-again"),
    pytest.param(m.bind("unknown"), "26000", id="bind-unknown"),
    pytest.param(m.describe_statement("PGBOUNCER_1"), "26000", id="describe-internal-name"),
    pytest.param(m.bind("mine", [1]), "08P01", id="too-many-values")])
def test_wrong_names(db, varied_pooler, prelude, status, request_, sqlstate):
    def script(client):
        replies = client.synced(m.extended("select 1", name="mine"), m.close_statement("unknown"))
        replies += client.query(prelude) + client.synced(request_, m.execute())
        assert replies.status == status
        return replies + client.query("rollback") + client.synced(m.run_prepared("mine"))

    replies = same_replies(db, varied_pooler, script)
    assert (replies.sqlstates, replies.rows) == ([sqlstate], [("1",), ("1",)])


def test_prepare_needs_no_free_server_for_a_known_statement(db, make_varied_pooler):
    pooler = make_varied_pooler(default_pool_size=1)
    with pooler.wire() as first, pooler.wire() as second:
        first.synced(m.extended("select 1", name="s"))
        with db.gate():
            first.send(m.query(f"select {GATE}"))
            db.wait_at_gate()
            assert second.synced(m.parse("select 1", "s")).kinds == "1Z"
        first.read_until()
        assert run(second, "s") == [("1",)]


def test_names_pass_through_when_tracking_is_off(make_pooler):
    with make_pooler(max_prepared_statements=0, default_pool_size=1).wire() as client:
        assert client.synced(m.extended("select name from pg_prepared_statements", name="mine")).rows == [("mine",)]
