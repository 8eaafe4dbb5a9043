"""RELOAD and SIGHUP change everything or nothing."""
import os
import signal

import psycopg
import pytest

from support.load import Load

HBA = "local all all trust\nhost all all 127.0.0.0/8 scram-sha-256\n"


@pytest.fixture
def db(pg):
    return pg


def shown(pooler):
    return {row["key"]: row["value"] for row in pooler.console("SHOW CONFIG")}


def test_a_failed_reload_changes_nothing(make_pooler, workers, ca, cleanup):
    pooler = make_pooler(start=False, workers=workers, tls=True, auth_type="hba", auth_hba_file="hba", logfile="log")
    pooler.write("hba", HBA)
    pooler.start()
    before = shown(pooler), pooler.console("SHOW DATABASES")[1]["name"]

    pooler.databases = {"renamed": {}}
    pooler.auth["app"] = "changed"
    pooler.settings.update(pool_mode="statement", log_format="json", logfile="other-log")
    ini, users = pooler.ini_path.name, pooler.auth_path.name
    for name, addition, cause in [
            (ini, "max_client_conn = many\n", r'pgtally.ini:\d+: invalid value "many"'),
            (ini, "%include missing.ini\n", 'could not read file "missing.ini"'),
            (ini, f"client_tls_key_file = {ca.issue('other').key}\n", "key"),
            (ini, "logfile = missing/log\n", "could not open logfile"),
            (users, '"half" "writ', "userlist.txt:7: the secret has no closing quote"),
            ("hba", "host all all\n", "hba:3: the address is missing")]:
        pooler.write_config()
        pooler.write("hba", HBA.replace("scram-sha-256", "reject"))
        pooler.write(name, (pooler.dir / name).read_text() + addition)
        with pytest.raises(psycopg.errors.ConfigFileError):
            pooler.console("RELOAD")
        pooler.signal(signal.SIGHUP)
        pooler.wait_for_log(f"the old configuration stays: .*{cause}", 2)
        assert (shown(pooler), pooler.console("SHOW DATABASES")[1]["name"]) == before
        with cleanup:
            for _ in range(workers):  # each goes to the worker with the fewest
                assert cleanup.enter_context(pooler.wire()).query("begin; select 1").status == "T"
    pooler.stop()
    assert "{" not in pooler.log() and (pooler.dir / "log").read_text() == pooler.log()


def test_an_unchanged_reload_recycles_nothing(make_pooler, workers):
    def query():
        with pooler.connect(dbname="postgres") as wildcard, pooler.connect(dbname="named") as named:
            backends.update(each.execute("select pg_backend_pid()").fetchone() for each in (wildcard, named))

    pooler = make_pooler(workers=workers, tls=True, default_pool_size=1, databases={"named": {}, "*": {}})
    backends = set()
    with pooler.connect() as resident, Load(query) as load:
        for _ in range(8):
            load.advance(2)
            pooler.reload()
        load.advance(8)
        backends.add(resident.execute("select pg_backend_pid()").fetchone())
    assert len(backends) == 2
    assert not any(row["close_needed"] for row in pooler.console("SHOW SERVERS"))


def test_sighup_applies_every_file(make_pooler, workers):
    pooler = make_pooler(workers=workers, auth={"app": "app-secret"}, default_pool_size=3)
    pooler.console("SET max_client_conn = 50")
    pooler.databases["added"] = {}
    pooler.auth["scram_user"] = "scram-secret"
    pooler.settings.update(default_pool_size=None, query_timeout=2.5, listen_port=1)
    pooler.write_config()
    pooler.signal(signal.SIGHUP)
    pooler.wait_for_log("WARNING listen_port has changed, which takes effect only after a restart")
    assert {"default_pool_size": "20", "max_client_conn": "100", "query_timeout": "2.5",
            "listen_port": str(pooler.port)}.items() <= shown(pooler).items()
    assert pooler.value("select current_user", dbname="added", user="scram_user") == "scram_user"


def test_conffile_redirects_the_next_reload(make_pooler):
    pooler = make_pooler()
    pooler.write("next.ini", pooler.ini_path.read_text() + "default_pool_size = 4\n")
    pooler.console("SET conffile = 'next.ini'")
    pooler.console("RELOAD")
    assert shown(pooler)["default_pool_size"] == "4"


def test_a_file_that_never_ends_does_not_hang_a_reload(make_pooler):
    pooler = make_pooler()
    with pytest.raises(psycopg.errors.ConfigFileError):
        pooler.reload(auth_file="/dev/zero")
    os.mkfifo(pooler.dir / "fifo", 0o644)
    writer = os.open(pooler.dir / "fifo", os.O_RDWR)
    with pytest.raises(psycopg.errors.ConfigFileError):
        pooler.reload(auth_file="fifo")
    os.close(writer)
    pooler.wait_for_log('(?s)exceed 64 MB.*could not read file "fifo"')
    assert pooler.value("select 1") == 1
