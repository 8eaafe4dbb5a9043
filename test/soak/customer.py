"""One client of the soak. Everything that it asks for is tagged with its number, and it checks every reply."""
import collections
import contextlib
import random
import time
from typing import Any

from bank import ACCOUNTS, Bank, Outcome, Violation
from support import messages as m
from support.client import Client, LoginRefused
from support.pooler import Pooler

DEFAULTS = {"application_name": "", "TimeZone": "UTC", "work_mem": "4MB", "soak.owner": ""}
SHOW_SETTINGS = "select " + ", ".join(f"coalesce(current_setting('{name}', true), '')" for name in DEFAULTS)
TRANSFER = ["update accounts set balance = balance - {amount} where id = {low}",
            "update accounts set balance = balance + {amount} where id = {high}",
            "insert into ledger values ({owner}, {serial}, {low}, {high}, {amount})"]


class Canceled(Exception):
    """The request ended with 57014, and its transaction has been rolled back."""


class Customer:
    """Only one in four is a target of cancel requests, and one in three has settings of its own."""

    def __init__(self, owner: int, pooler: Pooler, bank: Bank, user: str, seed: int) -> None:
        self.owner, self.pooler, self.bank, self.user = owner, pooler, bank, user
        self.random = random.Random(f"{seed}/{owner}")
        self.cancelable, self.has_settings = owner % 4 == 0, owner % 3 == 0
        self.counts: collections.Counter[str] = collections.Counter()
        self.client: Client | None = None
        self.settings = dict(DEFAULTS)
        self.prepared: set[str] = set()
        self.serial = 0
        self.actions = {
            self.read_simple: 40, self.read_unnamed: 10, self.read_prepared: 15, self.read_pipeline: 3,
            self.read_much: 1, self.read_slowly: 2, self.check_settings: 8, self.change_setting: 4 * self.has_settings,
            self.transfer_stepwise: 5, self.transfer_in_one_string: 2, self.transfer_by_function: 4,
            self.transfer_in_one_batch: 4, self.keep_a_lock: 0.5 * (not self.cancelable), self.vanish: 0.4,
            self.leave: 0.2}

    def act(self, links_may_fail: bool) -> None:
        action = self.random.choices(list(self.actions), list(self.actions.values()))[0]
        self.serial += 1
        try:
            action()
        except Canceled:
            self.counts["queries canceled"] += 1
        except TimeoutError as error:
            raise self.violation(f"hangs in {action.__name__}: {error}") from None
        except (OSError, LoginRefused) as error:
            if not links_may_fail:
                raise self.violation(f"lost its connection for no reason in {action.__name__}: {error}") from None
            self.counts["connections lost"] += 1
            self.leave()
            time.sleep(0.05)

    def violation(self, what: str) -> Violation:
        return Violation(f"client {self.owner} ({self.user} on {self.bank.name}) {what}")

    def connection(self) -> Client:
        if not self.client:
            self.settings = dict(DEFAULTS, application_name=f"owner {self.owner}" if self.has_settings else "")
            self.prepared.clear()
            self.client = self.pooler.wire(
                dbname=self.bank.name, user=self.user, sslmode="require" if self.owner % 5 == 0 else "disable",
                **({"application_name": self.settings["application_name"]} if self.has_settings else {}))
        assert self.client
        return self.client

    def leave(self) -> None:
        client, self.client = self.client, None
        if client:
            with client, contextlib.suppress(OSError):
                client.send(m.terminate())

    def ask(self, request: bytes, kinds: str, rows: list[tuple[Any, ...]] | None = None, status: str = "I") -> None:
        """Sends the request and expects replies of exactly these kinds, or else a cancel of its own."""
        client = self.connection()
        replies = m.Replies(reply for reply in client.exchange(request, count=kinds.count("Z"))
                            if reply.kind not in "SN")
        self.counts["requests"] += 1
        expected = [tuple(map(str, row)) for row in rows or []]
        if self.cancelable and set(replies.sqlstates) == {"57014"} and set(replies.rows) <= set(expected):
            while replies.status != "I":
                replies = client.query("rollback")
            raise Canceled()
        if (replies.kinds, replies.rows, replies.status) != (kinds, expected, status):
            raise self.violation(f"sent {request[:300]!r}, expected {kinds[:40]} with {expected[:3]} and got "
                                 f"{replies[:20]}")

    def prepare(self, name: str, sql: str) -> None:
        """Every client uses the same names, each for a text of its own."""
        self.connection()
        if name not in self.prepared:
            self.ask(m.close_statement(name) + m.parse(sql, name) + m.sync(), "31Z")
            self.prepared.add(name)

    def note(self) -> tuple[str, int]:
        return f"note of {self.owner}", self.serial

    def read_text(self, serial: object) -> str:
        return f"select note, owner - owner + {serial} as serial from notes where owner = {self.owner}"

    def read_simple(self) -> None:
        self.ask(m.query(self.read_text(self.serial)), "TDCZ", [self.note()])

    def read_unnamed(self) -> None:
        self.ask(m.extended(self.read_text("$1"), [self.serial]) + m.sync(), "12DCZ", [self.note()])

    def read_prepared(self) -> None:
        self.prepare("read", self.read_text("$1"))
        self.ask(m.run_prepared("read", [self.serial]) + m.sync(), "2DCZ", [self.note()])

    def read_pipeline(self) -> None:
        self.ask(m.query(self.read_text(self.serial)) * 3, "TDCZ" * 3, [self.note()] * 3)

    def read_much(self) -> None:
        self.ask(m.query(f"select repeat('{self.owner:02}', 10000) from generate_series(1, 20)"),
                 "T" + "D" * 20 + "CZ", [(f"{self.owner:02}" * 10000,)] * 20)

    def read_slowly(self) -> None:
        self.ask(m.query(f"select {self.owner} from pg_sleep(0.005)"), "TDCZ", [(self.owner,)])

    def check_settings(self) -> None:
        client = self.connection()
        self.ask(m.query(SHOW_SETTINGS), "TDCZ", [tuple(self.settings.values())])
        for name in self.settings.keys() & client.parameters.keys():
            if client.parameters[name] != self.settings[name]:
                raise self.violation(f"was told that {name} is {client.parameters[name]!r}")

    def change_setting(self) -> None:
        name, value = self.random.choice([
            ("application_name", f"owner {self.owner} at {self.serial}"), ("TimeZone", f"Etc/GMT+{self.owner % 12}"),
            ("work_mem", f"{5001 + 2 * self.owner}kB"), ("soak.owner", f"{self.owner} at {self.serial}")])
        self.ask(m.query(f"set {name} = '{value}'"), "CZ")
        self.settings[name] = value

    def keep_a_lock(self) -> None:
        """An earlier connection of its own may still have a lock, so each is new."""
        key = f"{self.owner}, {self.serial}"
        self.ask(m.query(f"select pg_try_advisory_lock({key})"), "TDCZ", [("t",)])
        time.sleep(0.01)
        self.read_prepared()
        self.ask(m.query(f"select pg_advisory_unlock({key})"), "TDCZ", [("t",)])
        self.counts["pins"] += 1

    def new_transfer(self) -> dict[str, int]:
        """Accounts are always locked in ascending order, so transfers cannot deadlock."""
        low, high = sorted(self.random.sample(range(1, ACCOUNTS + 1), 2))
        return {"owner": self.owner, "serial": self.serial, "low": low, "high": high,
                "amount": self.random.randint(-999, 999)}

    def commit(self, request: bytes, kinds: str, rows: list[tuple[Any, ...]] | None = None) -> None:
        self.connection()
        key = (self.owner, self.serial)
        self.bank.outcomes[key] = Outcome.IN_DOUBT
        try:
            self.ask(request, kinds, rows)
        except Canceled:
            self.bank.outcomes[key] = Outcome.ABORTED
            raise
        self.bank.outcomes[key] = Outcome.ACKNOWLEDGED
        self.counts["commits"] += 1

    def begin_transfer(self) -> None:
        transfer = self.new_transfer()
        for sql in ["begin", *TRANSFER]:
            self.ask(m.query(sql.format(**transfer)), "CZ", status="T")

    def transfer_stepwise(self) -> None:
        self.begin_transfer()
        self.commit(m.query("commit"), "CZ")

    def transfer_in_one_string(self) -> None:
        self.commit(m.query(";".join(TRANSFER).format(**self.new_transfer())), "CCCZ")

    def transfer_by_function(self) -> None:
        self.commit(m.query("select transfer({}, {}, {}, {}, {})".format(*self.new_transfer().values())),
                    "TDCZ", [(self.serial,)])

    def transfer_batch(self) -> bytes:
        """A whole transfer, but for the Sync that commits it."""
        _, serial, low, high, amount = self.new_transfer().values()
        self.prepare("add", "update accounts set balance = balance + $2 where id = $1")
        self.prepare("record", f"insert into ledger values ({self.owner}, $1, $2, $3, $4)")
        return (m.run_prepared("add", [low, -amount]) + m.run_prepared("add", [high, amount])
                + m.run_prepared("record", [serial, low, high, amount]))

    def transfer_in_one_batch(self) -> None:
        self.commit(self.transfer_batch() + m.sync(), "2C2C2CZ")

    def vanish(self) -> None:
        """Goes without a word: in a transaction, a batch, a message, a long query or a read."""
        client = self.connection()
        match self.random.randrange(5):
            case 0:
                self.begin_transfer()
            case 1:
                client.send(self.transfer_batch() + m.flush())
            case 2:
                client.send(self.transfer_batch()[:-self.random.randint(1, 60)])
            case 3:
                client.send(m.query("select pg_sleep(1)"))
            case _:
                client.send(m.query(self.read_text(self.serial)))
        time.sleep(self.random.choice([0, 0.001, 0.01]))
        self.random.choice([client.close, client.reset])()
        self.client = None
        self.counts["clients vanished"] += 1
