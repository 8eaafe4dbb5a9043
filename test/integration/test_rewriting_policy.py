"""When the rewriter steps in and when it steps back, and how it gets on with the rest of the pooler."""
import concurrent.futures
import re
import signal

import pytest

from support import messages as m
from support.client import HOLD
from support.postgres import GATE
from support.rewriting import Side, prepared_texts, rewrite_row, rewritten, warm
from support.system import wait_until

SCHEMA = "create table t (id int primary key, ts timestamp); insert into t select generate_series(1, 100)"
POINT = "select id from t where id = 1"
FORCED = {"auto_prepare": "always", "auto_prepare_threshold": 0, "default_pool_size": 1}


@pytest.fixture(autouse=True)
def table(db):
    db.sql(SCHEMA)


@pytest.fixture
def relay(db, make_relay):
    relay = make_relay(db)
    relay.record = True
    return relay


def test_it_is_off_until_switched_on_for_a_database_or_user(make_pooler, cleanup):
    pooler = make_pooler(databases={"plain": {}, "quick": {"auto_prepare": "autocommit"}}, auto_prepare_threshold=0,
                         users={"md5_user": {"auto_prepare": "always"}})
    clients = [cleanup.enter_context(pooler.wire(**given)) for given in ({}, {"dbname": "quick"}, {"user": "md5_user"})]

    def gains(client):
        before = rewritten(pooler)
        for sql in (POINT, HOLD, POINT, "commit"):
            client.query(sql)
        return rewritten(pooler) - before

    assert [gains(client) for client in clients] == [0, 1, 2]
    assert {row["reason"] for row in pooler.console("SHOW REWRITES")} == {None, "it runs in a transaction block"}
    pooler.console("SET auto_prepare = always")
    assert gains(clients[0]) == 2
    pooler.console("SET auto_prepare = off")
    assert gains(clients[0]) == 0


@pytest.mark.parametrize("pool_mode", ["session", "transaction", "statement"])
def test_a_shape_is_rewritten_once_it_has_repeated(make_pooler, pool_mode):
    pooler = make_pooler(auto_prepare="autocommit", pool_mode=pool_mode, default_pool_size=1)
    with pooler.wire() as client:
        for _ in range(4):
            client.query(POINT)
        assert prepared_texts(client) == []
        warm(pooler, client, POINT)
        client.query(POINT)  # the earlier calls may have followed a proof, and so have not been timed
        assert prepared_texts(client) == ["select id from t where id = $1"]
    row = rewrite_row(pooler, "from t")
    assert (row["state"], row["reason"]) == ("prepared", None) and row["simple_time"] > 0 and row["prepared_time"] > 0
    counted = next(query for query in pooler.console("SHOW QUERIES") if query["fingerprint"] == row["fingerprint"])
    assert (counted["rows"], counted["prepared_calls"]) == (counted["calls"], row["prepared_calls"])
    assert counted["calls"] - row["simple_calls"] - row["prepared_calls"] in (0, 1), "only the first may go uncounted"


def test_a_fingerprint_can_be_excluded(make_pooler):
    pooler = make_pooler(**FORCED)
    with pooler.wire() as client:
        client.query(POINT)
        pooler.console(f"SET auto_prepare_exclude = '{rewrite_row(pooler, 'from t')['fingerprint']}'")
        client.query(POINT)
        row = rewrite_row(pooler, "from t")
        assert (row["state"], row["prepared_calls"], row["simple_calls"]) == ("excluded", 1, 1)
        pooler.console("SET auto_prepare_exclude = ''")
        client.query(POINT)
        assert rewritten(pooler) == 2


def test_a_refusal_has_its_reason(make_pooler):
    pooler = make_pooler(**FORCED)
    with pooler.wire() as client:
        for sql, reason in (("select current_query()", "can see its own text"),
                            ("select set_config('work_mem', '5MB', false)", "it may change the session"),
                            ("select timestamp(0) 'today'", "a string that stays in it may read the clock")):
            client.query(sql)
            row = rewrite_row(pooler, re.match(r"select \w+", sql)[0])
            assert (row["state"], row["reason"], row["prepared_calls"]) == ("refused", reason, 0)


def test_a_cached_rewrite_adds_no_round_trip(db, make_pooler):
    """The server waits at the gate in Execute. All that it needs to finish must have been sent by then."""
    pooler = make_pooler(**FORCED)
    sql = f"select {GATE}, id from t where id = 1"
    with pooler.wire() as client:
        client.query(sql)
        with db.gate():
            client.send(m.query(sql))
            db.wait_at_gate()
            assert db.backends("query like '%id = $_'")
            pooler.signal(signal.SIGSTOP)
        try:
            wait_until(lambda: db.backends("state = 'idle' and query like '%id = $_'"), "the server has finished")
        finally:
            pooler.signal(signal.SIGCONT)
        assert client.read_until().kinds == "TDCZ"


def test_pipelined_queries_keep_their_pipeline(make_pooler):
    pooler = make_pooler(**FORCED)
    with pooler.wire() as client:
        client.query(POINT)
        replies = client.exchange(*map(m.query, [POINT, "begin", "select 1 / 0", POINT, "rollback"]), count=5)
        assert (replies.kinds, rewritten(pooler)) == ("TDCZCZEZEZCZ", 1)


def test_one_off_shapes_do_not_evict_hot_ones(make_pooler):
    pooler = make_pooler(auto_prepare="autocommit", default_pool_size=1, max_prepared_statements=4)
    with pooler.wire() as client:
        client.synced(m.parse("select 'own'", "own"))
        warm(pooler, client, POINT)
        for n in range(1500):
            client.query(f"select 1 as one_off_{n}")
        assert sorted(prepared_texts(client)) == ["select 'own'", "select id from t where id = $1"]
        warm(pooler, client, "select ts from t where id = 1")
        assert len(prepared_texts(client)) == 2
        assert client.synced(m.run_prepared("own")).rows == [("own",)]


def test_skewed_values_go_back_to_simple(db, make_pooler):
    """Rare values are quick only with the index, which a plan for all values does not use."""
    db.sql("""create table skewed as select 0 as kind from generate_series(1, 30000);
              create index on skewed (kind); analyze skewed""")
    pooler = make_pooler(auto_prepare="autocommit", default_pool_size=1)
    with pooler.wire() as client:
        def found_slower(kind):
            for _ in range(60):
                client.query(f"select count(*) from skewed where kind = {kind}")
            return rewrite_row(pooler, "skewed").get("state") == "slower"

        client.query("set plan_cache_mode = force_generic_plan")
        wait_until(lambda: found_slower(7), "the shape is found slower")
        row = rewrite_row(pooler, "skewed")
        assert found_slower(7) and rewrite_row(pooler, "skewed")["prepared_calls"] == row["prepared_calls"] > 0


def test_a_type_that_changed_around_the_pooler_does_not_last(db, make_pooler):
    pooler = make_pooler(**FORCED)
    store = "update t set ts = '2024-01-01 05:00+05' where id = 1 returning ts = '2024-01-01 00:00+00'::timestamptz"
    with pooler.wire() as client:
        assert client.value(store) == "f"
        db.sql("alter table t alter ts type timestamptz")
        wait_until(lambda: client.value(store) == "t", "the offset is no longer dropped")


def test_a_proof_is_renewed(db, make_pooler):
    db.sql("create table spans (span text)")
    pooler = make_pooler(**FORCED)
    store = "insert into spans values ('1') returning span::text"
    with pooler.wire() as client:
        assert client.value(store) == "1"
        db.sql("alter table spans alter span type interval year using null")
        wait_until(lambda: client.value(store) == "1 year", "the literal is left in the text")
        warm(pooler, client, store)
        assert client.value(store) == "1 year"


def test_a_proof_does_not_wait_for_one_clients_transaction(make_pooler):
    pooler = make_pooler(**{**FORCED, "default_pool_size": 2})
    with pooler.wire() as idler, pooler.wire() as client:
        idler.query("begin")
        idler.query(POINT)
        warm(pooler, client, POINT)


def test_frequent_ddl_does_not_cost_a_proof_each_time(make_pooler, relay):
    pooler = make_pooler(databases={"db": relay.entry}, auto_prepare="autocommit", default_pool_size=1)
    with pooler.wire() as client:
        warm(pooler, client, POINT)
        for _ in range(200):
            client.query("do $$begin end$$")
            client.query(POINT)
        assert 1 <= relay.sent.count(b"lock_timeout") < 20
        wait_until(lambda: [client.query(POINT) for _ in range(50)]
                   and rewrite_row(pooler, "from t")["state"] == "prepared", "it is proved again")


def test_a_statement_behind_another_clients_ddl_sees_the_new_type(db, make_pooler):
    pooler = make_pooler(**{**FORCED, "default_pool_size": 2})
    store = "update t set ts = '2024-01-01 05:00+05' where id = 1"
    with pooler.wire() as client, pooler.wire() as admin:
        admin.query("begin")
        client.query(store)
        admin.query("alter table t alter ts type timestamptz")
        client.send(m.query(store))
        wait_until(lambda: db.backends("wait_event_type = 'Lock'"), "the update waits")
        admin.query("commit")
        assert client.read_until().tags == ["UPDATE 1"]
        assert client.value("select ts from t where id = 1") == "2024-01-01 00:00:00+00"


def test_a_statement_behind_pipelined_ddl_sees_the_new_type(db, make_pooler):
    pooler = make_pooler(**{**FORCED, "default_pool_size": 2})
    store = "update t set ts = '2024-01-01 05:00+05' where id = 1"
    with pooler.wire() as client, pooler.wire() as admin:
        with db.gate():
            admin.send(m.query("select") + m.query(f"select {GATE}; alter table t alter ts type timestamptz"))
            admin.read_until()
            assert client.query(store).tags == ["UPDATE 1"]
            assert rewritten(pooler) == 0
        admin.read_until()
        client.query(store)
        assert (client.value("select ts from t where id = 1"), rewritten(pooler)) == ("2024-01-01 00:00:00+00", 2)


@pytest.mark.parametrize("mode", ["fast", "immediate"], ids=["orderly", "crash"])
def test_a_server_restarts_with_another_schema(make_cluster, make_pooler, cleanup, mode):
    """Two poolers, of which only one rewrites, each have a database. Their clients must see the same."""
    cluster = make_cluster(synchronous_commit="on")
    requests = ["insert into t values (1, '2024-01-01 05:00+05', '1') returning *", "select * from t order by 1, 2",
                m.extended("update t set ts = $1 returning ts", ["2024-06-01 05:00+05"]) + m.sync()]

    def start(auto_prepare):
        db = cluster.create_database()
        db.sql("create table t (id int, ts timestamp, span text)")
        pooler = make_pooler(server=db, **{**FORCED, "default_pool_size": 2, "auto_prepare": auto_prepare})
        side, caught = Side(db, pooler, {}), cleanup.enter_context(pooler.wire())
        cleanup.callback(side.client.close)
        caught.send(m.query("select pg_sleep(1000)"))
        wait_until(lambda: db.backends("wait_event = 'PgSleep'"), "a query is under way")
        return db, pooler, side, caught

    def run_all():
        for request in requests * 7:
            (replies, plain), (_, rewriting) = (side.run(request) for side in sides)
            assert rewriting == plain and not replies.errors

    databases, poolers, sides, caught = zip(start("off"), start("always"))
    run_all()
    assert rewritten(poolers[1]) == 21
    poolers[1].wait_for_pool(sv_active=1)
    cluster.restart(mode)
    for db, pooler in zip(databases, poolers):
        db.sql("alter table t alter ts type timestamptz, alter span type interval year using null, add extra int")
        pooler.wait_for_pool(sv_idle=0, sv_active=0)
    plain, rewriting = (client.read_to_close().sqlstates for client in caught)
    assert rewriting == plain != []
    run_all()
    assert rewritten(poolers[1]) == 42
    assert sides[1].tables() == sides[0].tables()


def test_servers_that_lose_their_statements(db, make_pooler):
    db.sql("create function forget() returns void language plpgsql as $$begin execute 'deallocate all'; end$$")
    pooler = make_pooler(**FORCED)
    with pooler.wire() as client:
        warm(pooler, client, POINT)
        client.run("select forget(); select")
        assert client.value(POINT) == "1"
        before = rewritten(pooler)
        assert [client.value(POINT), rewritten(pooler)] == ["1", before + 1]
        db.terminate()
        pooler.wait_for_pool(sv_idle=0)
        assert [client.value(POINT), rewritten(pooler)] == ["1", before + 2]


@pytest.mark.parametrize("stage", ["bind", "execute"])
def test_a_cancel_is_not_retried(db, make_pooler, stage):
    pooler = make_pooler(**FORCED)
    sql = f"select {GATE} from t where id = 1"
    with pooler.wire() as client, db.wire() as holder:
        client.query(sql)
        holder.query("begin; lock t" if stage == "bind" else "select pg_advisory_lock(4242)")
        client.send(m.query(sql))
        wait_until(lambda: db.backends("wait_event_type = 'Lock'"), "the query waits")
        client.cancel()
        assert client.read_until().sqlstates == ["57014"]


def test_either_side_may_leave_during_an_attempt(db, make_pooler):
    pooler = make_pooler(**FORCED)
    sql = f"select {GATE} from t where id = 1"
    with db.gate():
        with pooler.wire() as client:
            client.send(m.query(sql))
            db.wait_at_gate()
            db.terminate("wait_event = 'advisory'")
            assert client.read_to_close().sqlstates == ["57P01"]
        with pooler.wire() as client:
            client.send(m.query(sql))
            db.wait_at_gate()
        db.wait_at_gate(0)
    assert pooler.value(POINT) == 1


def test_batched_clients_get_their_own_replies(db, make_pooler, workers):
    pooler = make_pooler(auto_prepare="autocommit", default_pool_size=workers, pipeline_depth=8, workers=workers)

    def customer(number):
        with pooler.wire() as client:
            for n in range(60):
                key = (number * 7 + n) % 100 + 1
                if n % 20 == 19:
                    assert client.query("select id from t where id = 'x'").errors[0]["P"] == "29"
                elif n % 2:
                    assert client.query(f"select id from t where id = '{key}'").rows == [(str(key),)]
                else:
                    replies = client.synced(m.extended("select -id from t where id = $1", [key]))
                    assert (replies.kinds, replies.rows) == ("12DCZ", [(str(-key),)])

    def batched_and_rewritten():
        with concurrent.futures.ThreadPoolExecutor(16) as threads:
            list(threads.map(customer, range(16)))
        return pooler.console("SHOW BATCHES")[0]["batched_queries"] > 100 and rewritten(pooler) > 400

    wait_until(batched_and_rewritten, "queries were batched and rewritten")


def test_queries_that_are_due_together_are_proved_one_at_a_time(db, make_pooler, wire):
    columns = [f"c{n}" for n in range(8)]
    db.sql(f"create table wide ({' int, '.join(columns)} int)")
    pooler = make_pooler(auto_prepare="always", auto_prepare_threshold=2, default_pool_size=1)
    client, counts = wire(pooler), [0]

    def all_are_rewritten():
        before = rewritten(pooler)
        client.run("begin", *(f"select {column} from wide where {column} = 1" for column in columns), "commit")
        pooler.wait_for_rest()
        counts.append(rewritten(pooler) - before)
        return counts[-1] == len(columns)

    wait_until(all_are_rewritten, "every query is rewritten")
    assert max(after - before for before, after in zip(counts, counts[1:])) == 1
