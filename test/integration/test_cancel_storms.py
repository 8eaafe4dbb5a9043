"""Two clients take turns while cancels strike at random moments. A query may fail, but is never answered wrongly."""
import concurrent.futures
import itertools
import os
import random
import time

import pytest

from support import messages as m
from support.client import Closed

SECONDS = float(os.environ.get("STORM_SECONDS", 0.5))
SCHEMA = """
    create table log (id serial, author text, tenant text, application text);
    create table item as select 1 as id;
    create function set_tenant(t text) returns text language sql as $$ select set_config('app.tenant', t, false) $$"""
TENANT = "left(current_setting('app.tenant', true), 12)"
ANY = object()

# Each script yields steps, between which the other client has its turn. A step is a list of queries, each with its one
# value, and the script is sent the value of the last. After an error it begins again, with another `mark`.


def write(mark):
    return f"insert into log values (default, '{mark}', {TENANT}, current_setting('application_name')) returning id"


def long_setting(mark):
    # The server takes long to parse such a value, and does so before it runs any statement of a restore.
    yield [(f"set app.tenant = '{mark * 20_000}'", ANY)]
    for _ in range(5):
        yield [(write(mark), ANY)]


def setting_by_function(mark):
    yield [(f"select set_tenant('{mark}')", mark)]
    yield [(write(mark), ANY)]
    yield [("begin", ANY), (write(mark), ANY), (f"select {TENANT}", mark), ("commit", ANY)]
    yield [("reset all", ANY)]
    yield [(f"select coalesce({TENANT}, '')", "")]


def sequence_values(mark):
    drawn = yield [("select nextval('log_id_seq')", ANY)]
    yield [("select lastval()", drawn)]
    yield [("discard sequences", ANY)]
    yield [("select lastval()", "55000")]


def named_statements(mark):
    yield [("deallocate all", ANY)]
    yield [(f"do $$ begin prepare by_code as select '{mark}'; end $$", ANY)]
    yield [("begin", ANY), (f"prepare by_sql as select '{mark}'", ANY), ("execute by_code", mark), ("commit", ANY)]
    yield [("execute by_sql", mark)]


def repeated_reads(mark):
    yield [(f"set app.tenant = '{mark}'", ANY)]
    for _ in range(10):
        yield [(f"select {TENANT} from item where id = 1", mark)]


class Actor:
    def __init__(self, pooler, name, script, encode, excused):
        self.pooler, self.name, self.script, self.encode, self.excused = pooler, name, script, encode, excused
        self.marks = (f"{name}{count:011}" for count in itertools.count())
        self.client, self.steps, self.last, self.answers = pooler.wire(application_name=name), None, None, 0

    def ask(self, sql, expected):
        """Returns whether the script can go on."""
        replies = self.client.exchange(self.encode(sql))
        self.last = (replies.sqlstates or [row[0] for row in replies.rows] or [None])[0]
        if replies.errors and self.last != expected:
            assert self.last in self.excused, (sql[:80], replies)
            while self.client.query("rollback").status != "I":
                pass
            return False
        assert expected is ANY or self.last == expected, sql[:80]
        self.answers += 1
        return True

    def take_turn(self):
        if not self.steps:
            self.steps, self.last = self.script(next(self.marks)), None
        try:
            if not all(self.ask(*query) for query in self.steps.send(self.last)):
                self.steps = None
        except StopIteration:
            self.steps = None
        except Closed as closed:
            assert "FATAL" in self.excused and closed.replies.sqlstates[-1:] == ["57014"], closed
            self.client.close()
            self.client, self.steps = None, None
        while not self.client:
            self.client = self.pooler.wire(application_name=self.name)


def cancel_as_client(db, actors, rng, ends):
    while time.monotonic() < ends:
        rng.choice(actors).client.cancel()


def cancel_as_administrator(db, actors, rng, ends):
    while time.monotonic() < ends:
        db.admin("select pg_cancel_backend(pid) from pg_stat_activity where datname = %s and state = 'active'",
                 [db.dbname])
        time.sleep(rng.random() / 500)


# What an administrator cancels may be the pooler's question about a value or a statement, which is then lost.
STORMS = {"client": (cancel_as_client, {"57014"}),
          "administrator": (cancel_as_administrator, {"57014", "FATAL", "25P02", "26000", "55000"})}


@pytest.mark.parametrize("protocol", ["simple", "extended"])
@pytest.mark.parametrize("storm", STORMS)
@pytest.mark.parametrize("script", [long_setting, setting_by_function, sequence_values, named_statements,
                                    repeated_reads])
def test_stray_cancels_give_no_wrong_value(make_pooler, db, script, storm, protocol):
    db.sql(SCHEMA)
    rewriting = {"auto_prepare": "always", "auto_prepare_threshold": 0} if script is repeated_reads else {}
    pooler = make_pooler(default_pool_size=1, log_connections=0, log_disconnections=0, **rewriting)
    encode = m.query if protocol == "simple" else m.extended_query
    cancel, excused = STORMS[storm]
    actors = [Actor(pooler, name, script, encode, excused | {"55000"}) for name in "ab"]
    for actor in actors * 8:
        actor.take_turn()
    for actor in actors:
        actor.excused, actor.steps, actor.answers = excused, None, 0
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        raging = pool.submit(cancel, db, actors, random.Random(1), time.monotonic() + SECONDS)
        while not raging.done() or not all(actor.answers for actor in actors):
            for actor in actors:
                actor.take_turn()
        raging.result()
    for actor in actors:
        actor.client.close()
    assert db.sql("select * from log where (tenant, application) is distinct from (author, left(author, 1))") == []
