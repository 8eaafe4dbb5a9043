"""The HTTP server's certificate is part of the configuration, also where clients have no TLS."""
import psycopg
import pytest

from support.certs import Authority
from support.web import Web


def test_a_bad_certificate_fails_the_check_and_the_whole_reload(make_pooler, pg, ca, workdir):
    web = Web(make_pooler, ca, server=pg, http_tls=1, client_tls_cert_file=ca.server.cert,
              client_tls_key_file=ca.server.key)
    pooler = web.pooler
    assert pooler.run("--check", pooler.ini_path).returncode == 0
    with pytest.raises(psycopg.Error, match="RELOAD failed"):
        pooler.reload(client_tls_key_file=Authority(workdir, "other").server.key, default_pool_size=7)
    assert {row["key"]: row["value"] for row in web.report("config")}["default_pool_size"] == "20"
    checked = pooler.run("--check", pooler.ini_path)
    assert checked.returncode == 1 and "does not match the certificate" in checked.stderr
