"""A request does not run if what the pooler has sent in front of it fails, at whichever point."""
import pytest

from support import messages as m
from support.system import wait_until

WRITE = "insert into t values (nextval('s'))"
REQUESTS = {
    "simple": m.query(WRITE),
    "extended": m.extended(WRITE) + m.sync(),
    "pipelined": m.query("select nextval('s')") + m.sync() + m.query("rollback") + m.query(WRITE),
    "code with statements": m.query(f"do $$ begin prepare own as select 1; {WRITE}; end $$"),
}
# What the server's last client does, and a word of the preface that the next one then needs.
PREFACES = {
    "settings": ("set work_mem = '9MB'", b"DEFAULT"),
    "name": ("set application_name = 'other'", b"application_name"),
    "sequences": ("select lastval()", b"SEQUENCES"),
}


@pytest.mark.parametrize("fails", ["at its start", "midway"])
@pytest.mark.parametrize("preface", PREFACES)
@pytest.mark.parametrize("kind", REQUESTS)
def test_nothing_runs_behind_a_failed_preface(make_pooler, make_relay, db, wire, kind, preface, fails):
    db.sql("create table t (n int); create sequence s")
    relay = make_relay(db)
    pooler = make_pooler(databases={db.dbname: relay.entry}, default_pool_size=1)
    client, other = wire(pooler), wire(pooler)
    client.exchange(REQUESTS[kind], count=4 if kind == "pipelined" else 1)
    client.run("deallocate all", "delete from t")
    last, word = PREFACES[preface]
    other.run("prepare other as select 1", "begin", "select nextval('s')", last, "select nextval('s')", "commit")
    pooler.wait_for_rest()
    relay.garbled = b"BEGIN" if fails == "at its start" else word
    client.send(REQUESTS[kind])
    assert [(error["S"], error["C"]) for error in client.read_to_close().errors] == [("FATAL", "42601")]
    wait_until(lambda: not db.backends("usename = 'app'"), "the server has been closed")
    assert db.sql("table t") == []
