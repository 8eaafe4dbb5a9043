"""Settings that need more than SET and SHOW to follow their client, and what a restore and a probe cost."""
import struct

import pytest

from support import messages as m


@pytest.mark.parametrize("path", ['foo, "Bar ""x"""', "''", "é, public"])
def test_search_path_follows_without_the_right_to_set_config(db, make_pooler, wire, path):
    db.sql("revoke execute on function set_config from public", user="postgres")
    pooler = make_pooler(default_pool_size=1)
    direct, client, other = wire(db), wire(pooler), wire(pooler, options="-c search_path=a,b")
    for each in direct, client:
        each.run(f"set search_path = {path}")
    assert other.value("show search_path").replace(" ", "") == "a,b"
    assert client.value("show search_path") == direct.value("show search_path")


def test_a_real_number_keeps_all_its_digits(db, make_pooler, wire):
    db.sql("create extension pg_trgm", user="postgres")
    pooler = make_pooler(default_pool_size=1)
    client, similar = wire(pooler), "select 'ab' % 'ac', 'abc' % 'abd'"
    client.run(similar, "set pg_trgm.similarity_threshold = 0.3333334", "do $$ begin end $$")
    assert wire(pooler).query(similar).rows == [("f", "t")]
    assert client.query(similar).rows == [("f", "f")]


def test_idle_session_timeout_ends_the_client_and_not_the_server(db, make_pooler, wire):
    if int(db.value("show server_version_num")) < 140000:
        pytest.skip("needs PostgreSQL 14")
    pooler = make_pooler(default_pool_size=1)
    client = wire(pooler)
    client.run("set idle_session_timeout = '700ms'")
    backend = client.value("select pg_backend_pid()")
    assert client.value("show idle_session_timeout") == "700ms"
    assert client.read_to_close().sqlstates == ["57P05"]
    assert wire(pooler).query("select pg_backend_pid(), current_setting('idle_session_timeout')").rows == [(backend,
                                                                                                            "0")]


def test_a_listener_knows_its_own_notification(make_pooler, wire):
    client = wire(make_pooler())
    notification, = client.query("listen x; notify x").of("A")
    assert struct.unpack("!I", notification.body[:4]) == struct.unpack("!I", client.key[:4])


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_temp_buffers_can_be_set_after_another_client_used_a_temporary_table(make_pooler, wire, mode):
    pooler = make_pooler(default_pool_size=1, pool_mode=mode)
    with pooler.wire() as earlier:
        earlier.run("create temp table t on commit drop as select 1; table t")
    client = wire(pooler)
    client.run("set temp_buffers = '16MB'")
    assert client.value("show temp_buffers") == "16MB"


@pytest.mark.parametrize("protocol", [m.query, m.extended_query], ids=["simple", "extended"])
def test_a_restore_and_a_probe_take_no_round_trip_of_their_own(db, make_pooler, make_relay, wire, protocol):
    relay = make_relay(db)
    pooler = make_pooler(default_pool_size=1, databases={db.dbname: relay.entry})
    tenants = [wire(pooler), wire(pooler)]
    tenants[0].run("select 1")
    relay.record = True
    before, relay.delay = relay.flights, 0.05
    for n, tenant in enumerate(tenants):
        assert not tenant.exchange(protocol(f"set app.tenant = {n}")).errors
    assert [tenant.exchange(protocol("show app.tenant")).rows for tenant in tenants] == [[("0",)], [("1",)]]
    assert relay.flights - before == 4


@pytest.mark.parametrize("request_",
                         [m.query("insert into t values (1)"), m.query("rollback; insert into t values (1)"),
                          m.extended("insert into t values (1)") + m.sync()], ids=str)
def test_a_request_does_not_run_behind_a_restore_that_fails(db, make_pooler, wire, request_):
    db.sql("create table t (n int); create text search configuration own (copy = simple)")
    pooler = make_pooler(default_pool_size=1)
    client = wire(pooler)
    client.run("table t", "set default_text_search_config = own")
    wire(pooler).run("select 1")
    db.sql("drop text search configuration own")
    client.send(request_)
    assert client.read_to_close().sqlstates == ["22023"]
    assert db.value("select count(*) from t") == 0


def test_a_restore_outlasts_the_error_of_the_request_behind_it(make_pooler, wire):
    pooler = make_pooler(default_pool_size=1)
    client, other = wire(pooler), wire(pooler)
    client.run("set timezone = 'Asia/Tokyo'; set app.tenant = 'a'")
    other.run("select 1")
    assert client.query("select 1/0").kinds == "EZ"
    assert (client.value("show app.tenant"), client.query("vacuum pg_am").errors) == ("a", [])
    assert other.value("show app.tenant") == ""


@pytest.mark.parametrize("statements", [
    ["set app.x = 'a'"], ["set app.x = 'it''s'"], ["set app.x = 'a'\n'b'"], ["set app.x = 'a'; select 1/0"],
    ["set app.x = 'a'; set local app.x = 'b'"], ["set app.x = 'a'; reset all"], ["set app.x = 'a', 'b'"],
    ["set app.x = 'a'; select set_config('app.x', 'b' || 1, false)"], ["begin", "set app.x = 'a'", "rollback"],
    ["begin", "set app.x = 'a'", "savepoint s", "set app.x = 'b'", "rollback to s", "commit"],
    ["begin", "set app.x = 'a'", "select 1/0", "commit"], ["set app.x = 'a'; do $$ begin set app.x = 'b'; end $$"]],
                         ids=str)
def test_a_custom_setting_has_the_value_that_the_server_gave_it(db, make_pooler, wire, statements):
    pooler = make_pooler(default_pool_size=1)
    values = []
    for client in (wire(db), wire(pooler)):
        for sql in ["set app.x = 'before'", *statements]:
            client.query(sql)
        wire(pooler).run("set app.x = 'other'")
        values.append(client.value("show app.x"))
    assert values[0] == values[1]
