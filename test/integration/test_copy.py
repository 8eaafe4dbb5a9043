"""COPY in both directions, and the messages that a server sends unasked."""
import pytest

from support import messages as m
from support.client import HOLD, same_replies
from support.system import wait_until

NOTICE_PER_ROW = """
create function announce(n int) returns int language plpgsql as $$ begin raise notice 'row %', n; return n; end $$"""


@pytest.fixture(autouse=True)
def tables(db):
    db.sql("create table t (n int); create view v as select 1 as n")


@pytest.mark.parametrize("eager", [False, True], ids=["waiting", "eager"])
@pytest.mark.parametrize("target, data, end, kinds", [
    pytest.param("t", "1\n", m.copy_done(), "12GCZ", id="success"),
    pytest.param("t", "bad\n", m.copy_done(), "12GEZ", id="bad-row"),
    pytest.param("t", "1\n", m.copy_fail(), "12GEZ", id="copy-fail"),
    pytest.param("missing", "1\n", m.copy_done(), "12EZZ", id="missing-table"),
    pytest.param("v", "1\n", m.copy_done(), "12GEZZ", id="view")])
def test_extended_copy_in(db, varied_pooler, target, data, end, kinds, eager):
    start = m.extended(f"copy {target} from stdin") + m.sync()

    def script(client):
        replies = m.Replies() if eager else client.exchange(start, until="GE")
        replies += client.exchange(start if eager else b"", m.copy_data(data), end, m.sync(), count=kinds.count("Z"))
        if client.address[1] == varied_pooler.port:
            assert varied_pooler.value("select 'not pinned'") == "not pinned"
        return replies + client.query("select 'after'")

    assert same_replies(db, varied_pooler, script).kinds == kinds + "TDCZ"


def test_late_copy_data_is_dropped(make_varied_pooler):
    pooler = make_varied_pooler(default_pool_size=1)
    with pooler.wire() as copier, pooler.wire() as other:
        copier.exchange(m.query("copy t from stdin"), until="G")
        assert copier.exchange(m.copy_data("bad\n")).sqlstates == ["22P02"]
        assert other.query(HOLD).status == "T"
        copier.send(m.copy_data("1\n" * 4_000_000), m.copy_data("2\n"), m.copy_done())
        assert copier.is_silent()
        assert pooler.pool()["cl_waiting"] == 0
        other.query("commit")
        assert copier.value("select count(*) from t") == "0"


def test_several_copies_in_one_query(db, varied_pooler):
    def script(client):
        return client.exchange(m.query("truncate t; copy t from stdin; copy t from stdin; copy t to stdout"),
                               m.copy_data("1"), m.copy_data("1\n"), m.flush(), m.sync(), m.copy_done(),
                               m.copy_data("2\n"), m.copy_done(), m.query("select 3"), count=2)

    replies = same_replies(db, varied_pooler, script)
    assert [reply.body for reply in replies.of("d")] == [b"11\n", b"2\n"]


def test_copy_round_trip_with_a_driver(varied_pooler):
    data = "".join(f"{n}\n" for n in range(100_000)).encode()
    with varied_pooler.connect() as connection, connection.cursor() as cursor:
        with cursor.copy("copy t from stdin") as copy:
            copy.write(data)
        with cursor.copy("copy t to stdout") as copy:
            assert b"".join(copy) == data


def test_notices_during_copy_out(db, varied_pooler):
    db.sql(NOTICE_PER_ROW)
    copy = "copy (select announce(n), set_config('application_name', 'c' || n, false) from generate_series(1, 3) n)"
    replies = same_replies(db, varied_pooler, lambda client: client.query(copy + " to stdout"))
    assert replies.kinds.replace("S", "") == "HNdNdNdcCZ"
    assert replies.of("S")[-1].strings == ["application_name", "c3"]


def test_notification_reaches_an_idle_session(db, make_varied_pooler):
    pooler = make_varied_pooler(pool_mode="session", default_pool_size=2)
    with pooler.wire() as listener, pooler.wire() as other:
        listener.query("listen news")
        assert other.query("notify news, 'extra'").kinds == "CZ"
        assert listener.read().notification == ("news", "extra")
        assert listener.query("notify news, 'own'").kinds == "CAZ"
        assert listener.query("select 1").kinds == "TDCZ"


def test_notification_on_a_pooled_server_reaches_nobody(db, make_varied_pooler):
    pooler = make_varied_pooler(default_pool_size=1, session_state="ignore")
    with pooler.wire() as listener, pooler.wire() as other:
        listener.query("listen news")
        pooler.wait_for_rest()
        db.sql("notify news")
        wait_until(lambda: not db.backends("wait_event is distinct from 'ClientRead'"), "the backend has sent it")
        assert other.is_silent() and listener.is_silent()
        assert other.query("select 1").kinds == "TDCZ"
