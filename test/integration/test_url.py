"""A URL and libpq's variables mean what they mean to libpq. Where PostgreSQL 18 is at hand, its psql must agree."""
import os
import shutil
import socket
from pathlib import Path

import psycopg
import pytest

from support.certs import Authority
from support.client import HOLD
from support.endpoint import default_bindir
from support.postgres import HBA, Cluster
from support.preload import preload
from support.system import ACCOUNT, free_port, make_dir, run, wait_until, write_file

CHANNEL = "select case when ssl then 'tls' else 'plain' end from pg_stat_ssl where pid = pg_backend_pid()"
A, B = "127.0.0.2", "127.0.0.3"


@pytest.fixture
def db(pg):
    return pg


@pytest.fixture
def home(workdir):
    return Path(shutil.move(make_dir(workdir), make_dir(workdir) / ".postgresql")).parent


@pytest.fixture
def prepare(make_pooler, home):
    """A pooler that is not started, with libpq's variables in its environment."""
    def make(**env):
        pooler = make_pooler(start=False, unix_socket_dir="")
        pooler.env = {"PGTALLY_LISTEN_PORT": pooler.port, "HOME": home, **env}
        return pooler
    return make


@pytest.fixture
def outcome(prepare, home):
    """The query's value through a pooler that is given the URL, or "refused"."""
    def through_pooler(url, query, user, env):
        pooler = prepare(**env)
        if pooler.run("--check", url).returncode:
            return "refused"
        try:
            return pooler.start(url).value(query, user=user)
        except psycopg.OperationalError as error:
            assert "timeout" not in str(error)
            return "refused"

    def find(url, query=CHANNEL, user="app", like_libpq=True, **env):
        found = through_pooler(url, query, user, env)
        if like_libpq and os.environ.get("PG18_BINDIR"):
            psql = Path(os.environ["PG18_BINDIR"]) / "psql"
            done = run([psql, "-XAtwc", query, url], env={"HOME": home, **env}, check=False)
            assert found == ("refused" if done.returncode else done.stdout.strip()), done.stderr
        return found
    return find


def url(server, parameters="", host="localhost", account="app:app-secret"):
    return f"postgres://{account}@{host}:{server.port}/postgres?{parameters}".rstrip("?")


@pytest.fixture(scope="module")
def files(scratch, ca):
    """Files that the parameters below name."""
    directory, client = make_dir(scratch), ca.issue("scram_user")
    found = {"ca": ca.cert, "stranger": Authority(scratch, "stranger").cert, "cert": client.cert, "key": client.key,
             "locked": directory / "locked.key", "der": directory / "der.key",
             "open": write_file(directory / "open.key", client.key.read_bytes(), 0o644),
             "clean": ca.revocations(), "revoked": ca.revocations(ca.server)}
    run(["openssl", "pkey", "-in", client.key, "-aes128", "-passout", "pass:phrase", "-out", found["locked"]])
    run(["openssl", "pkey", "-in", client.key, "-outform", "der", "-out", found["der"]])
    return found | {f"{name}_dir": found[name].parent for name in ("clean", "revoked")}


@pytest.fixture(scope="module")
def choosy(scratch, ca):
    """A server that admits md5_user only without TLS, password_user only with it, and scram_user by certificate."""
    rules = ("hostssl all md5_user all reject\nhostnossl all password_user all reject\n"
             "hostssl all scram_user all cert\nhost all scram_user all reject\n")
    cluster = Cluster(scratch, default_bindir(), ca, hba=rules + HBA, ssl_max_protocol_version="TLSv1.2")
    yield cluster
    cluster.destroy()


@pytest.mark.parametrize("parameters, expected", [
    ("ssl=true&keepalives=1&gssencmode=disable&sslnegotiation=postgres&client_encoding=auto&sslcompression=0", "tls"),
    ("krbsrvname=x&gsslib=gssapi&gssdelegation=0&oauth_scope=x&replication=false&connect_timeout=-1", "tls"),
    ("sslmode=disable&sslrootcert=/missing", "plain"),
    ("sslmode=allow", "plain"),
    ("sslmode=require&sslcert=/missing", "tls"),
    ("sslmode=require&sslrootcert={stranger}", "refused"),
    ("sslmode=prefer&sslrootcert={stranger}", "plain"),
    ("sslmode=verify-ca", "refused"),
    ("sslmode=verify-full&sslrootcert={ca}", "tls"),
    ("sslmode=verify-full&sslrootcert={ca}&host=other.test&hostaddr=127.0.0.1", "refused"),
    ("sslmode=verify-ca&sslrootcert={ca}&host=other.test&hostaddr=127.0.0.1", "tls"),
    ("sslrootcert=system", "refused"),
    ("sslmode=require&sslrootcert={ca}&sslcrl={clean}", "tls"),
    ("sslmode=require&sslrootcert={ca}&sslcrl={revoked}", "refused"),
    ("sslmode=verify-ca&sslrootcert={ca}&sslcrldir={clean_dir}", "tls"),
    ("sslmode=verify-ca&sslrootcert={ca}&sslcrldir={revoked_dir}", "refused"),
    ("sslmode=disable&channel_binding=require", "refused"),
    ("require_auth=scram-sha-256,gss&channel_binding=require", "tls"),
    ("require_auth=md5,password", "refused"),
    ("require_auth=!scram-sha-256", "refused"),
    ("sslmode=require&sslcertmode=require&sslcert={cert}&sslkey={key}", "tls"),
    ("gssencmode=require", "refused")])
def test_parameters(outcome, db, files, parameters, expected):
    assert outcome(url(db, parameters.format(**files))) == expected


@pytest.mark.parametrize("parameters", [
    "sslrootcert=/missing", "sslcrl={revoked}", "sslrootcert={ca}&sslcrl=/missing", "sslrootcert={ca}&sslcrl={key}",
    "sslrootcert={ca}&sslcrldir=/missing"])
def test_a_check_that_libpq_would_drop_is_refused(outcome, db, files, parameters):
    assert outcome(url(db, "sslmode=require&" + parameters.format(**files)), like_libpq=False) == "refused"


@pytest.mark.parametrize("user, parameters, expected", [
    ("md5_user", "", "plain"),
    ("md5_user", "sslmode=require", "refused"),
    ("password_user", "sslmode=allow", "tls"),
    ("password_user", "require_auth=!password", "refused"),
    ("password_user", "sslmode=require&ssl_min_protocol_version=TLSv1.3", "refused"),
    ("trust_user", "require_auth=!none", "refused"),
    ("trust_user", "require_auth=none", "tls"),
    ("scram_user", "sslcert={cert}&sslkey={locked}&sslpassword=phrase", "tls"),
    ("scram_user", "sslcert={cert}&sslkey={locked}&sslpassword=wrong", "refused"),
    ("scram_user", "sslcert={cert}&sslkey={der}&sslcertmode=require", "tls"),
    ("scram_user", "sslcert={cert}&sslkey={open}", "refused"),
    ("scram_user", "sslcert={cert}&sslkey={key}&sslcertmode=disable", "refused")])
def test_parameters_against_a_choosy_server(outcome, choosy, files, user, parameters, expected):
    account = f"{user}:{choosy.passwords[user]}"
    assert outcome(url(choosy, parameters.format(**files), account=account), user=user) == expected


def test_variables_demand_tls(outcome, make_cluster):
    clear = url(make_cluster(ssl="off"))
    assert outcome(clear) == "plain"
    for env in ({"PGSSLMODE": "require"}, {"PGREQUIRESSL": "1"}, {"PGCHANNELBINDING": "require"}):
        assert outcome(clear, **env) == "refused"
    assert outcome(clear + "?sslmode=disable", PGSSLMODE="require") == "plain"


def test_a_certificate_that_is_required_must_be_asked_for(outcome, make_cluster, files):
    parameters = "sslcert={cert}&sslkey={key}&sslcertmode=require".format(**files)
    assert outcome(url(make_cluster(ssl_ca_file=""), parameters)) == "refused"


def test_system_authorities(outcome, db, ca):
    assert outcome(url(db, "sslrootcert=system"), SSL_CERT_FILE=ca.cert) == "tls"
    assert outcome(url(db, "sslrootcert=system&sslmode=require"), SSL_CERT_FILE=ca.cert) == "refused"


def test_files_in_the_home_directory(outcome, db, files, home):
    for root, crl, expected in (("stranger", None, "refused"), ("ca", None, "tls"), ("ca", "revoked", "refused")):
        write_file(home / ".postgresql/root.crt", files[root].read_bytes())
        if crl:
            write_file(home / ".postgresql/root.crl", files[crl].read_bytes())
        assert outcome(url(db, "sslmode=require")) == expected
    write_file(home / ".pg_service.conf", f"[other]\nport=1\n[shop]\nhost=localhost\nport={db.port}\nsslmode=disable\n")
    write_file(home / ".pgpass", f"localhost:1:*:app:wrong\nlocalhost:{db.port}:*:app:app-secret\n")
    assert outcome("postgres://app@/postgres?service=shop", PGSSLMODE="require") == "plain"


@pytest.mark.parametrize("common_name, alt_names, verdicts", [
    ("x", "DNS:*.x.test", {"my_db.x.test": "tls", "DB.X.test": "tls", "a.b.x.test": "refused", "x.test": "refused"}),
    ("db.test", "DNS:127.0.0.1,DNS:d*.test", {"127.0.0.1": "tls", "db.test": "refused"}),
    ("127.0.0.1", "DNS:db.test", {"127.0.0.1": "tls", "127.0.0.2": "refused"}),
    ("127.0.0.1/CN=db.test", "IP:127.0.0.2", {"127.0.0.1": "refused", "127.0.0.2": "tls", "db.test": "refused"})])
def test_names_in_certificates(outcome, make_cluster, ca, common_name, alt_names, verdicts):
    pair = ca.issue(common_name, alt_names)
    server = make_cluster(ssl_cert_file=pair.cert, ssl_key_file=pair.key)
    parameters = f"hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={ca.cert}"
    assert {host: outcome(url(server, parameters, host)) for host in verdicts} == verdicts


def test_direct_tls_and_protocol_versions(outcome, db, pg18):
    for parameters in ("sslmode=require&sslnegotiation=direct", "min_protocol_version=3.2"):
        assert outcome(url(pg18, parameters)) == "tls"
        assert outcome(url(db, parameters)) == ("tls" if db.version >= 18 else "refused")
    assert outcome(url(pg18, "sslnegotiation=direct")) == "refused"


def test_sni_can_be_turned_off(prepare, db, make_relay):
    relay = make_relay(db)
    relay.record = True
    assert prepare().start(url(relay, "sslsni=0")).value(CHANNEL) == "tls"
    assert b"localhost" not in relay.sent


def test_requirepeer(outcome, db):
    for name, expected in ((ACCOUNT.pw_name, "plain"), ("daemon", "refused")):
        assert outcome(url(db, f"host={db.dir}&requirepeer={name}")) == expected


def test_options_and_variables_of_the_session(outcome, db):
    query = "select concat_ws(' ', current_setting('work_mem'), current_setting('timezone'), current_setting('geqo'))"
    found = outcome(url(db, "options=-c%20work_mem%3D7MB"), query, PGTZ="Asia/Tokyo", PGGEQO="off")
    assert found == "7MB Asia/Tokyo off"


def test_keepalives_reach_the_socket(prepare, db, workdir):
    pooler = prepare(**preload(workdir, "socket_options")).start(url(db, "keepalives_idle=71&tcp_user_timeout=7200"))
    assert pooler.value("select 1") == 1
    for option, value in ((socket.TCP_KEEPIDLE, 71), (socket.TCP_USER_TIMEOUT, 7200)):
        assert pooler.log().count(f"option {socket.IPPROTO_TCP} {option} {value}\n") == 1


def addresses(pooler):
    return sorted(row["addr"] for row in pooler.console("SHOW SERVERS", user="app"))


def test_the_first_host_is_used_whenever_it_is_up(prepare, db, make_relay, wire):
    port = free_port()
    first, _ = (make_relay(db, host=host, port=port) for host in (A, B))
    pooler = prepare(PGTALLY_SERVER_LOGIN_RETRY=1).start(f"postgres://app:app-secret@{A}:{port},{B}:{port}/postgres")
    clients = [wire(pooler) for _ in range(3)]
    for client in clients[:2]:
        client.query(HOLD)
    assert addresses(pooler) == [A, A]
    first.refuse()
    clients[2].query(HOLD)
    clients[2].query("commit")
    assert addresses(pooler) == [A, A, B]
    first.listen()
    wait_until(lambda: addresses(pooler) == [A, A])


def test_a_refused_login_ends_the_search(outcome, db, choosy):
    account = f"scram_user:{db.passwords['scram_user']}"
    for first, expected in ((free_port(), "tls"), (choosy.port, "refused")):
        assert outcome(url(db, host=f"localhost:{first},localhost", account=account), user="scram_user") == expected
