"""A database with no client can be dropped, renamed and copied through the pooler, and works when it is made again."""
import psycopg
import pytest

from support import messages as m
from support.client import LoginRefused
from support.system import wait_until

PID = "select pg_backend_pid()"


@pytest.fixture
def other(db, cleanup):
    """The name of a database that the test may make."""
    name = f"{db.dbname}_other"
    cleanup.callback(db.admin, f"drop database if exists {name} with (force)")
    return name


@pytest.fixture
def admin(wire):
    return lambda pooler, dbname="postgres": wire(pooler, user="postgres", dbname=dbname)


@pytest.mark.parametrize("command", [
    "drop database {db}", '/* x */ DROP DATABASE IF EXISTS "{db}";', "alter database {DB} rename to {other}",
    "create database {other} template {db}", "create database {other} with owner = app template = '{db}'",
    "alter database {db} set tablespace pg_default"])
def test_a_command_works_at_once_after_the_last_client(db, make_pooler, admin, other, workers, command):
    pooler = make_pooler(workers=workers, databases={"*": {}, "alias": {}})
    client = admin(pooler)
    for given in ({"dbname": "alias"}, {"dbname": db.dbname, "user": "md5_user"}, {"dbname": db.dbname}):
        pooler.sql("select 1", **given)
    client.run(command.format(db=db.dbname, DB=db.dbname.upper(), other=other))
    assert "tablespace" in command or not db.backends()


@pytest.mark.parametrize("options", [
    {"pool_mode": "session"}, {"track_queries": 0, "session_state": "ignore"}, {"min_pool_size": 2}], ids=str)
@pytest.mark.parametrize("protocol", ["simple", "extended", "prepared"])
def test_a_drop_works_in_any_mode_and_protocol(db, make_pooler, admin, options, protocol):
    pooler = make_pooler(databases={"one": {"user": "app"}, "*": {}}, **options)
    client, drop = admin(pooler), f"drop database {db.dbname}"
    client.synced(m.parse(drop, name="drop"))
    pooler.sql("select 1")
    request = {"simple": [m.query(drop)], "extended": [m.extended(drop), m.sync()],
               "prepared": [m.run_prepared("drop"), m.sync()]}[protocol]
    assert client.exchange(*request).tags == ["DROP DATABASE"]


def test_a_drop_that_waits_goes_on_when_the_last_client_leaves(db, make_pooler, admin, workers):
    pooler = make_pooler(workers=workers, databases={"*": {}})
    dropper = admin(pooler)
    with pooler.wire() as client:
        pid = client.value(PID)
        dropper.send(m.query(f"drop database {db.dbname}"))
        assert dropper.is_silent(0.3) and client.value(PID) == pid
    assert dropper.read_until().tags == ["DROP DATABASE"]


def test_a_client_copies_the_database_that_it_is_in(db, make_pooler, admin, other):
    pooler = make_pooler()
    pooler.sql("select 1")
    client = admin(pooler, db.dbname)
    client.run(f"create database {other} template {db.dbname}")
    assert len({client.value(PID) for _ in range(3)}) == 1


def test_the_default_template_is_copied(make_cluster, make_pooler, admin):
    pooler = make_pooler(server=make_cluster(), databases={"*": {}})
    pooler.sql("select 1", dbname="template1")
    admin(pooler).run("create database copy")


def test_other_commands_and_databases_keep_their_servers(db, make_pooler, make_relay, admin, other):
    pooler = make_pooler(databases={"*": {}, "elsewhere": make_relay(db).entry})
    pids = [pooler.value(PID, dbname=name) for name in ("elsewhere", db.dbname)]
    client = admin(pooler)
    client.run(f"alter database {db.dbname} set work_mem = '5MB'", f"select 'drop database {db.dbname}'",
               f"drop database if exists {other}")
    assert set(pids) <= set(db.backends())
    client.send(m.query(f"drop database {db.dbname}"))
    wait_until(lambda: pids[1] not in db.backends())
    assert pids[0] in db.backends()
    client.cancel()
    assert client.read_until().sqlstates == ["57014"]
    assert len({pooler.value(PID, dbname=db.dbname) for _ in range(3)}) == 1


def test_a_database_that_is_made_again_works(make_pooler, admin, other, workers):
    pooler = make_pooler(workers=workers, databases={"*": {}}, server_login_retry=100)
    client = admin(pooler)
    for encoding, column in (("UTF8", "int"), ("SQL_ASCII", "text")):
        with pytest.raises(LoginRefused, match="3D000"):
            pooler.wire(dbname=other)
        client.run(f"create database {other} owner app template template0 encoding '{encoding}'")
        with pooler.connect(dbname=other, prepare_threshold=0, client_encoding="UTF8") as connection:
            assert connection.info.parameter_status("server_encoding") == encoding
            connection.execute(f"create temp table if not exists t as select 1::{column} as n")
            assert str(connection.execute("select n from t").fetchone()[0]) == "1"
        client.run(f"drop database {other}")


def test_min_pool_size_does_not_keep_knocking_at_a_missing_database(db, make_pooler, other):
    pooler = make_pooler(databases={"one": {"dbname": other, "user": "app", "min_pool_size": 1}})
    pooler.wait_for_log("server login failed")
    with pooler.wire(user="postgres", dbname="pgbouncer") as console:
        assert console.is_silent(0.5) and pooler.log().count("server login failed") == 1
    with pytest.raises(psycopg.OperationalError, match="does not exist"):
        pooler.connect()
