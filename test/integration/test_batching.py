"""Queued read-only queries share a write to one server, and no client can harm another through that."""
import concurrent.futures
import random
import time

import pytest

from support import messages as m
from support.client import HOLD
from support.postgres import GATE
from support.queries import counted, queries
from support.system import wait_until

# Only reads that the catalog shows to have no side effect are batched, so these functions are declared to have none.
# The spare parameter keeps them from being recognised as second names of built-in ones.
DISGUISES = """
create function bump(regclass, int = 0) returns int8 stable language internal as 'nextval_oid';
create function pass_gate(int8, int = 0) returns void stable language internal as 'pg_advisory_xact_lock_shared_int8';
create function nap(float, int = 0) returns void stable language internal as 'pg_sleep'"""
# Row 0 waits at the gate, row 100 is slow, and every reading is counted in `runs`.
SCHEMA = f"""
create sequence runs;
create function visit(n int) returns int stable language plpgsql as $$ begin
    perform bump('runs');
    if n = 0 then perform pass_gate{GATE[GATE.index("("):]}; end if;
    if n = 7 then raise notice 'seven'; end if;
    if n = 100 then perform nap(0.02); end if;
    return n;
end $$;
create view v as select n, visit(n) as echo from generate_series(-1, 100) n;
create view bulk as select generate_series(1, 40) as n, 'x'::text as filler;
"""
ECHO = "select echo from v where n = {}"
OTHER = "select echo, n from v where n = {}"
RATIO = "select 100 / (echo - 2) from v where n = {}"
BULK = "select rpad(filler, 100 * {}) from bulk"
FORMS = ["simple", "unnamed", "named", "rewritten"]


class Bus:
    """A pool of one server, in which the test decides what is queued when that server becomes free."""

    def __init__(self, db, make_pooler, cleanup, form="simple", **settings):
        db.sql(DISGUISES, user="postgres")
        db.sql(SCHEMA)
        if form == "rewritten":
            settings.update(auto_prepare="always", auto_prepare_threshold=0)
        self.pooler = make_pooler(**{"default_pool_size": 1, "pipeline_depth": 8, **settings})
        self.db, self.form, self.cleanup, self.statements = db, form, cleanup, {}
        self.asked, self.suspect = set(), set()
        self.console = cleanup.enter_context(self.pooler.connect_console())
        self.holder = self.client()

    def client(self, **given):
        return self.cleanup.enter_context(self.pooler.wire(**given))

    def clients(self, count):
        return [self.client() for _ in range(count)]

    def request(self, client, template, value):
        text = template.format("$1")
        self.asked.add(template)
        if self.form == "unnamed":
            return m.parse(text) + m.bind("", [value]) + m.describe_portal() + m.execute() + m.sync()
        if self.form != "named":
            return m.query(template.format(value))
        if (client, text) not in self.statements:
            self.statements[client, text] = f"s{len(self.statements)}"
            assert not client.synced(m.parse(text, self.statements[client, text])).errors
        return m.run_prepared(self.statements[client, text], [value]) + m.sync()

    def ask(self, client, template, value):
        return client.exchange(self.request(client, template, value))

    def show(self, what):
        return self.console.execute(f"SHOW {what}").fetchall()

    def reset_statistics(self):
        """Whatever was slow before may have cost its shape the right to be batched."""
        if any(row["max_time"] >= 10000 for row in self.show("QUERIES")):
            self.suspect.update(self.asked)
        self.console.execute("RESET QUERIES")

    def earn(self, *templates):
        """Runs each statement until the pooler's own times show that it may be batched, however busy the machine."""
        self.reset_statistics()
        requests = {template: self.request(self.holder, template, 1) for template in templates}
        self.console.execute("RESET QUERIES")
        for template, request in requests.items():
            due = 1000 if template in self.suspect else 8
            self.suspect.discard(template)
            while due:
                runs = min(due, 100)
                assert not self.holder.exchange(request * runs, count=runs).errors
                row, = self.show("QUERIES")
                self.console.execute("RESET QUERIES")
                if row["max_time"] >= 50000:
                    due = 1000
                elif row["max_time"] > 5000:
                    due = max(8, due - runs // 2) if row["p50_time"] < 4500 else max(8, due)
                else:
                    due -= runs
        self.check_catalog()

    def check_catalog(self):
        """A query goes alone when the catalog is due for its periodic check. An unknown name has that made now."""
        assert self.holder.query("select no_such_function()").sqlstates == ["42883"]

    def depart(self, *asks):
        """Queues each (client, template, value) or (client, bytes), in order. Returns how many were batched."""
        requests = [(client, self.request(client, *ask) if len(ask) > 1 else ask[0]) for client, *ask in asks]
        self.holder.query(HOLD)
        self.holder.query("select setval('runs', 1, false)")
        for queued, (client, request) in enumerate(requests, 1):
            client.send(request)
            wait_until(lambda: self.waiting() == queued, "the client is queued")
        self.reset_statistics()
        before = self.batched()
        self.holder.query("commit")
        wait_until(lambda: self.waiting() < len(requests), "the first client has left the queue")
        return self.batched() - before

    def waiting(self):
        return sum(row["cl_waiting"] for row in self.show("POOLS"))

    def batched(self):
        return self.show("BATCHES")[0]["batched_queries"]

    def runs(self):
        return self.db.value("select last_value from runs")


@pytest.fixture
def make_bus(db, make_pooler, cleanup):
    return lambda *form, **settings: Bus(db, make_pooler, cleanup, *form, **settings)


@pytest.fixture(params=FORMS)
def bus(make_bus, request):
    return make_bus(request.param)


def answer(client):
    replies = client.read_until("Z")
    assert replies.status == "I"
    return replies.sqlstates or int(replies.rows[0][0])


def test_each_client_gets_its_own_reply_or_error(bus):
    clients = bus.clients(5)
    asks = list(zip(clients, [ECHO, RATIO, ECHO, RATIO, ECHO], [5, 2, 7, 1, 9]))
    alone = [bus.ask(*ask).comparable() for ask in asks]
    bus.earn(ECHO, RATIO)
    assert bus.depart(*asks) == 5
    replies = [client.read_until("Z") for client in clients]
    assert [reply.comparable() for reply in replies] == alone
    assert [reply.sqlstates for reply in replies] == [[], ["22012"], [], [], []]
    assert bus.runs() == 5
    rows = counted(bus.pooler, "calls", "errors", "rows", "prepared_calls")
    assert rows["select echo from v where n = $1"] == (3, 0, 3, 3 * (bus.form == "rewritten"))
    assert sorted(row[:3] for row in rows.values()) == [(1, 0, 0), (2, 1, 1), (3, 0, 3)]


def test_each_query_is_a_transaction_of_its_own(make_bus):
    bus = make_bus()
    bus.db.sql("create view xid as select txid_current() % 1000000 as id")
    clients = bus.clients(3)
    bus.earn("select id from xid limit {}")
    assert bus.depart(*[(client, "select id from xid limit {}", 1) for client in clients]) == 3
    assert len({answer(client) for client in clients}) == 3


def test_the_depth_is_a_limit_and_the_console_shows_the_share(make_bus):
    bus = make_bus(pipeline_depth=3)
    clients = bus.clients(7)
    bus.earn(ECHO)
    assert bus.batched() == 0
    with bus.db.gate():
        assert bus.depart(*[(client, ECHO, n) for n, client in enumerate(clients)]) == 3
        assert bus.waiting() == 4
    assert [answer(client) for client in clients] == list(range(7))
    shown, = bus.show("BATCHES")
    assert (shown["batched_queries"], float(shown["mean_batch_size"])) == (3 * shown["batches"], 3)
    assert float(shown["batched_percent"]) == pytest.approx(100 * shown["batched_queries"] / shown["queries"], abs=0.1)


def test_what_is_never_batched(make_bus):
    bus = make_bus()
    bus.db.sql("create table t as select 1 as n")
    first, second = bus.clients(2)
    unsafe = ["update t set n = {}", "select n from t where n = {} for update", "select visit({})",
              "select {}; select 2", "with u as (update t set n = {} returning n) table u",
              "select rpad('x', 20000 * {})"]
    requests = [m.query(template.format(1)) for template in unsafe]
    for request in requests * 10:
        bus.holder.exchange(request)
    echo = m.parse(ECHO.format(1))
    requests += [m.query("select 'never measured'"), echo + m.bind() + m.execute(rows=5) + m.sync(),
                 echo + m.bind(portal="p") + m.execute("p") + m.sync(), m.extended(ECHO.format(1)) * 2 + m.sync()]
    bus.earn(ECHO)
    for request in requests:
        assert bus.depart((first, ECHO, 1), (second, request)) == 0
        assert answer(first) == 1 and not second.read_until("Z").errors
    bus.earn(ECHO)
    assert bus.depart((first, ECHO, 1), (second, ECHO, 2)) == 2


def test_clients_with_other_settings_do_not_share(make_bus):
    bus = make_bus()
    zone = "select timestamptz '2000-01-01 00:00Z' limit {}"
    home, abroad = bus.client(), bus.client(TimeZone="Asia/Tokyo")
    bus.earn(zone)
    assert bus.depart((home, zone, 1), (abroad, zone, 1)) == 0
    assert [client.read_until("Z").rows[0][0][-11:] for client in (home, abroad)] == ["00:00:00+00", "09:00:00+09"]


def test_a_client_may_send_more_behind_its_batched_query(bus):
    clients = bus.clients(3)
    requests = [bus.request(client, ECHO, n) + m.query("begin") + bus.request(client, ECHO, n + 10) + m.query("commit")
                for n, client in enumerate(clients, 1)]
    bus.earn(ECHO)
    assert bus.depart(*zip(clients, requests)) == 3
    for n, client in enumerate(clients, 1):
        replies = client.read_until("Z", 4)
        assert replies.rows == [(str(n),), (str(n + 10),)] and b"".join(z.body for z in replies.of("Z")) == b"ITTI"


@pytest.mark.parametrize("how", ["cancel", "disconnect"])
def test_leaving_touches_nobody_else(bus, how):
    clients = bus.clients(5)
    bus.earn(ECHO)
    backends = bus.db.backends()
    with bus.db.gate():
        assert bus.depart(*[(client, ECHO, n) for n, client in enumerate(clients)]) == 5
        bus.db.wait_at_gate()
        for client in clients[0], clients[2]:
            if how == "cancel":
                client.cancel()
                assert answer(client) == ["57014"]
            else:
                client.reset()
        wait_until(lambda: sum(bool(row["link"]) for row in bus.show("CLIENTS")) == 3)
    assert [answer(clients[n]) for n in (1, 3, 4)] == [1, 3, 4]
    assert bus.runs() == 5 and set(backends) & set(bus.db.backends("query like '%echo%'"))
    assert counted(bus.pooler, "calls")["select echo from v where n = $1"] == 5
    if how == "cancel":
        assert [bus.ask(clients[n], ECHO, 50 + n).rows for n in (0, 2)] == [[("50",)], [("52",)]]


def test_a_cancelled_parse_does_not_replace_a_later_one(make_bus):
    bus = make_bus("unnamed")
    first, second = bus.clients(2)
    bus.earn(ECHO)
    with bus.db.gate():
        assert bus.depart((first, ECHO, 0), (second, ECHO, 1)) == 2
        first.cancel()
        assert answer(first) == ["57014"]
        bus.pooler.reload(default_pool_size=2)
        assert first.synced(m.parse("select 42")).kinds == "1Z"
    assert answer(second) == 1
    assert first.synced(m.run_prepared()).rows == [("42",)]


def test_a_query_that_nobody_waits_behind_is_cancelled_on_the_server(bus):
    first, second = bus.clients(2)
    bus.earn(ECHO, OTHER)
    with bus.db.gate():
        assert bus.depart((first, ECHO, 1), (second, OTHER, 0)) == 2
        assert answer(first) == 1
        bus.db.wait_at_gate()
        second.cancel()
        assert answer(second) == ["57014"]
        bus.earn(ECHO)
        assert bus.depart((first, ECHO, 0), (second, ECHO, 2)) == 2
        bus.db.wait_at_gate()
        for client in first, second:
            client.cancel()
            assert answer(client) == ["57014"]
        bus.db.wait_at_gate(0)
        assert bus.ask(first, ECHO, 3).rows == [("3",)]


def test_one_users_query_timeout_ends_only_that_client(db, make_bus):
    bus = make_bus(databases={db.dbname: {"user": "app"}}, users={"scram_user": {"query_timeout": 0}})
    hasty, patient = bus.client(user="scram_user"), bus.client()
    bus.earn(ECHO)
    with db.gate():
        assert bus.depart((hasty, ECHO, 0), (patient, ECHO, 1)) == 2
        bus.pooler.users["scram_user"]["query_timeout"] = 0.1
        bus.pooler.reload()
        assert hasty.read_to_close().errors[0]["M"] == "query timeout"
    assert answer(patient) == 1 and bus.runs() == 2


def test_statement_timeout_frees_the_queries_behind(db, make_bus):
    db.admin(f"alter database {db.dbname} set statement_timeout = '1s'")
    bus = make_bus()
    first, second = bus.clients(2)
    bus.earn(ECHO)
    with db.gate():
        assert bus.depart((first, ECHO, 0), (second, ECHO, 1)) == 2
        assert (answer(first), answer(second)) == (["57014"], 1)


@pytest.mark.parametrize("form", ["simple", "rewritten"])
def test_a_client_that_stops_reading_blocks_nobody(make_bus, form):
    bus = make_bus(form)
    deaf, hopeless, other = bus.clients(3)
    bus.earn(BULK, ECHO)
    assert bus.depart((deaf, BULK, 3000), (hopeless, BULK, 10000), (other, ECHO, 1)) == 3
    assert answer(other) == 1
    bus.pooler.wait_for_log("client is not reading the result of a batched query")
    assert [len(row.body) for row in deaf.read_until("Z").of("D")] == [300006] * 40


def test_a_client_that_reads_gets_a_result_of_any_size(make_bus):
    bus = make_bus()
    reader, other = bus.clients(2)
    bus.earn(BULK, ECHO)
    assert bus.depart((reader, BULK, 10000), (other, ECHO, 1)) == 2
    for _ in range(40):
        assert len(reader.read_until("D")[-1].body) == 1000006
        time.sleep(0.01)
    assert reader.read_until("Z").tags == ["SELECT 40"] and answer(other) == 1


def test_a_lost_server_ends_its_batch_and_nothing_runs_again(bus):
    clients = bus.clients(4)
    bus.earn(ECHO)
    with bus.db.gate():
        assert bus.depart(*[(client, ECHO, n) for client, n in zip(clients, [1, 0, 2, 3])]) == 4
        assert answer(clients[0]) == 1
        bus.db.wait_at_gate()
        bus.db.terminate("wait_event = 'advisory'")
    assert [client.read_to_close().sqlstates for client in clients[1:]] == [["57P01"], ["08P01"], ["08P01"]]
    assert counted(bus.pooler, "calls", "sqlstates")["select echo from v where n = $1"] == (4, "08006:2, 57P01:1")
    assert bus.ask(clients[0], ECHO, 4).rows == [("4",)] and bus.runs() == 3


def test_a_rewritten_query_whose_table_has_changed_runs_once(make_bus):
    bus = make_bus("rewritten")
    bus.db.sql("create view w as select n, echo from v")
    whole = "select * from w where n = {}"
    clients = bus.clients(4)
    bus.earn(whole, ECHO)
    bus.db.sql("create or replace view w as select n, echo, 'new' as added from v")
    assert bus.depart(*zip(clients, [whole, ECHO, whole, ECHO], [1, 2, 3, 4])) >= 4
    assert [client.read_until("Z").rows for client in clients] == [
        [("1", "1", "new")], [("2",)], [("3", "3", "new")], [("4",)]]
    assert bus.runs() == 4 and counted(bus.pooler, "calls", "errors")["select * from w where n = $1"] == (2, 0)


def test_replies_do_not_wait_for_a_query_that_stalls_behind_them(bus):
    clients = bus.clients(6)
    bus.earn(ECHO)
    assert bus.depart(*[(client, ECHO, 1) for client in clients]) == 6  # shows the pooler how much to expect
    assert [answer(client) for client in clients] == [1] * 6
    bus.earn(ECHO)
    values = [1, 100, 0, 2, 3, 4]
    with bus.db.gate():
        assert bus.depart(*[(client, ECHO, n) for client, n in zip(clients, values)]) == 6
        assert [answer(client) for client in clients[:2]] == values[:2]
    assert [answer(client) for client in clients[2:]] == values[2:]
    assert bus.ask(bus.holder, ECHO, 500).rows == []


@pytest.mark.parametrize("form", FORMS)
def test_a_stalled_batch_frees_its_followers(make_bus, form):
    bus = make_bus(form, default_pool_size=2)
    other, *clients = bus.clients(5)
    other.run(HOLD)
    bus.earn(ECHO)
    with bus.db.gate():
        assert bus.depart(*[(client, ECHO, n) for n, client in enumerate(clients)]) == 4
        other.run("commit")
        assert [answer(client) for client in clients[1:]] == [1, 2, 3]
    assert answer(clients[0]) == 0
    bus.pooler.wait_for_rest()
    assert counted(bus.pooler, "calls")["select echo from v where n = $1"] == 4
    assert bus.pooler.pool()["sv_idle"] == 2


def test_a_view_with_a_side_effect_is_not_batched(make_bus):
    bus = make_bus()
    bus.db.sql("create view drawn as select nextval('runs') as n")
    bus.earn("select n from drawn limit {}")
    assert bus.depart(*[(client, "select n from drawn limit {}", 1) for client in bus.clients(3)]) == 0


def test_a_shape_that_stalls_is_charged_for_it_and_no_longer_batched(make_bus):
    bus = make_bus()
    first, second = bus.clients(2)
    bus.earn(ECHO, OTHER)
    with bus.db.gate():
        assert bus.depart((first, ECHO, 0), (second, OTHER, 1)) == 2
        bus.db.wait_at_gate()
        time.sleep(0.3)
    assert (answer(first), answer(second)) == (0, 1)
    rows = queries(bus.pooler)
    stalled, behind = rows["select echo from v where n = $1"], rows["select echo, n from v where n = $1"]
    assert stalled["total_time"] >= 299000 and behind["wait_time"] >= 299000
    for _ in range(20):
        bus.ask(first, ECHO, 1)
    assert bus.depart((first, ECHO, 1), (second, ECHO, 2)) == 0
    assert (answer(first), answer(second)) == (1, 2)
    bus.earn(ECHO)
    assert bus.depart((first, ECHO, 1), (second, ECHO, 2)) == 2


@pytest.mark.threaded
def test_a_crowd_with_errors_cancels_and_disconnects(db, make_pooler):
    pooler = make_pooler(workers=4, default_pool_size=2, pipeline_depth=8, auto_prepare="always", tls=True)

    def work(seed):
        chance = random.Random(seed)
        with pooler.wire() as client:
            client.synced(m.parse("select $1::int / $2::int", "s"))
            for _ in range(150):
                n, divisor = chance.randrange(10 ** 6), int(chance.random() > 0.03)
                client.send(chance.choice([m.query(f"select {n} / {divisor}"),
                                           m.extended("select $1::int / $2::int", [n, divisor]) + m.sync(),
                                           m.run_prepared("s", [n, divisor]) + m.sync()]))
                cancelled = seed < 4 and chance.random() < 0.1
                if cancelled:
                    client.cancel()
                assert answer(client) in (n if divisor else ["22012"], ["57014"] if cancelled else None)
            client.send(m.query("select 1 / 1"))

    def crowd_was_batched():
        with concurrent.futures.ThreadPoolExecutor(24) as threads:
            list(threads.map(work, range(24)))
        return pooler.console("SHOW BATCHES")[0]["batched_queries"]

    wait_until(crowd_was_batched)
    pooler.wait_for_rest()
