"""Running with no file: a URL, DATABASE_URL and PGTALLY_<SETTING>."""
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest

from support.system import wait_until


@pytest.fixture
def db(pg):
    return pg


@pytest.fixture
def pooler(make_pooler):
    """Not started. Its files go unused."""
    pooler = make_pooler(start=False, unix_socket_dir="")
    pooler.env = {"PGTALLY_LISTEN_PORT": pooler.port}
    return pooler


def url(db, account="app:app-secret", rest="/postgres"):
    return f"postgres://{account}@{db.host}:{db.port}{rest}"


def settings(pooler, **login):
    return {row["key"]: row["value"] for row in pooler.console("SHOW CONFIG", **{"user": "app", **login})}


def test_url_is_the_whole_configuration(db, pooler):
    pooler.start(url(db))
    assert pooler.sql("select current_user, current_database()") == [("app", "postgres")]
    assert {"pool_mode": "transaction", "listen_addr": "127.0.0.1"}.items() <= settings(pooler).items()
    assert [row["calls"] for row in pooler.console("SHOW QUERIES", user="app")] == [1]
    for login in ({"password": "wrong"}, {"user": "postgres"}, {"dbname": "template1"}):
        with pytest.raises(psycopg.OperationalError, match="authentication failed|no such database"):
            pooler.connect(**login)
    pooler.console("RELOAD", user="app")
    assert pooler.value("select 1") == 1
    assert "app-secret" not in Path(f"/proc/{pooler.pid}/cmdline").read_text() + pooler.log() + str(settings(pooler))
    assert pooler.run("--health").stdout == "ok\n"


def test_url_with_escapes_parameters_and_no_database(db, ca, pooler):
    login = {"user": "url user", "password": "p@ss/w:rd?%'é"}
    db.admin("""create role "url user" login password 'p@ss/w:rd?%''é'""")
    account = ":".join(quote(part, safe="") for part in login.values())
    pooler.start(url(db, account, f"?sslmode=verify-full&sslrootcert={ca.cert}"))
    assert pooler.value("select ssl from pg_stat_ssl where pid = pg_backend_pid()", **login) is True
    assert pooler.value("select current_database()", dbname="template1", **login) == "template1"
    assert settings(pooler, **login)["server_tls_sslmode"] == "verify-full"


def test_url_without_a_password(db, pooler):
    pooler.start(url(db, "trust_user")).wait_for_log("WARNING the database URL has no password")
    assert pooler.value("select 1", user="trust_user", password=None) == 1
    pooler.env["PGTALLY_LISTEN_ADDR"] = "*"
    done = pooler.run("--check", url(db, "trust_user"))
    assert done.returncode == 1 and "anyone who reaches * could log in" in done.stderr


def test_variables_alone(db, pooler):
    pooler.env |= {"DATABASE_URL": url(db), "PGTALLY_DEFAULT_POOL_SIZE": 7, "PGTALLY_WORKERS": 2,
                   "PGTALLY_MAX_CLIENT_CONN": "", "PGTALLY_POOL_MOD": "session"}
    pooler.start("--")
    assert pooler.value("select 1") == 1
    assert {"default_pool_size": "7", "max_client_conn": "100"}.items() <= settings(pooler).items()
    assert len(pooler.console("SHOW WORKERS", user="app")) == 2
    pooler.wait_for_log('WARNING ignoring the environment variable PGTALLY_POOL_MOD: .* did you mean "pool_mode"')
    assert pooler.run("--health").stdout == "ok\n"


def test_secret_in_a_file_is_rotated_by_a_reload(db, pooler):
    db.admin("create role rotated login password 'first'")
    pooler.env["DATABASE_URL_FILE"] = pooler.write("url", url(db, "rotated:first") + "\r\n")
    pooler.env["PGTALLY_DEFAULT_POOL_SIZE_FILE"] = pooler.write("size", "3\n")
    pooler.start("--")
    assert settings(pooler, user="rotated", password="first")["default_pool_size"] == "3"
    db.admin("alter role rotated password 'second'")
    pooler.write("url", url(db, "rotated:second"))
    pooler.console("RELOAD", user="rotated", password="first")
    assert pooler.value("select 1", user="rotated", password="second") == 1
    with pytest.raises(psycopg.OperationalError, match="authentication failed"):
        pooler.connect(user="rotated", password="first")


def test_password_apart_from_the_url(db, pooler):
    pooler.env |= {"DATABASE_URL": url(db, "app"), "PGPASSWORD_FILE": pooler.write("password", "app-secret\n")}
    assert pooler.start("--").value("select 1") == 1


def test_variable_beats_file_also_after_a_reload(make_pooler):
    pooler = make_pooler(start=False, default_pool_size=5)
    pooler.env = {"PGTALLY_CONFFILE": pooler.ini_path, "PGTALLY_DEFAULT_POOL_SIZE": 9, "DATABASE_URL": "unused"}
    pooler.start("--").reload(default_pool_size=6, max_client_conn=55)
    assert {"default_pool_size": "9", "max_client_conn": "55"}.items() <= settings(pooler, user="postgres").items()
    wait_until(lambda: pooler.run("--health").returncode == 0)


@pytest.mark.parametrize("env, cause", [
    ({"PGTALLY_POOL_MODE": "fast"}, 'PGTALLY_POOL_MODE: invalid value "fast" for pool_mode'),
    ({"PGTALLY_ADMIN_USERS_FILE": "missing"}, 'PGTALLY_ADMIN_USERS_FILE: could not read file "missing"'),
    ({"DATABASE_URL_FILE": "url"}, "both DATABASE_URL and DATABASE_URL_FILE are set"),
    ({"DATABASE_URL": ""}, "no configuration: give a file or a postgres:// URL"),
    ({"DATABASE_URL": "mysql://app:hunter2@localhost/db"}, "expected postgres://"),
    ({"DATABASE_URL": "postgres://app:hunter2/x@localhost/db"}, "%2F")])
def test_bad_variables(db, pooler, env, cause):
    pooler.env |= {"DATABASE_URL": url(db), **env}
    done = pooler.run()
    assert done.returncode == 1 and cause in done.stderr and "hunter2" not in done.stderr
