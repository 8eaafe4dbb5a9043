"""A small certificate authority.

    pair = ca.issue("alice")                     # a client certificate; pair.cert and pair.key are paths
    pair = ca.issue("db", "DNS:db.test")         # a server certificate for other names than ca.server's
    other = Authority(workdir, "other")          # an authority that nothing trusts

Keys belong to the servers' account. libpq wants a key of the caller's own, so pass it `pair.client_key`.
"""
import shutil
from collections import namedtuple

from .system import make_dir, run, write_file

Pair = namedtuple("Pair", "cert key client_key")
NEW_CERTIFICATE = ["openssl", "req", "-x509", "-days", "30", "-nodes", "-newkey", "ec", "-pkeyopt",
                   "ec_paramgen_curve:prime256v1"]


class Authority:
    """`cert` is the root certificate, and `server` a Pair for localhost, 127.0.0.1 and ::1."""

    def __init__(self, parent, name="pgtally test authority"):
        self.dir = make_dir(parent, "ca-")
        self.cert, self.key = self.dir / "ca.crt", self.dir / "ca.key"
        run([*NEW_CERTIFICATE, "-subj", f"/CN={name}", "-out", self.cert, "-keyout", self.key,
             "-addext", "keyUsage=keyCertSign,cRLSign"])
        self.server = self.issue("localhost", "DNS:localhost,IP:127.0.0.1,IP:::1")

    def issue(self, common_name, alt_names=None):
        home = make_dir(self.dir, "pair-")
        pair = Pair(home / "tls.crt", home / "tls.key", home / "client.key")
        run([*NEW_CERTIFICATE, "-subj", f"/CN={common_name}", "-CA", self.cert, "-CAkey", self.key,
             "-out", pair.cert, "-keyout", pair.key, "-addext", "basicConstraints=CA:FALSE",
             *(["-addext", f"subjectAltName={alt_names}"] if alt_names else [])])
        shutil.copy(pair.key, pair.client_key)
        return pair

    def revocations(self, *pairs):
        """A revocation list of these certificates, alone in a directory that is prepared for sslcrldir."""
        work, home = make_dir(self.dir, "index-"), make_dir(self.dir, "crl-")
        write_file(work / "index", "")
        write_file(work / "ca.conf", "[ca]\ndefault_ca = own\n[own]\ndatabase = index\ndefault_md = sha256\n")
        command = ["openssl", "ca", "-config", "ca.conf", "-cert", self.cert, "-keyfile", self.key]
        for pair in pairs:
            run([*command, "-revoke", pair.cert], cwd=work)
        run([*command, "-gencrl", "-crldays", "30", "-out", home / "list.crl"], cwd=work)
        run(["openssl", "rehash", home])
        return home / "list.crl"
