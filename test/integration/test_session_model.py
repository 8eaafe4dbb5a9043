"""Clients change their sessions at random over a small pool. Each has a twin on a direct connection, and must see what
its twin sees. SESSION_SEEDS is the number of runs in each configuration."""
import concurrent.futures
import itertools
import os
import random
import re

import pytest

from support import messages as m

POOL_SIZE, CLIENTS, STEPS = 2, 5, 250
SEEDS = range(int(os.environ.get("SESSION_SEEDS", 1)))
VALUES = {
    "search_path": ["public", '"$user", public', 'a, "B c"', ""],
    "statement_timeout": ["0", "70000", "2min"],
    "work_mem": ["4MB", "1024", "7MB", "nonsense"],
    "TimeZone": ["UTC", "asia/tokyo", "-7", "Nowhere/Land"],
    "DateStyle": ["ISO", "German", "SQL, DMY", "YMD"],
    "IntervalStyle": ["postgres", "iso_8601"],
    "client_encoding": ["UTF8", "LATIN1"],
    "standard_conforming_strings": ["on", "off"],
    "application_name": ["", "one", "it's two"],
    "default_transaction_read_only": ["on", "off", "off"],
    "default_transaction_isolation": ["serializable", "read committed"],
    "extra_float_digits": ["1", "3"],
    "log_min_duration_statement": ["-1", "1h"],  # needs a superuser
    "role": ["none", "app", "md5_user", "nobody_at_all"],
    "session_authorization": ["app", "postgres", "scram_user"],
    "app.tenant": ["1", "2", "", "it's \\ é; --"],
    "App.Other": ["x", "y"],
}
LOGINS = [
    {}, {}, {"application_name": "login"}, {"TimeZone": "Europe/Paris", "DateStyle": "ISO, DMY"},
    {"options": r"-c search_path=x,\ y -c app.tenant=9 --statement-timeout=90s"},
    {"client_encoding": "LATIN1", "work_mem": "5MB", "application_name": "latin"}, {"role": "app"},
]
# A custom setting that was never set is null on a new backend, and empty on one where anybody has set it.
SETTINGS = "select current_user, " + ", ".join(f"coalesce(current_setting('{name}', true), '')" for name in VALUES)
HELD = """select array(select relname::text from pg_class where relnamespace = pg_my_temp_schema()
                       union all select pg_listening_channels()
                       union all select name from pg_cursors where is_holdable
                       union all select 'lock' || objid from pg_locks
                                 where locktype = 'advisory' and pid = pg_backend_pid() order by 1)"""


def literal(value):
    return f"$v${value}$v$"


def change_setting(rng):
    name = rng.choice(list(VALUES))
    value = literal(rng.choice(VALUES[name]))
    return rng.choice([
        f"set {name} = {value}", f"SET SESSION {name} TO {value}", f"set local {name} = {value}", f"reset {name}",
        f"set {name} to default", f"set local {name} to default", f"select set_config('{name}', {value}, false)",
        f"select set_config('{name}', {value}, true)", f"select set_config('{name}', {value}, false) where false",
        f"do $$ begin perform set_config('{name}', {value}, false); end $$"])


def use_prepared(rng):
    name = rng.choice(["p", "q", '"P q"'])
    return rng.choice([
        f"prepare {name} as select {rng.randrange(1000)}", f"prepare {name} as select {rng.randrange(1000)}, 'b'",
        f"prepare {name} as select set_config('app.tenant', '{rng.randrange(1000)}', false)",
        f"execute {name}", f"execute {name}", f"execute {name}", f"deallocate {name}"])


def control(rng):
    return rng.choice(["begin", "begin", "commit", "commit", "rollback", "savepoint s", "rollback to s", "release s",
                       "select 1/0", "reset all", "discard all", "deallocate all", "select nonsense", SETTINGS])


def hold(rng, key):
    return rng.choice([
        "create temp table t (n int)", "create temp table u (n int) on commit drop", "drop table t", "discard temp",
        "listen a", "unlisten a", "unlisten *", f"select pg_advisory_lock({key})", f"select pg_advisory_unlock({key})",
        "select pg_advisory_unlock_all()", "declare c cursor with hold for select 1", "close c", "close all"])


def without_noise(replies):
    """ParameterStatus may come at other moments. Backends have temporary schemas of their own. A lone SET LOCAL ... TO
    DEFAULT is followed by the login value, and so draws no warning that it is outside a transaction."""
    return [(reply.kind, reply.fields["C"], reply.fields.get("P")) if reply.kind in "EN" else reply
            for reply in replies if reply.kind != "S" and not (reply.kind == "N" and reply.fields["C"] == "25P01")]


class Twins:
    keys = itertools.count(1)

    def __init__(self, rng, direct, pooler, user, pins):
        self.rng, self.pins, self.key = rng, pins, next(self.keys)
        self.history = [rng.choice(LOGINS)]
        self.direct, self.pooled = (end.wire(user=user, **self.history[0]) for end in (direct, pooler))
        self.status, self.has_server = "I", False

    def close(self):
        self.direct.close()
        self.pooled.close()

    def statement(self):
        kind = self.rng.choices([change_setting, use_prepared, control, hold], [5, 2, 4, 2 * self.pins])[0]
        return hold(self.rng, self.key) if kind is hold else kind(self.rng)

    def request(self):
        """The bytes of something that ends in one ReadyForQuery."""
        rng = self.rng
        statements = [self.statement() for _ in range(rng.choice([1, 1, 1, 2, 4]))]
        form = rng.randrange(11)
        if form == 10:
            return rng.choice([m.run_prepared, m.describe_statement, m.close_statement])(rng.choice("pq")) + m.sync()
        if form < 6:
            return m.query("; ".join(statements))
        if form < 8:
            return b"".join(map(m.extended, statements)) + m.sync()
        if form < 9:
            name = rng.choice(["app.tenant", "work_mem", "TimeZone", "role"])
            values = [name, rng.choice(VALUES[name]), rng.choice("tf")]
            return m.extended("select set_config($1, $2, $3)", values) + m.sync()
        if rng.randrange(2):
            return m.close_statement("kept") + m.parse(statements[0], "kept") + m.sync()
        return m.run_prepared("kept") + m.sync()

    def compare(self, *requests):
        if requests not in [(m.query(SETTINGS),), (m.query(HELD),)]:
            self.history.append([re.sub(rb"[^ -~]+", b" ", request.replace(SETTINGS.encode(), b"SETTINGS"))
                                 for request in requests])
        expected, found = (client.exchange(*requests, count=len(requests)) for client in (self.direct, self.pooled))
        story = "\n".join(repr(step) for step in [self.history[0], *self.history[1:][-12:]])
        assert without_noise(found) == without_noise(expected), f"{story}\n{found.rows}\n{expected.rows}"
        # Under a role from the startup packet, this one is known only once a server has been given that role.
        late = {} if requests == (m.query(SETTINGS),) else {"is_superuser": None}
        assert self.pooled.parameters | late == self.direct.parameters | late, story
        self.status = expected.status
        return expected

    def act(self):
        self.compare(*(self.request() for _ in range(self.rng.choice([1, 1, 1, 3]))))
        if self.status != "I" and self.rng.randrange(4) == 0:
            self.compare(m.query(self.rng.choice(["commit", "rollback"])))
        self.observe()

    def observe(self):
        self.compare(m.query(SETTINGS))
        holds = self.pins and self.status == "I" and self.compare(m.query(HELD)).rows != [("{}",)]
        self.has_server = holds or self.status != "I"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("user, settings", [
    pytest.param("app", {"session_state": "replay"}, id="replay"),
    pytest.param("postgres", {"session_state": "replay", "server_round_robin": 1, "track_queries": 0},
                 id="replay-superuser"),
    pytest.param("postgres", {"session_state": "pin"}, id="pin-superuser"),
    pytest.param("app", {"session_state": "pin", "workers": 4, "auto_prepare": "always", "pipeline_depth": 4},
                 id="pin-workers4-rewriting", marks=pytest.mark.threaded)])
def test_each_client_sees_its_own_session(pg, make_pooler, cleanup, request, user, settings, seed):
    rng = random.Random(request.node.callspec.id)
    direct = pg.create_database()  # advisory locks belong to a database
    cleanup.callback(direct.drop_database)
    pooler = make_pooler(default_pool_size=POOL_SIZE, query_wait_timeout=20, **settings)

    def connect():
        twins = Twins(rng, direct, pooler, user, settings["session_state"] == "pin")
        cleanup.callback(twins.close)
        return twins

    def pick():
        """A client that will not have to wait, unless another keeps a server that it has no need of."""
        holders = [twins for twins in clients if twins.has_server]
        return rng.choice(holders if len(holders) == POOL_SIZE else clients)

    clients = [connect() for _ in range(CLIENTS)]
    for _ in range(STEPS):
        twins = pick()
        if rng.randrange(25):
            twins.act()
        else:
            twins.close()
            clients[clients.index(twins)] = connect()
        pick().observe()
    for twins in clients:
        twins.close()
    pooler.wait_for_rest()


@pytest.mark.threaded
def test_clients_that_race_cancel_and_vanish(make_pooler):
    pooler = make_pooler(workers=4, default_pool_size=2, session_state="pin", auth_type="trust")
    show = "select coalesce(current_setting('app.tenant', true), ''), current_setting('search_path'), current_user"

    def until_done(client, sql):
        """A cancel may arrive late, and fail the query after the one that it was meant for."""
        while (replies := client.query(sql)).sqlstates == ["57014"]:
            pass
        assert not replies.errors
        return replies.rows

    def visit(number):
        rng = random.Random(number)
        change = f"set app.tenant = {number}; set search_path = s{number}; set role md5_user"
        with pooler.wire(user="postgres") as client:
            assert until_done(client, f"{show}; {HELD}") == [("", '"$user", public', "postgres"), ("{}",)]
            until_done(client, change)
            for _ in range(rng.randrange(4)):
                client.send(m.query(rng.choice([change, "listen a", "unlisten a", "do $$ begin end $$"])))
                if rng.randrange(2):
                    client.cancel()
                client.read_until()
                assert until_done(client, show) == [(str(number), f"s{number}", "md5_user")]
            client.send(m.query(rng.choice([change, "discard all", "listen b", f"select pg_advisory_lock({number})"])))
            if rng.randrange(2):
                client.read_until()
            client.send(rng.choice([m.terminate(), b""]))

    with concurrent.futures.ThreadPoolExecutor(6) as executor:
        list(executor.map(visit, range(100 * len(SEEDS))))
    pooler.wait_for_rest()
