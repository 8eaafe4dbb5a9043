"""The ways in which a client proves who it is, by auth_file and HBA rules."""
import os
import pwd
from pathlib import Path

import psycopg
import pytest

from support import messages as m
from support.certs import Authority
from support.endpoint import PASSWORDS
from support.login import attempt, refusal, shape, startup, use_hba
from support.postgres import md5_secret
from support.system import wait_until

CLEARTEXT, MD5, SASL = 3, 5, 10
ERRORS = {CLEARTEXT: "password authentication failed", MD5: "password authentication failed",
          SASL: "SASL authentication failed"}


def stored(db, kind, user):
    return {"plain": PASSWORDS[user], "md5": md5_secret(user, PASSWORDS[user]), "scram": db.secret(user)}[kind]


@pytest.mark.parametrize("method, kind, user, asked", [
    ("plain", "plain", "app", CLEARTEXT), ("plain", "md5", "md5_user", CLEARTEXT), ("plain", "scram", "app", CLEARTEXT),
    ("md5", "plain", "app", MD5), ("md5", "md5", "md5_user", MD5), ("md5", "scram", "app", SASL),
    ("scram-sha-256", "plain", "app", SASL), ("scram-sha-256", "scram", "app", SASL)])
def test_each_method_with_each_secret(db, make_pooler, method, kind, user, asked):
    secret = stored(db, kind, user)
    pooler = make_pooler(auth_type=method, auth={user: secret, "none": "", "other": secret})
    wrong = attempt(pooler, user=user, password="wrong")
    assert (wrong[0].body[3], wrong.sqlstates, wrong.errors[0]["M"]) == (asked, ["08P01"], ERRORS[asked])
    assert shape(attempt(pooler, user="unknown", password="wrong")) == shape(wrong)
    assert shape(attempt(pooler, user="none", password="wrong")) == shape(wrong)
    assert shape(attempt(pooler, user=user, password="wrong", dbname="unknown")) == shape(wrong)
    assert refusal(pooler, user=user, dbname="unknown") == "no such database: unknown"
    assert refusal(pooler, user=user, password=secret) == (None if kind == "plain" else ERRORS[asked])
    assert pooler.value("select current_user", user=user) == user
    assert refusal(pooler, user=user, split=1) is None
    assert PASSWORDS[user] not in pooler.log()


@pytest.mark.parametrize("password", ["a\u0341b", "\u05d0\u2122\u05d1", "\U0002f868", "\u1100\u0300\u1161", "a\u200bb",
                                      "\u00ad"], ids=ascii)
def test_passwords_are_prepared_as_postgresql_prepares_them(db, make_pooler, password):
    user = f"{db.dbname}_user"
    db.admin(f"create role {user} login password '{password}'")
    pooler = make_pooler(auth={user: password})
    assert pooler.value("select current_user", user=user, password=password) == user


def test_scram_cannot_use_an_md5_secret(db, make_pooler):
    pooler = make_pooler(auth={"md5_user": db.secret("md5_user")})
    assert refusal(pooler, user="md5_user") == "SASL authentication failed"
    pooler.wait_for_log("password is MD5-hashed")


def test_an_unknown_user_keeps_one_salt(make_pooler):
    pooler = make_pooler(scram_iterations=1000)

    def salt(user):
        return attempt(pooler, user=user, password="x")[1].body.split(b",", 1)[1]
    assert salt("a") == salt("a") != salt("b")
    assert salt("a").endswith(b",i=1000") and salt("app").endswith(b",i=1000")


def test_an_empty_password_is_refused(make_pooler):
    pooler = make_pooler(auth_type="plain", auth={"app": ""})
    assert refusal(pooler, password="") == "empty password returned by client"


def test_trust_needs_a_known_user(make_pooler):
    pooler = make_pooler(auth_type="trust")
    assert pooler.value("select current_user", password=None) == "app"
    assert refusal(pooler, user="unknown", sqlstate="28000") == '"trust" authentication failed'


def test_any_needs_a_forced_user(make_pooler):
    pooler = make_pooler(auth_type="any", auth={},
                         databases={"forced": {"user": "app", "password": PASSWORDS["app"]}, "free": {}})
    assert pooler.value("select current_user", user="anyone") == "app"
    assert refusal(pooler, dbname="free") == "bouncer config error"
    assert pooler.console("SHOW VERSION", user="anyone")
    with pytest.raises(psycopg.Error, match="admin access needed"):
        pooler.console("RELOAD", user="anyone")
    pooler.console("RELOAD", user="postgres")


@pytest.mark.parametrize("password", ["pässwörd \u2168\u00ad", "\u00aa\U0001f600", "x" * 2047], ids=len)
@pytest.mark.parametrize("hashed", [False, True], ids=["plain", "hashed"])
def test_scram_passwords_second_logins_and_reconnects(db, make_pooler, password, hashed):
    if db.version < 14:
        password = password[:1000]  # older servers take no more
    user = f"{db.dbname}_user"
    db.admin(f"create role {user} login password '{password}'")
    pooler = make_pooler(auth={user: db.secret(user) if hashed else password})
    with pooler.connect(user=user, password=password) as first:
        assert pooler.value("select current_user", user=user, password=password) == user
        before = first.execute("select pg_backend_pid()").fetchone()
        pooler.console("RECONNECT")
        assert first.execute("select pg_backend_pid()").fetchone() != before


def test_bad_scram_fields_fail_only_that_login(make_pooler):
    pooler = make_pooler()
    good = m.sasl_initial("SCRAM-SHA-256", "n,,n=,r=abc")
    scripts = [[m.sasl_initial("SCRAM-SHA-256", text)] for text in ("", "n,,n=", "n,,n=,r=" + "x" * 60000)]
    scripts += [[m.sasl_initial("PLAIN", "x")], [m.message("p", good[5:-1])], [m.password("app-secret")]]
    scripts += [[good, m.sasl_response(text)] for text in ("", "c=biws", "c=biws,r=abc,p=" + "A" * 5000)]
    with pooler.wire() as other:
        for script in scripts:
            with pooler.wire(login=False) as client:
                client.send(startup(pooler), *script)
                assert [error["M"] for error in client.read_to_close().errors] == ["SASL authentication failed"]
        assert other.value("select 1") == "1"


def test_pass_through_keys_end_with_their_secret(db, make_pooler):
    user = f"{db.dbname}_user"
    db.admin(f"create role {user} login password 'old'")
    pooler = make_pooler(auth={user: db.secret(user)})
    assert refusal(pooler, user=user, password="old") is None
    db.admin(f"alter role {user} password 'new'")
    pooler.auth[user] = db.secret(user)
    pooler.reload()
    pooler.console("RECONNECT")
    assert refusal(pooler, user=user, password="old") == "SASL authentication failed"
    assert pooler.value("select 1", user=user, password="new") == 1


def test_keys_are_derived_once_and_not_by_the_worker(make_pooler):
    pooler = make_pooler(scram_iterations=300000)

    def ticks():
        """The CPU time of the threads that derive keys."""
        stats = (path.read_text() for path in Path(f"/proc/{pooler.pid}/task").glob("*/stat"))
        return sum(sum(map(int, stat.split()[13:15])) for stat in stats if "(keys)" in stat)
    assert refusal(pooler, dbname="pgbouncer", user="postgres") is None
    derived = ticks()
    assert derived > 1
    assert refusal(pooler, dbname="pgbouncer", user="postgres") is None
    assert refusal(pooler, dbname="pgbouncer", user="postgres", password="wrong")
    assert ticks() <= derived + 1


def test_channel_binding(make_pooler, ca):
    pooler = make_pooler(tls=True, client_tls_sslmode="prefer")
    assert pooler.value("select 1", sslmode="require", channel_binding="require") == 1
    assert pooler.value("select 1", sslmode="require", channel_binding="disable") == 1
    with pytest.raises(psycopg.OperationalError, match="channel binding required"):
        pooler.connect(sslmode="disable", channel_binding="require")
    for sslmode, mechanisms, answer in (("require", b"SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0", "E"),
                                        ("disable", b"SCRAM-SHA-256\0\0", "R")):
        with pooler.wire(login=False, sslmode=sslmode) as client:
            assert client.exchange(startup(pooler), until="R")[0].body[4:] == mechanisms
            assert client.exchange(m.sasl_initial("SCRAM-SHA-256", "y,,n=,r=abc"), until="RE").kinds == answer


def with_certificate(pooler, pair):
    client = pooler.wire(login=False, sslmode="disable")
    client.start_tls(pair=pair)
    return client


def test_cert(make_pooler, ca):
    pooler = make_pooler(tls=True, auth_type="cert", client_tls_sslmode="verify-full", client_tls_ca_file=ca.cert)
    pair = ca.issue("app")
    assert pooler.value("select current_user", password=None, sslcert=pair.cert, sslkey=pair.client_key) == "app"
    assert refusal(pooler, with_certificate(pooler, pair), user="postgres") == "certificate authentication failed"
    assert refusal(pooler, with_certificate(pooler, ca.issue("x")), user="x") == "certificate authentication failed"


def test_cert_by_hba_needs_a_trusted_certificate_and_follows_the_map(make_pooler, ca, workdir):
    pooler = make_pooler(tls=True, client_tls_sslmode="prefer", client_tls_ca_file=ca.cert)
    use_hba(pooler, "host all all all cert map=people", "people reporting app")
    trusted, forged = ca.issue("reporting"), Authority(workdir, "other").issue("reporting")
    assert refusal(pooler, with_certificate(pooler, trusted)) is None
    for client in (with_certificate(pooler, forged), with_certificate(pooler, None), None,
                   with_certificate(pooler, ca.issue("app"))):
        assert refusal(pooler, client) == "certificate authentication failed"


def test_peer(make_pooler):
    me = pwd.getpwuid(os.geteuid()).pw_name
    pooler = make_pooler(auth={me: "", **PASSWORDS}, databases={"db": {"user": "app"}})
    use_hba(pooler, "local all app,scram_user peer map=local\nlocal all all peer", f"local {me} app")
    assert refusal(pooler, host=pooler.dir, user=me) is None
    assert refusal(pooler, host=pooler.dir, user="app") is None
    assert refusal(pooler, host=pooler.dir, user="scram_user") == "unix socket login rejected"
    assert refusal(pooler, host=pooler.dir, user="md5_user") == "unix socket login rejected"


def test_the_first_matching_hba_rule_chooses_the_method(make_pooler):
    pooler = make_pooler(tls=True, client_tls_sslmode="prefer")
    use_hba(pooler, """
        host      all         app           192.0.2.0/24  trust
        host      replication app           all           reject
        hostssl   all         app           127.0.0.0/8   password
        hostnossl all         app           127.0.0.1/32  scram-sha-256
        local     all         app                         md5
        host      all         trust_user    all           trust
        host      all         password_user all           reject""")
    for given, asked in (({"sslmode": "require"}, CLEARTEXT), ({}, SASL), ({"host": pooler.dir}, MD5),
                         ({"user": "trust_user"}, 0), ({"replication": "database"}, SASL)):
        replies = attempt(pooler, **given)
        assert (replies[0].body[3], replies.errors) == (asked, [])
    assert refusal(pooler, replication="true") == "login rejected"
    assert refusal(pooler, user="password_user") == "login rejected"
    assert refusal(pooler, user="md5_user") == "no authentication method is found"


def test_who_may_use_the_console(make_pooler):
    pooler = make_pooler(stats_users="scram_user")
    assert refusal(pooler, dbname="pgbouncer", user="postgres") is None
    assert refusal(pooler, dbname="pgbouncer", user="scram_user") is None
    assert refusal(pooler, dbname="pgbouncer", user="app") == "not allowed"
    assert refusal(pooler, dbname="pgbouncer", user="postgres", password="x") == "SASL authentication failed"
    assert refusal(pooler, dbname="pgbouncer", user="pgbouncer", password="x") == "SASL authentication failed"
    pooler.console("RELOAD")
    wait_until(lambda: "pgbouncer access from unix socket" in pooler.log())
    if os.geteuid() == 0:  # the pooler then runs under another account than the test
        assert refusal(pooler, host=pooler.dir, dbname="pgbouncer", user="pgbouncer", password="x")


def test_log_lines_name_the_database_user_and_address(make_pooler):
    pooler = make_pooler(databases={"db": {}})
    assert refusal(pooler, password="wrong")
    subject = r"C-0x[0-9a-f]+: db/app@127\.0\.0\.1:\d+ "
    pooler.wait_for_log(f"LOG {subject}login attempt: db=db user=app tls=no replication=no\n")
    pooler.wait_for_log(rf"LOG {subject}closing because: SASL authentication failed \(age=\d+s\)\n")
    pooler.wait_for_log(f"WARNING {subject}pooler error: SASL authentication failed\n")
