"""Rules cap, time out and block statements, CANCEL QUERY stops them, and a fair queue keeps room for quick ones."""
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import messages as m
from support.client import HOLD
from support.postgres import GATE
from support.system import wait_until

WRITE = "insert into t values (1)"
GATED = f"select 'gated', {GATE}"
SPELLINGS = {
    "simple": m.query("INSERT  INTO t VALUES (2) -- another spelling"),
    "among others": m.query("insert into u values (1); insert into t values (3)"),
    "unnamed": m.extended("insert into t values ($1)", [4]) + m.sync(),
    "behind another": m.extended("insert into u values (1)") + m.extended("insert into t values ($1)", [4]) + m.sync(),
    "parsed earlier": m.run_prepared("s", [5]) + m.sync(),
    "prepared earlier": m.query("execute q(6)"),
    "prepared in the same query": m.query("prepare new as insert into t values (7); execute new"),
    "behind very many": m.query("insert into u values (1);" * 4000 + "insert into t values (8)"),
}


def fingerprint(pooler, sql, text):
    pooler.sql(sql)
    return next(row["fingerprint"] for row in pooler.console("SHOW QUERIES")
                if text in row["query"][:40].partition(" as ")[0])


def counts(pooler, name="r"):
    row, = (row for row in pooler.console("SHOW RULES") if row["name"] == name)
    return row["matched"], row["queued"], row["refused"], row["timed_out"]


def wait_for_queued(pooler, count):
    wait_until(lambda: sum(row["wait_event"] == "rule" for row in pooler.console("SHOW ACTIVITY")) == count,
               f"{count} wait for a rule")


@pytest.fixture
def pooler(db, make_pooler, workers):
    db.sql("create table t (n int); create table u (n int)")
    return make_pooler(workers=workers, default_pool_size=4)


@pytest.mark.parametrize("opening", [None, "begin", HOLD])
def test_a_block_holds_for_every_spelling(db, pooler, wire, opening):
    client = wire(pooler)
    client.synced(m.parse("insert into t values ($1)", "s"))
    client.run("prepare q (int) as insert into t values ($1)")
    pooler.console(f"SET RULE r = 'fingerprint={fingerprint(pooler, WRITE, 'into t values')} action=block'")
    for name, request in SPELLINGS.items():
        if opening:
            client.run(opening)
        replies = client.exchange(request)
        assert (replies.sqlstates, replies.status) == (["53000"], "E" if opening else "I"), name
        assert 'rule "r"' in replies.errors[0]["M"]
        if opening:
            assert client.query("select 1").sqlstates + client.query("commit").tags == ["25P02", "ROLLBACK"]
    assert db.sql("select (select count(*) from t), count(*) from u") == [(1, 0)]
    assert counts(pooler) == (len(SPELLINGS), 0, len(SPELLINGS), 0)
    pooler.console("DROP RULE r")
    client.run(WRITE)


@pytest.mark.parametrize("match, caught", [
    ("application=job", [False, True, False]), ("tag=controller:a/b", [False, False, True]),
    ("user=md5_user", [False, True, False]), ("database=elsewhere", [False] * 3),
    ("user=app tag=controller:a", [False] * 3)])
def test_what_a_rule_matches(make_pooler, wire, match, caught):
    pooler = make_pooler(rules={"r": f"{match} action=block"})
    asks = [(wire(pooler), "select 1"), (wire(pooler, user="md5_user", application_name="job"), "select 1"),
            (wire(pooler), "select 1 /*action='x',controller='a%2Fb'*/")]
    assert [bool(client.query(sql).errors) for client, sql in asks] == caught


def test_max_active_is_exact_and_its_queue_holds_no_server(db, pooler, wire):
    pooler.console(f"SET RULE r = 'fingerprint={fingerprint(pooler, GATED, 'advisory')} max_active=2'")
    pooler.console("SET defer_begin = 60")
    clients = [wire(pooler) for _ in range(9)]
    with db.gate():
        for n, client in enumerate(clients):
            if n % 3 == 2:
                client.run("begin")
            client.send(m.extended(GATED) + m.sync() if n % 2 else m.query(GATED))
            wait_for_queued(pooler, max(0, n - 1))
        assert wire(pooler).value("select 'unhindered'") == "unhindered"
        pooler.wait_for_pool(sv_active=2)
        clients.pop().close()
        clients[-1].cancel()
        assert clients.pop().read_until().sqlstates == ["57014"]
    for client in clients:
        assert client.read_until().rows[0][0] == "gated"
        client.query("rollback")
    assert counts(pooler) == (9, 7, 0, 0)


def test_statements_that_were_parsed_earlier_keep_their_place_in_the_queue(db, pooler, wire):
    db.sql("create sequence turns")
    clients = [wire(pooler) for _ in range(5)]
    for client in clients:
        client.synced(m.parse(f"select {GATE}, nextval('turns')", "s"))
    pooler.console("SET RULE r = 'user=app max_active=1'")
    with db.gate():
        for n, client in enumerate(clients):
            client.send(m.run_prepared("s") + m.sync())
            db.wait_at_gate()
            wait_for_queued(pooler, n)
    assert [client.read_until().rows[0][1] for client in clients] == list("12345")
    assert counts(pooler) == (5, 4, 0, 0)


@pytest.mark.parametrize("request_", [m.query("select 1"), m.extended_query("select 1"), m.query("execute s"),
                                      m.run_prepared("s") + m.sync()], ids=["simple", "unnamed", "execute", "bind"])
def test_a_statement_that_waits_for_a_server_is_judged_once(make_pooler, wire, request_):
    pooler = make_pooler(default_pool_size=1)
    holder, client = wire(pooler), wire(pooler, application_name="job")
    client.synced(m.parse("select 1", "s"))
    holder.run(HOLD)
    pooler.console("RECONNECT")
    pooler.console("SET RULE r = 'application=job max_rate=0.01'")
    client.send(request_)
    pooler.wait_for_pool(cl_waiting=1)
    holder.run("commit")
    assert client.read_until().rows == [("1",)]
    assert counts(pooler) == (1, 0, 0, 0)


def test_a_transaction_does_not_wait_for_a_client_that_needs_its_server(make_pooler, wire):
    pooler = make_pooler(default_pool_size=1, rules={"r": "tag=job:x max_active=1"})
    holder, other = wire(pooler), wire(pooler)
    holder.run(HOLD)
    other.send(m.query("select 2 /*job='x'*/"))
    pooler.wait_for_pool(cl_waiting=1)
    holder.run("select 1 /*job='x'*/", "commit")
    assert other.read_until().rows == [("2",)]


def test_a_crowd_never_passes_the_limit(db, pooler):
    db.sql("""create function alone() returns bool language plpgsql as $$
        declare got bool := pg_try_advisory_xact_lock(1);
              begin perform pg_sleep(0.001); return got; end $$""")
    pooler.console("SET RULE r = 'user=app max_active=1'")

    def work(_):
        with pooler.wire() as client:
            return {client.value("select alone()") for _ in range(20)}

    with ThreadPoolExecutor(8) as threads:
        assert set().union(*threads.map(work, range(8))) == {"t"}


def test_a_new_definition_applies_to_those_that_wait(db, pooler, wire):
    pooler.console("SET RULE r = 'user=app max_active=1'")
    running, waiting = wire(pooler), wire(pooler)
    with db.gate():
        running.send(m.query(GATED))
        db.wait_at_gate()
        waiting.send(m.query(WRITE))
        wait_for_queued(pooler, 1)
        pooler.console("SET RULE r = 'user=app action=block'")
        assert waiting.read_until().sqlstates == ["53000"]


def test_a_wait_for_a_rule_ends_with_query_wait_timeout(db, make_pooler, wire):
    pooler = make_pooler(query_wait_timeout=0.5, rules={"r": "user=app max_active=1"})
    running, waiting = wire(pooler), wire(pooler)
    with db.gate():
        running.send(m.query(GATED))
        db.wait_at_gate()
        assert waiting.query("select 1").sqlstates == ["53000"]
    assert waiting.value("select 1") == "1"


def test_max_rate_is_shared_by_all_clients(pooler, wire):
    clients = [wire(pooler) for _ in range(4)]
    pooler.console("SET RULE r = 'user=app max_rate=5'")
    start = time.monotonic()
    passed = sum(not client.query("select 1").errors for client in clients * 10)
    assert 5 <= passed <= 5 + 5 * (time.monotonic() - start)
    assert counts(pooler) == (40, 0, 40 - passed, 0)


@pytest.mark.parametrize("request_", [m.query(GATED), m.extended("select 1") + m.extended(GATED) + m.sync()], ids=str)
def test_a_timeout_cancels_the_statement(db, pooler, wire, request_):
    pooler.console(f"SET RULE r = 'fingerprint={fingerprint(pooler, GATED, 'advisory')} timeout=0.2'")
    client = wire(pooler)
    client.run("begin")
    with db.gate():
        replies = client.exchange(request_)
    assert (replies.sqlstates, replies.status, 'rule "r"' in replies.errors[0]["M"]) == (["57014"], "E", True)
    client.run("rollback", "select pg_sleep(0.3)")
    assert counts(pooler) == (1, 0, 0, 1)


@pytest.mark.parametrize("form", [m.query, m.extended_query], ids=["simple", "extended"])
@pytest.mark.parametrize("opening", ["select", HOLD])
def test_a_timeout_spares_the_statement_behind_its_own(make_pooler, wire, form, opening):
    """The first statement ends at about the time of its cancel."""
    client = wire(make_pooler(rules={"r": "tag=job:x timeout=0.01"}))
    for step in range(20):
        client.run(opening)
        client.send(form(f"select pg_sleep({0.008 + step / 5000}) /*job='x'*/"), form("select pg_sleep(0.01)"))
        first, second = client.read_until(), client.read_until()
        assert second.sqlstates == (["25P02"] if first.status == "E" else [])
        client.query("rollback")


def test_a_warning_only_counts(pooler, wire):
    pooler.console("SET RULE r = 'user=app action=block mode=warn'")
    wire(pooler).run("begin", WRITE, "commit")
    assert counts(pooler) == (1, 0, 0, 0)


def test_the_life_of_rules(make_pooler):
    def listed():
        return {row["name"]: row["source"] for row in pooler.console("SHOW RULES")}

    pooler = make_pooler(rules={"filed": "user=x action=block", "brief": "user=x action=block expires=0.1"})
    pooler.console("SET RULE typed = 'user=y timeout=1'")
    pooler.console("SET RULE passing = 'user=y timeout=1 expires=0.1'")
    pooler.wait_for_log("has expired", 2)
    pooler.console("DROP RULE filed")
    pooler.console("SET default_pool_size = 3")
    assert listed() == {"typed": "console"}
    pooler.reload()
    assert listed() == {"filed": "file", "typed": "console"}
    assert 'rule "typed" is set from the console: user=y timeout=1' in pooler.log()
    assert "RELOAD undoes SET default_pool_size" in pooler.log()
    for command, cause in [("SET RULE r = 'user=y'", "needs max_active"), ("DROP RULE r", "no such rule"),
                           ("CANCEL QUERY 12", "16 hex digits")]:
        with pytest.raises(Exception, match=cause):
            pooler.console(command)


def test_cancel_query_stops_what_runs_and_what_is_queued(db, make_pooler, wire, workers):
    pooler = make_pooler(workers=workers, default_pool_size=2)
    wanted = fingerprint(pooler, GATED, "advisory")
    clients = [wire(pooler) for _ in range(5)]
    with db.gate():
        for n, client in enumerate(clients[:4]):
            client.send(m.query(GATED.replace(", ", "," + " " * n)))
        pooler.wait_for_pool(cl_waiting=2)
        wait_until(lambda: db.value("select count(*) from pg_locks where not granted") == 2)
        clients[4].send(m.query("select 'other'"))
        pooler.wait_for_pool(cl_waiting=3)
        pooler.console(f"CANCEL QUERY {wanted}")
        assert [client.read_until().sqlstates for client in clients] == [["57014"]] * 4 + [[]]


def test_a_fair_queue_keeps_a_server_for_quick_statements(db, make_pooler, wire, workers):
    pooler = make_pooler(workers=workers, default_pool_size=3, queue_policy="fair")
    slow = f"select {GATE}, pg_sleep(0.03)"
    flood, quick = [wire(pooler) for _ in range(8)], [wire(pooler) for _ in range(4)]
    for client in flood:
        client.run(slow)
    with db.gate():
        for client in flood:
            client.send(m.query(slow))
        pooler.wait_for_pool(cl_waiting=6)
        assert [client.value("select 1") for client in quick] == ["1"] * 4
    assert not any(client.read_until().errors for client in flood)
