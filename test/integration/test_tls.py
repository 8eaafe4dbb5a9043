"""TLS settings, modes and certificates, on both sides."""
import copy
import socket
import ssl

import psycopg
import pytest

from support import messages as m
from support.certs import NEW_CERTIFICATE, Authority
from support.client import HOLD
from support.system import run, wait_until, write_file

ENCRYPTED = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
QUICK_FAILURE = {"auth_type": "trust", "server_login_retry": 600}


@pytest.fixture(scope="module")
def stranger(scratch):
    return Authority(scratch, "stranger")


def identity(pair, side="client"):
    return {f"{side}_tls_cert_file": pair.cert, f"{side}_tls_key_file": pair.key}


def accepts(pooler, **given):
    try:
        return pooler.value("select 1", **given) == 1
    except psycopg.OperationalError:
        return False


def server_login_fails(pooler, cause):
    with pooler.wire(login=False) as client:
        client.send(m.startup(user="app", database=pooler.dbname))
        pooler.wait_for_log(cause)
    assert not [row for row in pooler.console("SHOW SERVERS") if row["state"] != "new"]


def handshake(pooler, version=None, ciphers=None):
    """The version, cipher and certificate of a session with the pooler."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if version:
        context.minimum_version = context.maximum_version = version
    if ciphers:
        context.set_ciphers(ciphers)
    with socket.create_connection((pooler.host, pooler.port), 30) as sock:
        sock.sendall(m.ssl_request())
        assert sock.recv(1) == b"S"
        with context.wrap_socket(sock) as session:
            return session.version(), session.cipher()[0], session.getpeercert(binary_form=True)


@pytest.mark.parametrize("mode, plain, anonymous, untrusted, trusted", [
    ("disable", True, False, False, False),
    ("allow", True, True, True, True),
    ("prefer", True, True, True, True),
    ("require", False, True, True, True),
    ("verify-ca", False, False, False, True),
    ("verify-full", False, False, False, True),
])
def test_client_sslmodes(make_pooler, pg, ca, stranger, mode, plain, anonymous, untrusted, trusted):
    pooler = make_pooler(pg, client_tls_sslmode=mode, client_tls_ca_file=ca.cert, **identity(ca.server))
    verified = {"sslmode": "verify-full", "sslrootcert": ca.cert}
    assert accepts(pooler, sslmode="disable") == plain
    assert accepts(pooler, **verified) == anonymous
    for pair, expected in ((stranger.issue("app"), untrusted), (ca.issue("app"), trusted)):
        assert accepts(pooler, sslcert=pair.cert, sslkey=pair.client_key, **verified) == expected


@pytest.mark.parametrize("mode, encrypted", [("disable", False), ("allow", False), ("prefer", True), ("require", True),
                                             ("verify-ca", True), ("verify-full", True)])
def test_server_sslmodes(make_pooler, pg, ca, mode, encrypted):
    pooler = make_pooler(pg, server_tls_sslmode=mode, server_tls_ca_file=ca.cert)
    assert pooler.value(ENCRYPTED) == encrypted
    assert pooler.console("SHOW SERVERS")[0]["tls"].startswith("TLSv1.3/TLS_") == encrypted


def test_server_without_tls(make_pooler, make_cluster):
    server = make_cluster(ssl="off")
    assert make_pooler(server=server, server_tls_sslmode="prefer").value(ENCRYPTED) is False
    server_login_fails(make_pooler(server=server, server_tls_sslmode="require", **QUICK_FAILURE), "server refused SSL")


def test_allow_uses_tls_where_the_server_insists(make_pooler, make_cluster):
    server = make_cluster(hba="hostssl all all all scram-sha-256")
    assert make_pooler(server=server, server_tls_sslmode="allow").value(ENCRYPTED) is True


def test_a_unix_socket_is_never_encrypted(make_pooler, db):
    assert make_pooler(databases={"db": {"host": db.dir}}, server_tls_sslmode="require").value(ENCRYPTED) is False


def test_only_the_verify_modes_check_the_authority(make_pooler, stranger):
    assert accepts(make_pooler(server_tls_sslmode="require", server_tls_ca_file=stranger.cert))
    for ca_file in (stranger.cert, None):
        pooler = make_pooler(server_tls_sslmode="verify-ca", server_tls_ca_file=ca_file, **QUICK_FAILURE)
        server_login_fails(pooler, "certificate verify failed")


def test_an_anonymous_server_is_not_verified(make_cluster, make_pooler, ca):
    ciphers = "aNULL:!eNULL:@SECLEVEL=0"
    server = make_cluster(ssl_ciphers=ciphers, ssl_max_protocol_version="TLSv1.2")
    pooler = make_pooler(server=server, server_tls_sslmode="verify-full", server_tls_ca_file=ca.cert,
                         server_tls_ciphers=ciphers, **QUICK_FAILURE)
    server_login_fails(pooler, "the server sent no certificate")


def test_missing_system_authorities_fail_the_start(make_pooler):
    pooler = make_pooler(start=False, server_tls_sslmode="verify-ca", env={"SSL_CERT_FILE": "/nonexistent"})
    assert "the system's certificates cannot be loaded" in pooler.run(pooler.ini_path).stderr


def test_certificate_request_names_the_authority(make_pooler, ca):
    pooler = make_pooler(tls=True, client_tls_ca_file=ca.cert)
    handshake = run(["openssl", "s_client", "-starttls", "postgres", "-connect", f"{pooler.host}:{pooler.port}"],
                    input="", check=False)
    assert "Acceptable client certificate CA names" in handshake.stdout


def test_each_certificate_is_checked_against_the_host_dialled(make_pooler, make_relay, db, ca, cleanup):
    port = make_relay(db, host="127.0.0.2").port
    make_relay(db, port=port)
    databases = {"db": {"host": "127.0.0.2,localhost,127.0.0.1", "port": port}}
    for mode, expected in (("verify-ca", {"127.0.0.1", "127.0.0.2"}), ("verify-full", {"127.0.0.1"})):
        pooler = make_pooler(databases=databases, server_tls_sslmode=mode, server_tls_ca_file=ca.cert)
        for _ in range(3):
            cleanup.enter_context(pooler.wire()).query(HOLD)
        assert {row["addr"] for row in pooler.console("SHOW SERVERS")} == expected
    pooler.wait_for_log("IP address mismatch")


def test_an_address_may_be_the_common_name_but_no_other_name_will_do(make_pooler, make_cluster, ca):
    pair = ca.issue("127.0.0.1")
    options = {"server": make_cluster(ssl_cert_file=pair.cert, ssl_key_file=pair.key),
               "server_tls_sslmode": "verify-full", "server_tls_ca_file": ca.cert}
    assert accepts(make_pooler(**options))
    pooler = make_pooler(databases={"db": {"host": "localhost"}}, **options, **QUICK_FAILURE)
    server_login_fails(pooler, "(?i)hostname mismatch")


def test_a_name_is_sent_as_sni_and_an_address_is_not(make_pooler, make_relay, db):
    for host, expected in (("localhost", True), ("127.0.0.1", False)):
        relay = make_relay(db)
        relay.record = True
        assert accepts(make_pooler(databases={"db": {**relay.entry, "host": host}}, server_tls_sslmode="require"))
        assert (host.encode() in relay.sent) == expected
        assert b"\x0apostgresql" in relay.sent


def test_the_pooler_shows_its_certificate_to_the_server(make_pooler, make_cluster, ca):
    server = make_cluster(hba="hostssl all all all cert")
    pooler = make_pooler(server=server, server_tls_sslmode="require", **identity(ca.issue("app"), "server"))
    assert pooler.value("select client_dn from pg_stat_ssl where pid = pg_backend_pid()") == "/CN=app"
    with pytest.raises(psycopg.OperationalError, match="requires a valid client certificate"):
        make_pooler(server=server, server_tls_sslmode="require").connect()


@pytest.mark.parametrize("answer, cause", [
    (b"S" + m.authentication(), "unencrypted data after SSL response"),
    (m.error(S="FATAL", C="53300", M="forged"), "error in answer to the TLS request"),
    (b"?", "invalid answer to the TLS request"),
], ids=["injected", "error", "nonsense"])
def test_nothing_before_the_servers_handshake_is_trusted(make_pooler, make_fake_server, answer, cause):
    def script(peer):
        peer.read_packet()
        peer.send(answer)
        peer.read_to_close()

    pooler = make_pooler(databases={"db": make_fake_server(script).entry}, server_tls_sslmode="prefer", **QUICK_FAILURE)
    server_login_fails(pooler, cause)
    assert "forged" not in pooler.log()


def test_client_protocols_ciphers_and_curve(make_pooler):
    pooler = make_pooler(tls=True, client_tls13_ciphers="TLS_CHACHA20_POLY1305_SHA256",
                         client_tls_ecdhcurve="secp384r1")
    with pooler.connect():
        sessions = {row["tls"] for row in pooler.console("SHOW CLIENTS") if row["user"] == "app"}
        assert sessions == {"TLSv1.3/TLS_CHACHA20_POLY1305_SHA256/ECDH=secp384r1"}
    cipher = "ECDHE-ECDSA-AES128-GCM-SHA256"
    pooler.reload(client_tls_protocols="all,!tlsv1.3", client_tls_ciphers=cipher, client_tls_ecdhcurve="auto")
    assert handshake(pooler)[:2] == ("TLSv1.2", cipher)
    assert accepts(pooler)
    for refused in ({"version": ssl.TLSVersion.TLSv1_3}, {"ciphers": "ECDHE-ECDSA-AES256-GCM-SHA384"}):
        with pytest.raises(ssl.SSLError):
            handshake(pooler, **refused)


def test_server_protocols_and_ciphers(make_pooler):
    session = "select version, cipher from pg_stat_ssl where pid = pg_backend_pid()"
    pooler = make_pooler(tls=True, server_tls13_ciphers="TLS_AES_128_GCM_SHA256")
    assert pooler.sql(session) == [("TLSv1.3", "TLS_AES_128_GCM_SHA256")]
    pooler.reload(server_tls_protocols="TLSv1.2", server_tls_ciphers="ECDHE-ECDSA-CHACHA20-POLY1305")
    assert pooler.sql(session) == [("TLSv1.2", "ECDHE-ECDSA-CHACHA20-POLY1305")]


def test_an_intermediate_comes_from_the_certificate_file_or_the_ca_file(make_pooler, ca, workdir):
    middle = copy.copy(ca)
    middle.cert, middle.key = workdir / "middle.crt", workdir / "middle.key"
    run([*NEW_CERTIFICATE, "-subj", "/CN=middle", "-CA", ca.cert, "-CAkey", ca.key, "-out", middle.cert,
         "-keyout", middle.key])
    pair = middle.issue("localhost", "IP:127.0.0.1")
    verified = {"sslmode": "verify-full", "sslrootcert": ca.cert}
    pooler = make_pooler(tls=True, **identity(pair))
    assert accepts(pooler) and not accepts(pooler, **verified)
    pooler.reload(client_tls_ca_file=write_file(workdir / "ca", ca.cert.read_text() + middle.cert.read_text()))
    assert accepts(pooler, **verified)
    pooler.reload(client_tls_ca_file=None,
                  client_tls_cert_file=write_file(workdir / "chain", pair.cert.read_text() + middle.cert.read_text()))
    assert accepts(pooler, channel_binding="require", **verified)


@pytest.mark.parametrize("key, binds", [(["rsa:2048", "-sha512"], True), (["ed25519"], False)], ids=["rsa", "ed25519"])
def test_binding_follows_the_certificates_signature(make_pooler, workdir, key, binds):
    run(["openssl", "req", "-x509", "-nodes", "-subj", "/CN=localhost", "-out", workdir / "crt",
         "-keyout", workdir / "key", "-newkey", *key])
    pooler = make_pooler(tls=True, client_tls_cert_file=workdir / "crt", client_tls_key_file=workdir / "key")
    assert accepts(pooler, channel_binding="disable")
    assert accepts(pooler, channel_binding="require") == binds


def test_binding_exposes_another_certificate(make_pooler, make_fake_server, ca):
    pooler = make_pooler(tls=True, client_tls_sslmode="prefer")
    other = ca.issue("localhost")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(other.cert, other.client_key)

    def terminate_tls(peer):
        peer.read_packet()
        peer.send(b"S")
        peer.sock = context.wrap_socket(peer.sock, server_side=True)
        with peer, pooler.wire(login=False, sslmode="require") as upstream:
            upstream.send(peer.read_packet())
            for source, sink in [(upstream, peer), (peer, upstream)] * 2 + [(upstream, peer)]:
                sink.send(m.message(*source.read()))

    with pytest.raises(psycopg.OperationalError, match="SASL authentication failed"):
        pooler.connect(port=make_fake_server(terminate_tls).port, sslmode="require")
    pooler.wait_for_log("SCRAM channel binding check failed")


def test_records_that_arrive_together_are_all_read(make_pooler):
    with make_pooler(tls=True).wire() as client:
        for size in (8100, 16384, 50000, 300000):
            query = m.query(f"select repeat('x', {size}) -- {'y' * size}")
            assert client.exchange(query, m.query("select 1"), count=2).rows == [("x" * size,), ("1",)]


def test_a_reload_takes_a_new_certificate_and_keeps_open_sessions(make_pooler, ca, workers):
    pooler = make_pooler(tls=True, start=False, workers=workers)

    def install(cert, key):
        pooler.settings.update(client_tls_cert_file=pooler.write("tls.crt", cert.cert.read_bytes()),
                               client_tls_key_file=pooler.write("tls.key", key.key.read_bytes()))
        pooler.write_config()

    def shown():
        return {handshake(pooler)[2] for _ in range(2 * workers)}

    renewed = ca.issue("localhost")
    install(ca.server, ca.server)
    with pooler.start().wire() as client:
        pid, before = client.value("select pg_backend_pid()"), shown()
        install(renewed, ca.server)
        with pytest.raises(psycopg.Error):
            pooler.reload()
        pooler.wait_for_log("does not match the certificate")
        assert shown() == before
        install(renewed, renewed)
        pooler.reload()
        assert shown() == {ssl.PEM_cert_to_DER_cert(renewed.cert.read_text())} != before
        assert client.value("select pg_backend_pid()") == pid


def test_servers_are_retired_only_if_the_content_of_a_tls_file_changed(make_pooler, ca, stranger, db):
    pooler = make_pooler(tls=True, start=False)
    pooler.settings["server_tls_ca_file"] = pooler.write("ca.crt", ca.cert.read_bytes())
    pooler.write_config()
    pid = pooler.start().value("select pg_backend_pid()")
    pooler.write("ca.crt", ca.cert.read_bytes())
    pooler.reload()
    assert pooler.value("select pg_backend_pid()") == pid
    pooler.write("ca.crt", ca.cert.read_bytes() + stranger.cert.read_bytes())
    pooler.reload()
    wait_until(lambda: pid not in db.backends())
    assert accepts(pooler)


@pytest.mark.parametrize("settings, cause", [
    ({"client_tls_cert_file": "missing"}, 'client_tls_cert_file "missing": No such file or directory'),
    ({"client_tls_cert_file": "pgtally.ini"}, 'could not use client_tls_cert_file "pgtally.ini"'),
    ({"client_tls_key_file": "pgtally.ini"}, 'could not use client_tls_key_file "pgtally.ini"'),
    ({"client_tls_key_file": "locked.key"}, "needs a passphrase"),
    ({"client_tls_key_file": None}, "needs both client_tls_cert_file and client_tls_key_file"),
    ({"client_tls_sslmode": "verify-ca"}, "needs client_tls_ca_file"),
    ({"client_tls_protocols": "legacy"}, 'unknown protocol "legacy"'),
    ({"client_tls_protocols": "secure,!secure"}, "allows no protocol"),
    ({"client_tls_ciphers": "nonsense"}, 'client_tls_ciphers "nonsense"'),
    ({"client_tls13_ciphers": "nonsense"}, 'client_tls13_ciphers "nonsense"'),
    ({"client_tls_ecdhcurve": "nonsense"}, 'unknown curve "nonsense"'),
    ({"client_tls_dheparams": "legacy"}, "client_tls_dheparams must be"),
    ({"server_tls_ca_file": "pgtally.ini"}, 'could not use server_tls_ca_file "pgtally.ini"'),
    ({"server_tls_cert_file": "locked.key"}, "needs both server_tls_cert_file and server_tls_key_file"),
], ids=lambda value: "-".join(map(str, *value.items())) if isinstance(value, dict) else "")
def test_a_bad_setting_is_named(make_pooler, pg, ca, settings, cause):
    pooler = make_pooler(pg, tls=True, start=False, **settings)
    run(["openssl", "pkey", "-in", ca.server.key, "-aes128", "-passout", "pass:x", "-out", pooler.dir / "locked.key"])
    done = pooler.run(pooler.ini_path)
    assert done.returncode == 1 and cause in done.stderr


@pytest.mark.parametrize("order", [("key", "cert"), ("cert", "key")])
def test_a_pair_is_changed_by_two_sets(make_pooler, ca, order):
    pooler, renewed = make_pooler(tls=True), ca.issue("localhost")
    before = handshake(pooler)[2]
    with pytest.raises(psycopg.Error):
        pooler.console(f"SET client_tls_{order[0]}_file = 'pgtally.ini'")
    for half in order:
        assert handshake(pooler)[2] == before
        pooler.console(f"SET client_tls_{half}_file = '{getattr(renewed, half)}'")
        pooler.console("SET default_pool_size = 3")
    assert handshake(pooler)[2] == ssl.PEM_cert_to_DER_cert(renewed.cert.read_text())


def test_the_poolers_own_certificate_is_added_and_removed_by_two_sets(make_pooler, ca):
    pooler, pair = make_pooler(tls=True), ca.issue("pooler")
    for key, cert, subject in ((pair.key, pair.cert, "/CN=pooler"), ("", "", None)):
        pooler.console(f"SET server_tls_key_file = '{key}'")
        pooler.console(f"SET server_tls_cert_file = '{cert}'")
        assert pooler.value("select client_dn from pg_stat_ssl where pid = pg_backend_pid()") == subject
