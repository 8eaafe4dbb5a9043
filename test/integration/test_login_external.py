"""PAM, through pam_wrapper and a private service directory, and LDAP, against a private slapd."""
import contextlib
import shutil
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from support import messages as m
from support.login import needs_symbol, refusal, startup, use_hba
from support.system import free_port, make_dir, release_port, run, spawn, wait_until, write_file

PAM_FAILED, LDAP_FAILED = "PAM authentication failed", "LDAP authentication failed"
SIMPLE = 'ldapprefix="uid=" ldapsuffix=",ou=people,dc=test"'
SEARCH = 'ldapbasedn="dc=test" ldapbinddn="cn=reader,dc=test" ldapbindpasswd="read me"'


@pytest.fixture
def make_pam_pooler(binary, make_pooler, workdir):
    needs_symbol(binary, "pam_authenticate")
    wrapper = next(Path("/usr/lib").glob("*/libpam_wrapper.so"), None)
    assert wrapper, "the package libpam-wrapper is not installed"
    accounts = write_file(workdir / "accounts", "app:app-secret:pgbouncer\nscram_user:scram-secret:elsewhere\n")
    matrix = f"{wrapper.parent}/pam_wrapper/pam_matrix.so passdb={accounts}"
    services = make_dir(workdir)

    def make(first="", **options):
        write_file(services / "pgbouncer", f"{first}\nauth required {matrix}\naccount required {matrix}\n")
        env = {"LD_PRELOAD": wrapper, "PAM_WRAPPER": 1, "PAM_WRAPPER_SERVICE_DIR": services,
               "PAM_WRAPPER_DISABLE_DEEPBIND": 1, "UID_WRAPPER_DISABLE_DEEPBIND": 1,
               "ASAN_OPTIONS": "verify_asan_link_order=0"}
        return make_pooler(auth_type="pam", auth={}, env=env, **options)
    return make


def test_pam(make_pam_pooler):
    pooler = make_pam_pooler(databases={"db": {}, "mixed": {"auth_user": "postgres"}})
    assert pooler.value("select current_user") == "app"
    assert refusal(pooler, password="wrong") == PAM_FAILED
    assert refusal(pooler, user="unknown", password="x") == PAM_FAILED
    assert refusal(pooler, user="scram_user") == PAM_FAILED
    pooler.wait_for_log(r"pam_acct_mgmt\(\) failed")
    assert refusal(pooler, dbname="mixed") == "bouncer config error"
    pooler.console("RECONNECT")
    assert pooler.value("select 1") == 1


def test_an_hba_rule_may_name_the_pam_service(make_pam_pooler):
    pooler = make_pam_pooler()
    services = pooler.env["PAM_WRAPPER_SERVICE_DIR"]
    write_file(services / "elsewhere", (services / "pgbouncer").read_text())
    pooler.stop()  # pam_wrapper copies the services when it starts
    use_hba(pooler.start(), "host all all all pam pamservice=elsewhere")
    assert refusal(pooler, user="scram_user") is None
    assert refusal(pooler, user="app") == PAM_FAILED


def test_pam_gets_the_address_and_does_not_hold_up_the_worker(make_pam_pooler, workdir):
    gate = workdir / "gate"
    script = write_file(workdir / "wait", f"""#!/bin/sh
        [ -e {gate} ] && echo "$PAM_RHOST" > {gate}
        while [ -e {gate} ]; do sleep 0.02; done""", 0o700)
    pooler = make_pam_pooler(f"auth optional pam_exec.so quiet {script}")
    with pooler.wire() as connected:
        write_file(gate, "")
        try:
            with pooler.wire(login=False) as leaver:
                leaver.send(startup(pooler), m.password("app-secret"))
                wait_until(lambda: gate.read_text() == "127.0.0.1\n")
                assert connected.value("select 1") == "1"
            pooler.wait_for_log("closing because: (client unexpected eof|Connection reset)")
        finally:
            gate.unlink()
    assert refusal(pooler) is None


def listens(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture(scope="module")
def slapd(binary, scratch, ca):
    needs_symbol(binary, "ldap_initialize")
    program = shutil.which("slapd", path="/usr/sbin:/usr/bin")
    assert program, "the package slapd is not installed"
    home, port, tls_port = make_dir(scratch, "ldap-"), free_port(), free_port()
    config = write_file(home / "slapd.conf", "\n".join([
        *(f"include /etc/ldap/schema/{name}.schema" for name in ("core", "cosine", "inetorgperson")),
        "modulepath /usr/lib/ldap", "moduleload back_mdb", "allow bind_anon_dn",
        f"TLSCertificateFile {ca.server.cert}", f"TLSCertificateKeyFile {ca.server.key}",
        "database mdb", "suffix dc=test", f"directory {home}", "dbnosync", ""]))
    entries = ["dn: dc=test\nobjectClass: domain", "dn: ou=people,dc=test\nobjectClass: organizationalUnit",
               "dn: cn=reader,dc=test\nobjectClass: person\nsn: r\nuserPassword: read me"]
    entries += [f"dn: uid={uid},ou=people,dc=test\nobjectClass: inetOrgPerson\ncn: twin\nsn: {sn}\n"
                "userPassword: app-secret" for uid, sn in (("app", "first"), (r"a\,b (*)", "second"))]
    run([program, "-Tadd", "-f", config], input="\n\n".join(entries) + "\n")
    process = spawn([program, "-d0", "-f", config, "-h", f"ldap://127.0.0.1:{port} ldaps://127.0.0.1:{tls_port}"],
                    stdout=subprocess.DEVNULL)
    try:
        wait_until(lambda: listens(port) and listens(tls_port), "slapd listens")
        yield SimpleNamespace(port=port, tls_port=tls_port, at=f"ldapserver=127.0.0.1 ldapport={port}")
    finally:
        process.kill()
        process.wait()
        release_port(port)
        release_port(tls_port)


def test_ldap_modes(slapd, make_pooler, ca, cleanup):
    cleanup.enter_context(socket.socket()).bind(("127.0.0.2", slapd.port))  # a host that refuses
    pooler = make_pooler(auth={}, env={"LDAPTLS_CACERT": ca.cert})
    url = f"ldap://127.0.0.1:{slapd.port}"
    for options in (f"{slapd.at} {SIMPLE}", f"{slapd.at} {SEARCH}", f"{slapd.at} ldapbasedn=dc=test",
                    f'{slapd.at} {SEARCH} ldapsearchfilter="(|(mail=$username)(uid=$username))"',
                    f'ldapurl="{url}/dc=test?uid?sub"', f'ldapurl="{url}/ou=people,dc=test??one?(uid=$username)"',
                    f'ldapurl="{url}" {SIMPLE}', f"{slapd.at} ldaptls=1 {SIMPLE}",
                    f"ldapserver=127.0.0.1 ldapport={slapd.tls_port} ldapscheme=ldaps {SEARCH}",
                    f'ldapserver="127.0.0.2 127.0.0.1" ldapport={slapd.port} {SIMPLE}'):
        pooler.reload(auth_type="ldap", auth_ldap_options=options)
        assert pooler.value("select current_user") == "app", options
        assert refusal(pooler, password="wrong") == LDAP_FAILED
        assert refusal(pooler, user="unknown", password="app-secret") == LDAP_FAILED
        assert refusal(pooler, password="") == "empty password returned by client"
    assert "app-secret" not in pooler.log() and "read me" not in pooler.log()


def test_ldap_by_hba_keeps_a_name_one_value(slapd, make_pooler):
    pooler = make_pooler(databases={name: {"user": "app"} for name in ("simple", "search", "sn", "cn")})
    use_hba(pooler, f"""
        host simple all all ldap {slapd.at} {SIMPLE}
        host search all all ldap {slapd.at} {SEARCH}
        host sn     all all ldap {slapd.at} {SEARCH} ldapsearchattribute=sn
        host cn     all all ldap {slapd.at} {SEARCH} ldapsearchattribute=cn""")
    for dbname, user, error in (("simple", "a,b (*)", None), ("search", "a,b (*)", None), ("sn", "first", None),
                                ("search", "ap*", LDAP_FAILED), ("search", r"\61pp", LDAP_FAILED),
                                ("simple", r"\61pp", LDAP_FAILED), ("cn", "twin", LDAP_FAILED)):
        assert refusal(pooler, dbname=dbname, user=user, password="app-secret") == error, (dbname, user)


def test_ldap_failures_are_explained_in_the_log(slapd, make_pooler):
    pooler = make_pooler()
    for options, cause in ((f"{slapd.at} {SEARCH} ldapbindpasswd=wrong", 'could not bind to LDAP as "cn=reader'),
                           (f"{slapd.at} ldapbasedn=dc=absent", "could not search LDAP for .*No such object"),
                           (f"{slapd.at} {SEARCH} ldapsearchattribute=mail", "found 0 entries")):
        pooler.reload(auth_type="ldap", auth_ldap_options=options)
        assert refusal(pooler) == LDAP_FAILED
        pooler.wait_for_log(cause)
    with pytest.raises(psycopg.Error):
        pooler.reload(auth_ldap_options="ldapurl=nonsense")
    pooler.wait_for_log("could not parse ldapurl")


def test_checks_that_clients_leave_behind_are_bounded(binary, make_pooler):
    needs_symbol(binary, "ldap_initialize")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        pooler = make_pooler(auth_type="ldap", log_connections=0, max_client_conn=1000, auth_ldap_options=(
            f"ldapserver=127.0.0.1 ldapport={silent.getsockname()[1]} {SIMPLE}"))

        def leave_checks_behind():
            for _ in range(100):
                with pooler.wire(login=False) as leaver:
                    leaver.exchange(startup(pooler), until="R")
                    leaver.send(m.password("x" * 65000))
            return "too many logins are waiting to be checked" in pooler.log()
        wait_until(leave_checks_behind)
    wait_until(lambda: refusal(pooler) == LDAP_FAILED)


def test_ldap_refuses_an_untrusted_server(slapd, make_pooler):
    pooler = make_pooler(auth_type="ldap", auth_ldap_options=f"{slapd.at} ldaptls=1 {SIMPLE}")
    assert refusal(pooler) == LDAP_FAILED
    pooler.wait_for_log("could not start TLS")


@pytest.mark.parametrize("transport", ["", "ldaptls=1", "ldapscheme=ldaps"])
def test_a_silent_ldap_server_is_given_up(binary, make_pooler, transport):
    needs_symbol(binary, "ldap_initialize")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        pooler = make_pooler(client_login_timeout=1, auth_type="ldap", auth_ldap_options=(
            f"ldapserver=127.0.0.1 ldapport={silent.getsockname()[1]} {transport} {SIMPLE}"))
        assert refusal(pooler) in (LDAP_FAILED, "client_login_timeout")
        with silent.accept()[0] as connection:
            connection.settimeout(10)
            while connection.recv(4096):
                pass
