"""Prepared statements: a pooled client in step with a direct one, and a look at what a backend really has.

    both = InStep(wire(db), wire(pooler), between=lambda request: pooler.console("RECONNECT"))
    both("prepare q as select 1", m.parse("select 2", "s"))     # SQL text, or messages that get a Sync
    assert both("execute q").rows == [("1",)]
    assert "select 2" in backend_statements(client)
"""
from . import messages as m

# pg_prepared_statements, in a way that the pooler cannot recognise.
BACKEND_STATEMENTS = """
select statement from xmltable('/table/row' passing query_to_xml(
    reverse(''''' >< tnemetats erehw stnemetats_deraperp_gp morf tnemetats tceles'), true, false, '')
    columns statement text)"""


def backend_statements(client):
    """The texts that the client's present server has prepared, for whichever client."""
    replies = client.query(BACKEND_STATEMENTS)
    assert not replies.errors, replies
    return [text for text, in replies.rows]


def send(client, request):
    return client.query(request) if isinstance(request, str) else client.synced(request)


class InStep:
    """Sends each request on both connections, and asserts equal replies. `between` runs outside transactions."""

    def __init__(self, direct, pooled, between):
        self.direct, self.pooled, self.between = direct, pooled, between
        self.idle = True

    def __call__(self, *requests):
        replies = m.Replies()
        for request in requests:
            if self.idle:
                self.between(request)
            expected, actual = send(self.direct, request), send(self.pooled, request)
            assert actual.comparable() == expected.comparable(), request
            self.idle = actual.status == "I"
            replies += actual
        return replies
