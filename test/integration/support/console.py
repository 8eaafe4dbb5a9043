"""The console at the level of messages, and background load for the commands to act on.

    with console(pooler) as admin:
        assert error(admin.query("RESUME")) == "pooler is not paused/suspended"
    with Load(pooler, "select 1") as load:          # fails at the end if any client saw an error
        load.wait_for_more()
"""
import threading

from .system import wait_until


def console(pooler, user="postgres"):
    return pooler.wire(user=user, dbname="pgbouncer")


def error(replies):
    """The text of the one error among the replies."""
    assert len(replies.errors) == 1, replies
    return replies.errors[0]["M"]


def table(replies):
    """The rows of a SHOW, as dicts of text."""
    assert not replies.errors, replies
    names = [column.name for column in replies.of("T")[0].columns]
    return [dict(zip(names, row)) for row in replies.rows]


def begin(client):
    """Opens a transaction, which holds a server, and returns the backend's process id."""
    return int(client.value("begin; select pg_backend_pid()"))


class Load:
    """Clients that repeat a query. `results` has the first value of each answer, in order of arrival."""

    def __init__(self, pooler, sql, clients=4, reconnect=False, tolerated=(), **given):
        self.results, self.failures, self.stopping = [], [], False
        self.threads = [threading.Thread(target=self._run, args=[pooler, sql, reconnect, tolerated, given])
                        for _ in range(clients)]

    def _run(self, pooler, sql, reconnect, tolerated, given):
        while not self.stopping:
            try:
                with pooler.wire(**given) as client:
                    self.results.append(client.value(sql))
                    while not self.stopping and not reconnect:
                        self.results.append(client.value(sql))
            except tolerated:
                continue
            except Exception as failure:
                self.failures.append(failure)
                return

    def wait_for_more(self, count=20):
        target = len(self.results) + count
        wait_until(lambda: self.failures or len(self.results) >= target, f"{count} more answers")
        assert not self.failures

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stopping = True
        for thread in self.threads:
            thread.join()
        assert not self.failures
