"""What the tests of logging in share.

    assert refusal(pooler, password="wrong") == "SASL authentication failed"
    use_hba(pooler, "host all all all cert map=m", "m alice app")
"""
import pytest

from . import messages as m
from .client import LoginRefused


def attempt(pooler, client=None, **given):
    """Logs in on `client`, or a new connection, and closes it. Returns the messages up to the error or the greeting."""
    params = pooler.params(**given)
    where = {name: params.pop(name) for name in ("host", "port", "sslmode")}
    with client or pooler.wire(login=False, **where) as wire:
        try:
            wire.login(database=params.pop("dbname"), **params)
        except LoginRefused:
            assert wire.read_to_close() == []
        return wire.greeting


def refusal(pooler, client=None, sqlstate="08P01", **given):
    """The text of the pooler's own FATAL error, or None if the login succeeds."""
    errors = attempt(pooler, client, **given).errors
    assert [(error["S"], error["C"]) for error in errors] in ([], [("FATAL", sqlstate)]), errors
    return errors[0]["M"] if errors else None


def shape(replies):
    """The replies without their random parts."""
    return [(reply.body[:4], len(reply.body)) if reply.kind == "R" else reply for reply in replies]


def answer_to(pooler, *messages):
    """The error texts with which the pooler answers these bytes before it closes the connection."""
    with pooler.wire(login=False, sslmode="disable") as client:
        client.send(*messages)
        return [error["M"] for error in client.read_to_close().errors]


def startup(pooler, **given):
    return m.startup(**{"user": "app", "database": pooler.dbname, **given})


def use_hba(pooler, rules, ident=""):
    pooler.reload(auth_type="hba", auth_hba_file=pooler.write("hba.conf", rules + "\n"),
                  auth_ident_file=pooler.write("ident.conf", ident + "\n"))


def needs_symbol(binary, symbol):
    """Skips the test if the program was built without the library that has this function."""
    if symbol.encode() not in binary.read_bytes():
        pytest.skip(f"built without {symbol}")
