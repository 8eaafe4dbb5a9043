"""PgBouncer and pgtally in step. Every step is taken on both, and fails if their answers differ.

    admin, client = twins.console(), twins.connect(dbname="two")
    client.query("begin")
    admin.send("PAUSE"); admin.is_silent()
    client.query("commit"); admin.read()
    twins.show("POOLS")                     # polls until they agree, since each gets there in its own time
"""
import re
import time

from . import messages as m
from .client import Closed, LoginRefused
from .console import console, error, table
from .system import DEADLINE, wait_until

# Columns whose values depend on the clock, on addresses or on the order of events.
VARYING = re.compile(r"^(maxwait.*|wait.*|.*_time|ptr|id|.*port|remote_pid|avg_.*|.*_pos|.*_remain|.*_avail)$")
RENAMED = {"reserve_pool": "reserve_pool_size"}  # in PgBouncer 1.24
LOG_LINE = re.compile(r"^\S+ \S+ \S+ \[\d+\] ([A-Z]+ .*)$", re.MULTILINE)
IN_LOG = {r"([CS])-0x\S+: \S+ ": r"\1 ", r" replication=no": "",
          r"0x[0-9a-f]+": "PTR", r"unix\(\d+\)": "unix(PID)", r"(?<=[\d)\]x]):\d+": ":PORT", r"age=\d+s": "age=AGE"}


def common(fields):
    """An error's fields without the untranslated severity, which PgBouncer does not send."""
    return {code: text for code, text in fields.items() if code != "V"}


def essence(replies):
    """The replies without the process ids, and the other things that differ between two runs of one pooler."""
    return [(reply.kind, common(reply.fields)) if reply.kind in "EN" else reply.comparable()
            for reply in replies if reply.kind != "K"]


def agree(theirs, ours, step):
    assert ours == theirs, f"pgtally (left) and PgBouncer (right) differ on: {step}"
    return ours


class Pair:
    """One connection to each pooler. Methods that read return pgtally's replies."""

    def __init__(self, theirs, ours):
        self.theirs, self.ours = self.clients = theirs, ours
        self.last = "login"

    def send(self, *requests):
        """Takes SQL text or protocol messages."""
        self.last = requests
        for client in self.clients:
            client.send(*(m.query(request) if isinstance(request, str) else request for request in requests))

    def _compare(self, read):
        theirs, ours = map(read, self.clients)
        agree(essence(theirs), essence(ours), self.last)
        return ours

    def read(self):
        return self._compare(lambda client: client.read_until())

    def read_to_close(self):
        return self._compare(lambda client: client.read_to_close())

    def last_words(self):
        """The texts of the errors that each sends before it closes, which may differ."""
        return [[fields["M"] for fields in client.read_to_close().errors] for client in self.clients]

    def query(self, sql):
        self.send(sql)
        return self.read()

    def values(self, sql):
        """PgBouncer's answer and pgtally's, which may differ."""
        return [client.value(sql) for client in self.clients]

    def is_silent(self):
        return agree(*(client.is_silent(0.05) for client in self.clients), f"silence after {self.last}")

    def cancel(self):
        for client in self.clients:
            client.cancel()

    def close(self):
        for client in self.clients:
            client.close()


class Twins:
    """`version` is PgBouncer's, such as (1, 24). `admin` is a Pair on the console."""

    def __init__(self, theirs, ours, cleanup):
        self.theirs, self.ours = self.poolers = theirs, ours
        self.cleanup = cleanup
        self.version = tuple(map(int, re.search(r"(\d+)\.(\d+)", theirs.run("--version").stdout).groups()))
        self.admin = self.console()
        self.log_starts = [len(pooler.log()) for pooler in self.poolers]

    def _pair(self, connect):
        return Pair(*(self.cleanup.enter_context(connect(pooler)) for pooler in self.poolers))

    def connect(self, **given):
        return self._pair(lambda pooler: pooler.wire(**given))

    def console(self, user="postgres"):
        return self._pair(lambda pooler: console(pooler, user))

    def refusals(self, **given):
        """The fields of the error with which each refuses this login."""
        def refusal(pooler):
            try:
                with pooler.wire(**given):
                    return "accepted"
            except LoginRefused as refused:
                return common(refused.fields)
            except Closed:
                return "closed"
        return [refusal(pooler) for pooler in self.poolers]

    def refuse(self, **given):
        """The text with which both refuse this login."""
        return agree(*self.refusals(**given), f"a login with {given}")["M"]

    def rewrite(self, databases=None, **settings):
        """Changes both configuration files. None removes a database."""
        for pooler in self.poolers:
            pooler.settings.update(settings)
            pooler.databases = {name: entry for name, entry in {**pooler.databases, **(databases or {})}.items()
                                if entry is not None}
            pooler.write_config()

    def signal(self, number):
        for pooler in self.poolers:
            pooler.signal(number)

    def tables(self, report):
        return [[{RENAMED.get(name, name): value for name, value in row.items()}
                 for row in table(client.query(f"SHOW {report}"))] for client in self.admin.clients]

    def show(self, report, where=lambda row: True, ignore=(), until=lambda rows: True):
        """Waits until the chosen rows agree, in any order, and satisfy `until`. Returns them."""
        def steady(rows, columns):
            rows = [{name: bool(row[name]) if name == "link" else row[name] for name in columns} for row in rows]
            return sorted(rows, key=repr)

        end = time.monotonic() + DEADLINE
        while True:
            theirs, ours = ([row for row in rows if where(row)] for rows in self.tables(report))
            columns = [name for name in (theirs or ours or [()])[0] if not VARYING.match(name) and name not in ignore]
            theirs, ours = steady(theirs, columns), steady(ours, columns)
            if (theirs == ours and until(ours)) or time.monotonic() > end:
                assert until(agree(theirs, ours, f"SHOW {report}")), ours
                return ours
            time.sleep(0.01)

    def log_lines(self):
        """For each pooler, the set of lines that it has logged since both were up, without what differs by run."""
        def lines(pooler, start):
            text = pooler.log()[start:]
            found = "\n".join(LOG_LINE.findall(text))
            for pattern, name in IN_LOG.items():
                found = re.sub(pattern, name, found)
            return set(found.splitlines())
        return [lines(pooler, start) for pooler, start in zip(self.poolers, self.log_starts)]

    def wait_for_pool(self, database, **expected):
        def reached(rows):
            return any(all(row[name] == str(value) for name, value in expected.items()) for row in rows)
        self.show("POOLS", lambda row: row["database"] == database, until=reached)

    def wait_for_pause(self, paused):
        """PgBouncer 1.18 has no SHOW STATE, but a second PAUSE of the console's database tells."""
        def is_paused(client):
            return error(client.query("PAUSE pgbouncer")) == "already suspended/paused"
        wait_until(lambda: [is_paused(client) for client in self.admin.clients] == [paused] * 2)
        if self.version >= (1, 19):
            self.show("STATE")
