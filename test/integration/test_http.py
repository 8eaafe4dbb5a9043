"""The HTTP server: health, passwords, the JSON API and its limits."""
import json
import socket
import ssl

import pytest

from support.certs import Authority
from support.client import Stream
from support.console import Load, begin
from support.postgres import md5_secret
from support.system import wait_until
from support.web import Web, basic


def raw(web):
    return Stream(socket.create_connection(("127.0.0.1", web.port)))


def test_routes_and_methods(make_pooler, pg):
    web = Web(make_pooler, server=pg)
    assert [web.get(path)[::2] for path in ("/healthz", "/readyz")] == [(200, "ok\n")] * 2
    assert web.get("/healthz", method="HEAD")[::2] == (200, "")
    for path in ("/nothing", "/api/", "/api/nothing", "/api/../page.js", "/api/pools/"):
        assert web.get(path, "postgres").status == 404, path
    for method in ("POST", "PUT", "DELETE"):
        assert web.get("/api/queries", "postgres", method=method).status == 405
    page = web.get("/", "app")
    assert page.headers["Content-Type"].startswith("text/html") and page.headers["Cache-Control"] == "no-store"
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")


@pytest.mark.parametrize("mode", ["DRAIN", "WAIT_FOR_CLIENTS", "WAIT_FOR_SERVERS"])
def test_readyz_fails_during_a_shutdown_but_not_a_pause(make_pooler, pg, mode):
    web = Web(make_pooler, server=pg)
    web.pooler.console("PAUSE")
    assert web.get("/readyz").status == 200 and web.metrics()["pgtally_paused"].value() == 1
    web.pooler.console("RESUME")
    with web.pooler.wire() as busy:
        begin(busy)
        web.pooler.console(f"SHUTDOWN {mode}")
        assert [web.get(path).status for path in ("/readyz", "/healthz", "/metrics")] == [503, 200, 200]
        busy.query("commit")
    assert web.pooler.wait_for_exit() == 0


def test_reports_need_the_password_of_a_stats_or_admin_user(make_pooler, pg):
    auth = {"postgres": "postgres-secret", "app": pg.secret("app"), "md5_user": md5_secret("md5_user", "md5-secret"),
            "scram_user": "scram-secret", "trust_user": "", "zoë": "pass:wörd"}
    web = Web(make_pooler, server=pg, auth=auth, stats_users='app, md5_user, trust_user, absent, "zoë"')
    for path in ("/", "/page.js", "/api/queries", "/api/activity", "/api/config"):
        refused = web.get(path)
        assert refused.status == 401 and refused.headers["WWW-Authenticate"].startswith("Basic ")
    for user, password in [("postgres", None), ("app", None), ("app", None), ("md5_user", None), ("zoë", "pass:wörd")]:
        assert web.get("/api/queries", user, password).status == 200, user
    for user, password in [("app", "wrong"), ("app", auth["app"]), ("md5_user", auth["md5_user"]), ("scram_user", None),
                           ("trust_user", ""), ("absent", "x")]:
        assert web.get("/api/queries", user, password).status == 401, user
    for header in ("Basic", "Basic !!!", "Bearer x"):
        assert web.get("/metrics", Authorization=header).status == 401, header
    web.pooler.reload(stats_users="")
    assert web.get("/api/queries", "app").status in (401, 429)


def test_failed_logins_are_slowed_down(make_pooler, pg):
    web = Web(make_pooler, server=pg)
    assert {web.get("/api/state", "app").status for _ in range(30)} == {200}
    wait_until(lambda: web.get("/api/state", "app", "hunter2").status == 429)
    assert web.get("/healthz").status == web.get("/metrics").status == 200
    wait_until(lambda: web.get("/api/state", "app").status == 200)
    assert "HTTP password authentication failed" in web.pooler.log() and "hunter2" not in web.pooler.log()


def test_the_api_gives_the_consoles_reports(make_pooler, pg):
    web = Web(make_pooler, server=pg, track_activity_query_size=100)
    with web.pooler.wire() as client:
        for sql in ("select 1", "select 2", "select pg_sleep(0.1)", "select 'private' from pg_class limit 1"):
            client.query(sql)
        assert web.report("queries") == web.pooler.console("SHOW QUERIES")
        assert "private" in web.report("activity", "postgres")[0]["query"]
        assert "private" not in web.get("/api/activity", "app").text
    assert [row["calls"] for row in web.report("queries", order="calls", direction="asc")] == [1, 1, 2]
    found, = web.report("queries", search="PG_SLEEP")
    assert web.report("queries", fingerprint=found["fingerprint"]) == [found]
    limited = json.loads(web.get("/api/queries?limit=1", "app").text)
    assert (len(limited["rows"]), limited["matched"]) == (1, 3)
    for query, why in [("limit=-1", "limit must be a number of rows"), ("order=nothing", "no such column: nothing"),
                       ("direction=up", "direction must be asc or desc"), ("order=%ff", "no such column: \ufffd"),
                       ("fingerprint=1", "a fingerprint is 16 hexadecimal digits"), ("x", "malformed query string")]:
        assert web.get(f"/api/queries?{query}", "app")[::2] == (400, why + "\n")


def test_tls_and_a_new_certificate(make_pooler, pg, ca, workdir):
    web = Web(make_pooler, ca, server=pg, tls=True, http_tls=1)
    assert web.report("state")[0] == {"key": "active", "value": "yes"}
    with raw(web) as plain, pytest.raises(ConnectionError):
        plain.send(b"GET /healthz HTTP/1.0\r\n\r\n")
        plain.read_bytes(12)
    other = Authority(workdir, "other")
    web.pooler.reload(client_tls_cert_file=other.server.cert, client_tls_key_file=other.server.key)
    with pytest.raises(ssl.SSLCertVerificationError):
        web.get("/healthz")
    web.authority = other
    assert web.get("/healthz").status == 200


def test_a_server_that_cannot_start_says_why(make_pooler, pg):
    for settings, why in [({"http_listen": f"127.0.0.1:{pg.port}"}, "Address already in use"),
                          ({"http_listen": f"127.0.0.1:{pg.port}", "http_tls": 1}, "client_tls_cert_file")]:
        pooler = make_pooler(server=pg, start=False, **settings)
        done = pooler.run(pooler.ini_path)
        assert done.returncode == 1 and why in done.stderr


def test_bad_and_stalled_requests_cost_only_their_connection(make_pooler, pg, cleanup):
    web = Web(make_pooler, server=pg)
    for request, status in [(b"nonsense\r\n\r\n", b"400"), (b"GET / HTTP/1.1\r\nX: " + b"x" * 17000, b"400"),
                            (b"GET / HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n", b"413")]:
        with raw(web) as peer:
            peer.send(request)
            assert peer.read_bytes(12)[-3:] == status, request[:40]
    stalled = [cleanup.enter_context(raw(web)) for _ in range(200)]
    assert web.get("/healthz").status == 200 and web.pooler.value("select 1") == 1
    assert stalled[0].read_to_close() == [] and stalled[-1].is_silent()


@pytest.mark.threaded
def test_readers_that_leave_or_are_cut_off_under_load(make_pooler, pg):
    web = Web(make_pooler, server=pg, workers=4, auth_type="md5", auto_prepare="always")
    header = f"Authorization: {basic('app', 'app-secret')}"
    paths = ["/metrics", *(f"/api/{name}" for name in ("queries", "activity", "rewrites", "sockets", "pools", "mem"))]
    with Load(web.pooler, "select 1"), Load(web.pooler, "select 2", 1, reconnect=True):
        for path in paths * 5:
            with raw(web) as peer:
                peer.send(f"GET {path} HTTP/1.1\r\n{header}\r\n\r\n".encode() * 2)
            assert web.get(path, "app").status == 200
    with raw(web) as peer:
        peer.send(f"GET /metrics HTTP/1.1\r\n{header}\r\n\r\n".encode() * 50)
        web.pooler.stop()
