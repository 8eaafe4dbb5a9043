"""auth_query, auth_user and auth_dbname."""
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import messages as m
from support.endpoint import PASSWORDS
from support.login import attempt, refusal, shape, startup, use_hba
from support.system import wait_until

LOOKUP = {"auth_user": "postgres", "auth": {"postgres": PASSWORDS["postgres"]}}


def test_new_logins_follow_the_role(db, make_pooler, workers):
    pooler = make_pooler(workers=workers, auth_type="md5", **LOOKUP)
    user = f"{db.dbname}_user"
    db.admin(f"create role {user} login password 'old'")
    assert pooler.value("select current_user", user=user, password="old") == user
    db.admin(f"alter role {user} password 'new'")
    wrong = attempt(pooler, user=user, password="old")
    assert wrong.errors[0]["M"] == "SASL authentication failed"
    pooler.console("RECONNECT")
    assert pooler.value("select 1", user=user, password="new") == 1
    for change in ("alter role {} valid until '2000-01-01'", "alter role {} valid until 'infinity' password null",
                   "drop role {}"):
        db.admin(change.format(user))
        assert shape(attempt(pooler, user=user, password="new")) == shape(wrong)
    pooler.wait_for_log(f"no such user: {user}")
    pooler.wait_for_rest()


def test_a_new_password_does_not_wait_out_the_failure_of_the_old(db, make_pooler):
    pooler = make_pooler(server_login_retry=600, **LOOKUP)
    user = f"{db.dbname}_user"
    db.admin(f"create role {user} login password 'old'")
    with pooler.wire(user=user, password="old") as client:
        db.admin(f"alter role {user} password 'new'")
        pooler.console("RECONNECT")
        pooler.wait_for_pool(user=user, sv_idle=0)
        client.send(m.query("select 1"))
        assert "SCRAM secret differs" in client.read_to_close().errors[0]["M"]
    assert pooler.value("select 1", user=user, password="new") == 1


def test_an_md5_secret_serves_both_sides(make_pooler):
    assert make_pooler(auth_type="md5", **LOOKUP).value("select current_user", user="md5_user") == "md5_user"


def test_methods_without_a_password_need_a_row(make_pooler):
    pooler = make_pooler(auth_type="trust", **LOOKUP)
    assert refusal(pooler, user="trust_user") is None
    assert refusal(pooler, user="x' or true --", sqlstate="28000") == "no such user"


def test_the_returned_name_becomes_the_user_and_meets_the_rules(make_pooler):
    pooler = make_pooler(auth_query="select rolname, rolpassword from pg_authid where rolname = lower($1)", **LOOKUP)
    use_hba(pooler, "host all scram_user all reject\nhost all all all scram-sha-256")
    assert pooler.value("select current_user", user="APP", password=PASSWORDS["app"]) == "app"
    assert refusal(pooler, user="SCRAM_USER", password=PASSWORDS["scram_user"]) == "login rejected"


def test_the_databases_own_keys_beat_the_global_ones(db, make_pooler):
    db.sql("create table logins as select 'app' as name, 'app-secret' as secret")
    own = {"dbname": "postgres", "auth_user": "scram_user", "auth_dbname": "accounts",
           "auth_query": "select * from logins where name = $1 and current_user = 'scram_user'"}
    pooler = make_pooler(databases={"own": own, "accounts": {}, "plain": {}}, auth_user="postgres",
                         auth_dbname="missing", auth={"scram_user": PASSWORDS["scram_user"]})
    assert pooler.value("select current_database()") == "postgres"
    assert pooler.pool("accounts", "scram_user")
    assert refusal(pooler, dbname="plain") == "bouncer config error"
    pooler.console("DISABLE accounts")
    assert refusal(pooler) == 'authentication database "accounts" is disabled'


def test_startup_parameters_never_reach_auth_query(db, make_pooler):
    db.sql("create table logins as select 'app' as name, 'app-secret' as secret;"
           "create schema trap; create table trap.logins as select 'app' as name, 'trap' as secret")
    pooler = make_pooler(auth_query="select * from logins where name = $1 and current_setting('TimeZone') = 'UTC'",
                         track_extra_parameters="search_path", default_pool_size=1, **LOOKUP)
    hostile = {"search_path": "trap", "timezone": "Asia/Tokyo"}
    with pooler.wire(user="postgres", **hostile) as sharer:
        assert sharer.value("select secret from logins") == "trap"
        assert refusal(pooler, password="trap", **hostile) == "SASL authentication failed"
        assert refusal(pooler, **hostile) is None
        assert sharer.value("select secret from logins") == "trap"


def test_a_broken_auth_query_gets_a_prompt_refusal(make_pooler):
    pooler = make_pooler(default_pool_size=1, **LOOKUP)
    for query, cause in (("select $1::text", "columns from auth_query, not 1"),
                         ("select $1::text, 1, 2 where false", "columns from auth_query, not 3"),
                         ("select null, $1::text", "null user name"),
                         ("select repeat($1, 100), 'x'", "over 127 bytes"),
                         ("select $1::text, 1 / 0", "division by zero"), ("nonsense", "syntax error")):
        pooler.reload(auth_query=query)
        assert refusal(pooler) == "bouncer config error"
        pooler.wait_for_log(cause)
    pooler.reload(auth_query=None)
    assert refusal(pooler) is None


def test_console_users(db, make_pooler):
    pooler = make_pooler(stats_users="app", **LOOKUP)
    assert refusal(pooler, dbname="pgbouncer") == "bouncer config error"
    pooler.reload(auth_dbname=db.dbname)
    assert refusal(pooler, dbname="pgbouncer") is None
    assert refusal(pooler, dbname="pgbouncer", user="unknown", password="x") == "SASL authentication failed"


def test_a_failed_login_of_auth_user_is_relayed(make_pooler):
    pooler = make_pooler(auth_user="postgres", auth={"postgres": "wrong"})
    assert attempt(pooler).sqlstates == ["28P01"]


def test_a_stuck_auth_query_ends_with_its_login(db, make_pooler):
    query = "select $1::text, 'app-secret' from pg_sleep(case $1 when 'app' then 0 else 600 end)"
    pooler = make_pooler(auth_query=query, default_pool_size=1, **LOOKUP)

    def stuck():
        client = pooler.wire(login=False)
        client.send(startup(pooler, user="stuck"))
        wait_until(lambda: db.backends("wait_event = 'PgSleep'"))
        return client
    with stuck() as client:
        db.terminate()
        assert client.read_to_close().kinds == "E"
    with stuck() as client, pooler.wire(login=False) as queued:
        queued.send(startup(pooler, user="stuck"))
        queued.close()
        pooler.reload(client_login_timeout=1)
        assert client.read_to_close().errors[0]["M"].startswith("client_login_timeout")
    pooler.reload(client_login_timeout=None)
    assert refusal(pooler) is None
    with stuck():
        pooler.reload(server_connect_timeout=2, server_login_retry=0)
    assert refusal(pooler) is None
    pooler.wait_for_rest()


def test_many_logins_share_one_server(make_pooler, workers):
    pooler = make_pooler(workers=workers, default_pool_size=1, auth_type="md5", **LOOKUP)

    def log_in(n):
        if n % 4 == 3:
            with pooler.wire(login=False) as leaver:
                leaver.send(startup(pooler))
        user = ("app", "md5_user")[n % 2]
        return pooler.value("select current_user", user=user) == user
    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(log_in, range(80)))
    pooler.wait_for_rest()


@pytest.mark.parametrize("lookup", [{}, LOOKUP], ids=["auth_file", "auth_query"])
def test_made_up_names_leave_nothing_behind(db, make_pooler, lookup):
    pooler = make_pooler(databases={"*": {}}, server_login_retry=0.1, **lookup)
    for n in range(10):
        assert attempt(pooler, user=f"made_up_{n}", password="x").errors
        assert attempt(pooler, dbname=f"made_up_{n}", password="x").errors
    wait_until(lambda: "made_up" not in str([pooler.console(f"SHOW {what}") for what in
                                            ("DATABASES", "USERS", "POOLS", "STATS")]))
