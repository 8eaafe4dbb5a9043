"""Calls, rows, errors, bytes and time go to the right statement, once."""
import time

import pytest

from support import messages as m
from support.postgres import GATE
from support.queries import activity, counted, queries, total
from support.system import wait_until


def test_literal_and_parameter_forms_share_a_row(db, varied_pooler):
    db.sql("create table t as select generate_series(1, 10) as n")
    with varied_pooler.wire(application_name="web") as client:
        for limit in range(20):
            client.query(f"select n from t where n <= {limit % 4}")
        client.synced(m.extended("select n from t where n <= $1", ["5"]))
        client.synced(m.parse("SELECT n FROM t WHERE n <= $1", "named"))
        for _ in range(3):
            client.synced(m.run_prepared("named", ["2"]))
    row, = queries(varied_pooler).values()
    assert (row["calls"], row["rows"], row["errors"], row["applications"]) == (24, 41, 0, "web:24")
    assert (row["database"], row["user"], len(row["fingerprint"])) == (db.dbname, "app", 16)
    assert 0 < row["min_time"] <= row["p50_time"] <= row["p99_time"] <= row["max_time"] <= row["total_time"]
    assert row["recent_calls"] == 24


def test_pipelined_failed_and_skipped(db, varied_pooler):
    db.sql("create table t (n int primary key)")
    with varied_pooler.wire(application_name="replayed", TimeZone="Asia/Tokyo") as client:
        client.exchange(
            m.extended("insert into t values ($1)", ["1"]), m.extended("insert into t values ($1)", ["1"]),
            m.extended("delete from t"), m.sync(),
            m.extended("selec 1"), m.extended("delete from t"), m.sync(),
            m.extended("select $1::int", ["x"]), m.sync(),
            m.extended("select generate_series(1, 3)"), m.sync(), m.query("select generate_series(1, 4)"), count=5)
    assert counted(varied_pooler, "calls", "errors", "rows", "sqlstates") == {
        "insert into t values ($1)": (2, 1, 1, "23505:1"),
        "selec $1": (1, 1, 0, "42601:1"),
        "select $1::int": (1, 1, 0, "22P02:1"),
        "select generate_series($1, $2)": (2, 0, 7, "")}


def test_a_portal_fetched_in_parts_is_one_call(varied_pooler):
    with varied_pooler.wire() as client:
        client.query("begin")
        client.synced(m.parse("select generate_series(1, 10)"), m.bind(portal="whole"), m.execute("whole", 3))
        client.synced(m.parse("select * from generate_series(1, 10)"), m.bind(portal="left"), m.execute("left", 2))
        for _ in range(3):
            client.synced(m.execute("whole", 3))
        client.synced(m.execute("left", 2))
        client.query("commit")
    assert counted(varied_pooler, "calls", "rows") == {
        "begin": (1, 0), "commit": (1, 0),
        "select generate_series($1, $2)": (1, 10), "select * from generate_series($1, $2)": (1, 4)}


def test_each_statement_of_a_query_is_counted(db, varied_pooler):
    db.sql("create table t (n int)")
    with varied_pooler.wire() as client:
        client.query("insert into t values (1), (2);; select ';' from t; -- done")
        client.query("insert into t values (3); select 1/0; delete from t")
        client.query("delete from t; selec 1")
        client.query("select 'x' from t")
    assert counted(varied_pooler, "calls", "errors", "rows") == {
        "insert into t values ($1), ...": (2, 0, 3), "select $1 from t": (2, 0, 4), "select $1/$2": (1, 1, 0),
        "delete from t; selec $1": (1, 1, 0)}


def test_an_error_at_commit_goes_to_the_last_statement(db, make_pooler):
    db.sql("create table t (n int unique deferrable initially deferred); insert into t values (1)")
    pooler = make_pooler()
    with pooler.wire() as client:
        assert client.synced(m.extended("insert into t values (1)")).kinds == "12CEZ"
        assert client.query("insert into t values (1)").kinds == "EZ"
    assert counted(pooler, "calls", "sqlstates") == {"insert into t values ($1)": (2, "23505:2")}


def test_bytes_are_those_on_the_wire(db, make_pooler):
    db.sql("create table t (a text)")
    pooler = make_pooler()
    conversations = {
        "select repeat($1, $2)": [m.query("select repeat('x', 100000)")],
        "select length($1)": [m.extended("select length($1)", ["y" * 300000]), m.sync()],
        "copy t from stdin": [m.query("copy t from stdin"), m.copy_data("z" * 5000 + "\n"), m.copy_data("z\n"),
                              m.copy_done()],
        "copy t to stdout": [m.query("copy t to stdout")]}
    expected = {}
    with pooler.wire() as client:
        for text, messages in conversations.items():
            replies = client.exchange(*messages)
            expected[text] = (sum(map(len, messages)), sum(5 + len(reply.body) for reply in replies))
    assert counted(pooler, "bytes_received", "bytes_sent") == expected


def test_time_goes_to_the_slow_statement_of_a_batch(make_pooler):
    pooler = make_pooler()
    with pooler.wire() as client:
        for _ in range(50):
            client.query("select 1")
        pooler.console("RESET QUERIES")
        client.synced(m.extended("select 1"), m.extended("select pg_sleep(0.3)"), m.extended("select 1"))
    times = counted(pooler, "total_time")
    assert times["select pg_sleep($1)"] > times["select $1"] and sum(times.values()) >= 300000


def test_waiting_and_idling_are_not_run_time(make_pooler):
    pooler = make_pooler(default_pool_size=1)
    with pooler.wire() as holder, pooler.wire() as waiter:
        holder.query("begin")
        holder.query("select 1")
        waiter.send(m.query("select now()"))
        pooler.wait_for_pool(cl_waiting=1)
        time.sleep(0.2)
        holder.query("commit")
        waiter.read_until("Z")
    rows = queries(pooler)
    assert rows["select $1"]["idle_in_xact_time"] >= 200000 > rows["commit"]["idle_in_xact_time"]
    assert rows["select now()"]["wait_time"] >= 200000 > rows["commit"]["wait_time"]


def test_an_abandoned_statement_is_an_error(db, make_pooler):
    pooler = make_pooler()
    with db.gate(), pooler.wire() as client:
        client.send(m.query(f"select {GATE}"))
        db.wait_at_gate()
        client.reset()
        row, = wait_until(lambda: pooler.console("SHOW QUERIES"))
    assert (row["calls"], row["errors"], row["sqlstates"]) == (1, 1, "08006:1")


def test_passing_names_do_not_multiply_rows(make_pooler):
    pooler = make_pooler()
    with pooler.wire() as client:
        for name in "abc":
            for text in ("begin", f"savepoint {name}", f"release {name}", f"declare {name} cursor for select 1",
                         f"fetch 1 from {name}", f"close {name}", f"prepare transaction '{name}'",
                         f"rollback prepared '{name}'"):
                assert not client.query(text).errors
    assert list(counted(pooler, "calls").values()) == [3] * 8


def test_applications_and_tags(make_pooler):
    pooler = make_pooler()
    with pooler.wire(application_name="web") as client:
        client.query("select 1 /*controller='users',traceparent='00-1'*/")
        client.query("set application_name = 'job'")
        client.synced(m.parse("select abs($1::int) /*controller='users',action='show'*/", "s"))
        for _ in range(2):
            client.query("select 2")
            client.synced(m.run_prepared("s", ["1"]))
    assert counted(pooler, "applications", "tags") == {
        "select $1": ("job:2, web:1", "controller=users:1"), "set application_name = $1": ("", ""),
        "select abs($1::int)": ("job:2", "action=show:2, controller=users:2")}


def test_a_bind_keeps_its_text_when_the_statement_is_parsed_anew(make_pooler):
    """New settings and a new server make the pooler replace its only copy of the text. ASan sees a stale read."""
    pooler = make_pooler(default_pool_size=1, track_activity_query_size=100)
    sql = "select abs($1::int) /*action='show'*/"
    with pooler.wire(application_name="web") as client:
        client.synced(m.parse(sql, "s"))
        client.query("set timezone = 'Asia/Tokyo'")
        pooler.console("RECONNECT")
        wait_until(lambda: not pooler.console("SHOW SERVERS"))
        assert client.synced(m.run_prepared("s", ["-1"])).rows == [("1",)]
        assert activity(pooler, "web")["query"] == sql
    assert counted(pooler, "calls", "tags")["select abs($1::int)"] == (1, "action=show:1")


@pytest.mark.threaded
def test_calls_and_rows_equal_those_of_pg_stat_statements(make_cluster, make_pooler, workdir):
    server = make_cluster(shared_preload_libraries="pg_stat_statements").create_database()
    server.sql("create extension pg_stat_statements", user="postgres")
    server.sql("create table a (n int); create table b (n int); create table c (n int); create table d (n int)")
    # With one application_name for all, the pooler has no transaction of its own to set it in.
    pooler = make_pooler(server=server, databases={server.dbname: {"application_name": "pgbench"}}, workers=4,
                         default_pool_size=3)
    script = workdir / "mixed.sql"
    work = ("\\set n random(1, 20)\ninsert into a select generate_series(1, :n) limit 3;\n"
            "select n from a where n < :n limit 5;\nupdate b set n = n where n = :n and false;\n")
    server.sql("select pg_stat_statements_reset()", user="postgres")
    for mode in ("simple", "extended", "prepared"):
        # Some versions of pg_stat_statements count a prepared BEGIN only the first time that it runs.
        script.write_text(work if mode == "prepared" else f"begin;\n{work}commit;\n")
        pooler.tool("pgbench", "-n", "-M", mode, "-c", 6, "-t", 20, "-f", script)
    with pooler.wire() as client:
        client.exchange(m.query("copy c from stdin"), m.copy_data("1\n2\n3\n"), m.copy_done())
        client.query("copy c to stdout")
        client.query("insert into d values (1); delete from d where n = 1; insert into d values (2)")
        client.query("prepare p (int) as select count(*) from c group by n having n > $1")
        for n in range(3):
            client.query(f"execute p ({n})")
        client.exchange(m.extended("insert into d values ($1)", ["3"]), m.sync(), m.query("table d"), count=2)
    theirs = server.sql("select query, calls, rows from pg_stat_statements where userid = 'app'::regrole",
                        user="postgres")
    ours = counted(pooler, "calls", "rows")
    for start in ("begin", "commit", "insert into a", "select n from a", "update b", "copy c from", "copy c to",
                  "insert into d", "delete from d", "select count(*) from c", "table d"):
        expected = [(calls, rows) for text, calls, rows in theirs if start in text]
        assert expected and [value for text, value in ours.items() if text.startswith(start)] == [
            tuple(map(sum, zip(*expected)))], start


@pytest.mark.threaded
def test_call_and_set_have_one_exact_row_each(db, make_pooler, workdir):
    db.sql("create procedure test(n int) language sql as ''")
    pooler = make_pooler(workers=4, tls=True)
    script = workdir / "utility.sql"
    script.write_text("\\set x random(1, 100000000)\ncall test(:x);\nset application_name = ':x';\n")
    pooler.tool("pgbench", "-n", "-c", 8, "-t", 250, "-f", script)
    assert counted(pooler, "calls") == {"call test($1)": 2000, "set application_name = $1": 2000}


def test_tracking_can_be_switched_in_mid_statement(db, make_pooler):
    pooler = make_pooler(track_queries=0, session_state="ignore")
    with pooler.wire() as client:
        client.synced(m.parse("select 1", "s"))
        client.query("select now()")
        for setting in (1, 0, 1):
            with db.gate():
                client.send(m.query(f"select {GATE}; select 2 as two"), m.extended("select version()"), m.sync())
                db.wait_at_gate()
                pooler.console(f"SET track_queries = {setting}")
            assert not client.read_until("Z", 2).errors
        client.synced(m.run_prepared("s"))
    assert counted(pooler, "calls") == {"select $1": 1}


def test_off_means_that_the_text_is_not_read(make_pooler):
    pooler = make_pooler(track_queries=0, session_state="ignore")
    with pooler.wire(application_name="unread", TimeZone="Asia/Tokyo") as client:
        client.query("reset timezone")
        assert client.parameters["TimeZone"] == "UTC"  # only a pooler that sees the RESET gives Tokyo back
        pooler.console("SET track_queries = 1")
        assert activity(pooler, "unread")["query"] is None and queries(pooler) == {}
        client.query("reset timezone")
        assert client.value("show timezone") == "Asia/Tokyo"
        pooler.console("SET track_queries = 0")
        for _ in range(2):
            assert not client.synced(m.parse("select 1", "s")).errors and not client.query("deallocate s").errors


def test_tracking_is_per_database(db, make_pooler):
    pooler = make_pooler(databases={"seen": {}, "unseen": {"track_queries": 0}})
    for name in ("seen", "unseen"):
        pooler.sql("select 1", dbname=name)
    assert counted(pooler, "database", "calls") == {"select $1": ("seen", 1)}


def test_slow_statements_are_logged(make_pooler):
    pooler = make_pooler(log_min_duration=0.2, track_queries=0)
    pooler.sql("select pg_sleep(0.25), 'secret' /* secret */")
    line = pooler.wait_for_log(r"app@.* slow statement: wait=[\d.]+ ms run=([\d.]+) ms query: (.*)")
    assert float(line[1]) >= 250 and line[2] == "select pg_sleep($1), $2"
    assert total(pooler, "calls") == 0


@pytest.mark.parametrize("queued", [m.run_prepared("s", ["1"]) + m.sync(), m.query("select 2 + $1"),
                                    m.extended("select 2 + $1", ["1"]) + m.sync()], ids=["bind", "query", "parse"])
def test_activity_shows_running_and_queued_statements(db, make_pooler, queued):
    pooler = make_pooler(default_pool_size=1, track_activity_query_size=10, stats_users="app")
    with pooler.wire(application_name="runs") as first, pooler.wire(application_name="waits") as second:
        second.synced(m.parse("select 2 + $1", "s"))
        second.query("select now()")
        with db.gate():
            first.send(m.query(f"select 'a\u20ac', {GATE}"))
            db.wait_at_gate()
            second.send(queued)
            pooler.wait_for_pool(cl_waiting=1)
            assert [activity(pooler, name)["query"] for name in ("runs", "waits")] == ["select 'a", "select 2 +"]
            assert [activity(pooler, name, user="app")["query"] for name in ("runs", "waits")] == [
                "select $1, pg_advisory_xact_lock_shared($2)", "select $2 + $1"]
        first.read_until("Z")
        second.read_until("Z")


def subtransaction_steps():
    yield from ("begin", "insert into t values (0)", "savepoint a", "savepoint b", "select * from t",
                "update t set n = 1 where false", "insert into t values (1)", "release b", "savepoint b",
                "select * from t for update", "rollback to b", "insert into t values (2)", "select 1/0",
                "rollback to b", "with x as (delete from t returning n) select count(*) from x", "rollback to a")
    for _ in range(70):
        yield "savepoint s; insert into t values (3); release s"
    yield from ("rollback to a", "commit and chain", "commit")


def test_subtransactions_are_counted_as_the_server_counts_them(pg18, make_pooler):
    server = pg18.create_database()
    server.sql("create table t (n int)")
    pooler = make_pooler(server=server)
    with pooler.wire(application_name="nested") as client, server.connect(user="postgres") as observer:
        pid = int(client.value("select pg_backend_pid()"))
        for step in subtransaction_steps():
            client.query(step)
            count, overflowed = observer.execute(
                "select s.* from pg_stat_get_backend_idset() id, pg_stat_get_backend_subxact(id) s"
                " where pg_stat_get_backend_pid(id) = %s", [pid]).fetchone()
            row = activity(pooler, "nested")
            assert (min(row["subxacts"], 64), row["subxact_overflow"]) == (count, overflowed), step


def test_a_subtransaction_overflow_is_counted_and_logged_once(db, make_pooler):
    db.sql("create table t (n int)")
    pooler = make_pooler()
    with pooler.wire(application_name="nested") as client:
        for step in subtransaction_steps():
            client.query(step)
        assert activity(pooler, "nested")["subxacts"] == 0
    assert queries(pooler)["insert into t values ($1)"]["subxact_overflows"] == total(pooler, "subxact_overflows") == 1
    pooler.wait_for_log(r"WARNING .*app@.* subtransaction overflow")
    assert pooler.log().count("subtransaction overflow") == 1
