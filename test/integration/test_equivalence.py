"""Random conversations get the same replies through the pooler as from the server itself.

EQUIVALENCE_SEEDS=500 runs more of them, and 7,8 only the seventh. A failure prints its seed and the conversation.
"""
import os
import random

import pytest

from support import messages as m
from support.client import Closed

SEEDS = range(*map(int, os.environ.get("EQUIVALENCE_SEEDS", "40").split(",")))
CONFIGURATIONS = {
    "defaults": {},
    "features-off": {"track_queries": 0, "session_state": "ignore"},
    "small-cache": {"workers": 4, "max_prepared_statements": 2, "tls": True},
    "features-on": {"workers": 4, "auto_prepare": "always", "pipeline_depth": 8, "max_prepared_statements": 3,
                    "log_min_duration": 10, "track_activity_query_size": 100},
    "pinning": {"session_state": "pin", "auto_prepare": "autocommit", "default_pool_size": 2},
    "session-mode": {"workers": 4, "pool_mode": "session", "default_pool_size": 2},
}
SCHEMA = """
create table t (n int constraint unique_n unique deferrable initially deferred check (n <> 13));
create view v as select 1 as n;
create function noisy(n int) returns int language plpgsql as $$ begin raise notice 'saw %', n; return n; end $$"""
NAMES = ["", "", "a", "b", "c", "d"]
PORTALS = ["", "", "", "p"]

# {} is a literal in a simple query and $1 in a prepared statement.
QUERIES = ["select {}::int", "select 100 / {}", "select n from t where n < {} order by n", "insert into t values ({})",
           "delete from t where n = {} returning n", "select generate_series(1, {})", "select noisy({})",
           "select repeat('x', {} * 3000)", "select n from missing where n = {}", "selec {}"]
COMMANDS = ["", "begin", "begin", "commit", "commit", "rollback", "rollback", "savepoint s", "rollback to s",
            "copy (select n from t order by n) to stdout", "show application_name", "show timezone",
            "set application_name = 'one'", "set timezone = 'Asia/Tokyo'", "set local application_name = 'two'",
            "reset all", "deallocate all"]
SESSION_COMMANDS = ["deallocate a", "discard all", "set work_mem = '5MB'", "reset work_mem", "show work_mem",
                    "prepare q as select 'own'", "execute q", "deallocate q"]


class Conversation:
    """Makes turns: lists of messages after which the server owes a ReadyForQuery and has no batch open."""

    def __init__(self, seed, commands, divide):
        self.random = random.Random(seed)
        self.choice = self.random.choice
        self.commands, self.divide = commands, divide
        self.parsed = []

    def number(self):
        return self.choice([0, 1, 2, 3, 5, 8, 13])

    def literal_sql(self):
        return self.choice(self.choice([QUERIES, self.commands])).format(self.number())

    def parse(self, name):
        sql = self.choice(self.choice([QUERIES, QUERIES, self.commands])).format("$1")
        self.parsed.append(name)
        return [m.parse(sql, name, [23])]

    def bind(self, name, portal=""):
        return [m.bind(name, [self.number()], portal, (), self.choice([(), [1]]))]

    def step(self):
        name, portal = self.choice(NAMES), self.choice(PORTALS)
        known = self.choice(self.parsed or NAMES)
        return self.choice([
            lambda: self.parse("") + self.bind("") + [m.describe_portal(), m.execute()],
            lambda: [m.close_statement(name)] + self.parse(name) + self.bind(name) + [m.execute()],
            lambda: [m.close_statement(name)] + self.parse(name),
            lambda: self.parse(name),
            lambda: self.bind(known) + [m.execute()],
            lambda: self.bind(known) + [m.execute()],
            lambda: self.bind(known, portal) + [m.execute(portal, 2), m.flush(), m.execute(portal, 2)],
            lambda: [m.describe_statement(known)],
            lambda: [self.choice([m.close_statement(name), m.close_portal(portal), m.execute(portal), m.flush(),
                                  m.describe_portal(portal), m.describe_statement(name)])],
        ])()

    def batch(self):
        return [message for _ in range(self.random.randint(0, 4)) for message in self.step()] + [m.sync()]

    def simple(self):
        return [m.query("; ".join(self.literal_sql() for _ in range(self.choice([1, 1, 1, 2, 3]))))]

    def hot_query(self):
        sql = self.choice(QUERIES[:4])
        return [m.query(sql.format(self.number())) for _ in range(6)]

    def hot_statements(self):
        """More statements than a small cache holds, in batches that follow each other and often fail half way."""
        names = ["h1", "h2", "h3", "h4"]
        sql = "select 100 / n as {} from generate_series($1, $1) n"  # fails at Execute under any kind of plan
        messages = [m.close_statement(name) + m.parse(sql.format(name), name, [23]) for name in names]
        for _ in range(6):
            messages += [m.sync(), *(m.run_prepared(self.choice(names), [self.number()]) for _ in range(3))]
        return messages + [m.sync()]

    def copy_in(self):
        sql = f"copy {self.choice(['t', 't', 't', 'v', 'missing'])} from stdin"
        data = [self.choice([m.copy_data(f"{self.number()}\n")] * 6 + [m.copy_data("bad\n"), m.flush()])
                for _ in range(self.random.randint(0, 3))]
        data.append(self.choice([m.copy_done()] * 3 + [m.copy_fail()]))
        if self.random.random() < 0.5:
            return [m.query(sql), *data]
        return [m.parse(sql), m.bind(), m.execute(), *self.choice([[m.sync()], [m.flush()]]), *data, m.sync()]

    def function_call(self):
        return [m.function_call(self.divide, [100, self.number()])]

    def turn(self):
        rare = [self.hot_query, self.hot_statements, self.copy_in, self.function_call]
        parts = [self.batch] * 6 + [self.simple] * 4 + rare
        return [message for _ in range(self.choice([1, 1, 2, 4])) for message in self.choice(parts)()]

    def cuts(self, messages):
        size = sum(map(len, messages))
        if size < 60 and self.random.random() < 0.2:
            return 1
        return self.random.sample(range(1, size), self.choice([0, 0, 1, 3]))


def play_directly(client, messages):
    """Only the server knows how many ReadyForQuery a turn earns, so a Close and Sync behind it mark the end."""
    closes = 40
    replies = client.exchange(*messages, m.close_portal("end") * closes, m.sync())
    while not replies.kinds.endswith("3" * closes + "Z"):
        replies += client.read_until()
    return m.Replies(replies[:-closes - 1])


def comparable_turns(expected):
    """All, or those before a Describe in a failed transaction, where the pooler cannot prepare a statement again."""
    failed = False
    for number, replies in enumerate(expected):
        for reply in replies:
            if reply.kind == "t" and failed:
                return expected[:number]
            failed = reply.body == b"E" if reply.kind == "Z" else failed
    return expected


def without_reports(replies, parameters):
    """PostgreSQL 13 also reports settings that have not changed, so there only the outcome is compared."""
    parameters.update(reply.strings for reply in replies.of("S") if reply.strings[0] in parameters)
    return m.Replies(reply for reply in replies if reply.kind != "S")


def assert_same(actual, expected):
    """A request that is wrong and also comes in a failed transaction may be refused for either reason."""
    def refusal(reply):
        return reply.kind == "E" and reply.fields["C"] == "25P02"

    assert actual.kinds == expected.kinds, actual.errors
    assert [ours.comparable() for ours in actual if not refusal(ours)] == [
        theirs.comparable() for ours, theirs in zip(actual, expected) if not refusal(ours)]


def disturb(stranger, rng):
    """Another client uses the same names and the same server."""
    name = rng.choice(NAMES)
    replies = stranger.exchange(
        m.query(rng.choice(["select 1", "deallocate all", "set timezone = 'Europe/Paris'",
                            "deallocate all; prepare q as select 'other', 0"])),
        m.close_statement(name), m.parse("select $1::int", name, [23]), m.run_prepared(name, [7]),
        m.sync(), count=2)
    assert not replies.errors and replies.rows[-1] == ("7",)


@pytest.mark.parametrize("settings", [
    pytest.param(settings, id=name, marks=[pytest.mark.threaded] * ("workers" in settings))
    for name, settings in CONFIGURATIONS.items()])
def test_random_conversations(db, make_pooler, settings):
    db.sql(SCHEMA)
    divide = db.value("select 'int4div'::regproc::oid")
    commands = COMMANDS + SESSION_COMMANDS * (settings.get("session_state") != "ignore")
    pooler = make_pooler(**{"default_pool_size": 1, "log_connections": 0, "log_disconnections": 0, **settings})
    with pooler.wire() as stranger, db.wire() as janitor:
        for seed in SEEDS:
            conversation = Conversation(seed, commands, divide)
            turns = [conversation.turn() for _ in range(12)] + [[m.query("rollback")], [m.query("table t order by n")]]
            janitor.query("delete from t")
            with db.wire(user="trust_user") as client:
                expected = comparable_turns([play_directly(client, turn) for turn in turns])
            janitor.query("delete from t")
            ours, theirs = ({"application_name": "", "TimeZone": "UTC"} for _ in range(2))
            with pooler.wire() as client:
                for number, (turn, replies) in enumerate(zip(turns, expected)):
                    try:
                        actual = client.exchange(*turn, count=len(replies.of("Z")), split=conversation.cuts(turn))
                        if db.version == 13:
                            actual, replies = without_reports(actual, ours), without_reports(replies, theirs)
                            assert ours == theirs
                        assert_same(actual, replies)
                        if replies.status == "I" and conversation.random.random() < 0.5:
                            disturb(stranger, conversation.random)
                    except (AssertionError, Closed, TimeoutError):
                        print(f"seed {seed}", *(f"sent {turns[n]}\ndirect {expected[n].kinds} {expected[n].sqlstates}"
                                                for n in range(number + 1)), sep="\n")
                        print(pooler.console("SHOW ACTIVITY"), pooler.console("SHOW SERVERS"), sep="\n")
                        raise
