"""What a PostgreSQL server and a pooler have in common: ways to connect, and a log."""
import os
import re
from pathlib import Path

import psycopg

from .client import Client
from .system import DEADLINE, run, wait_until

# Each of the last four is named after the method by which the server authenticates it. All but `postgres` are
# ordinary roles and members of `app`, which owns the test databases.
PASSWORDS = {
    "postgres": "postgres-secret",
    "app": "app-secret",
    "scram_user": "scram-secret",
    "md5_user": "md5-secret",
    "password_user": "password-secret",
    "trust_user": "trust-secret",
}


def default_bindir():
    """PG_BINDIR, or else the newest of Debian's installations."""
    if os.environ.get("PG_BINDIR"):
        return Path(os.environ["PG_BINDIR"])
    servers = Path("/usr/lib/postgresql").glob("*/bin/postgres")
    newest = max(servers, key=lambda path: float(path.parts[-3]), default=None)
    assert newest, "no PostgreSQL server found: install the package postgresql or set PG_BINDIR"
    return newest.parent


class Endpoint:
    """Subclasses set `port`, `log_path`, `bindir` and `dbname`. Keywords below are libpq's connection parameters."""

    dbname: str
    host = "127.0.0.1"
    sslmode = "disable"
    passwords = PASSWORDS

    def params(self, **given):
        """Connection parameters: user `app` on the test's database, with the user's password, unless given."""
        user = given.get("user", "app")
        return {"host": self.host, "port": self.port, "dbname": self.dbname, "user": user,
                "password": self.passwords.get(user), "sslmode": self.sslmode, **given}

    def conninfo(self, **given):
        return psycopg.conninfo.make_conninfo(**{k: str(v) for k, v in self.params(**given).items() if v is not None})

    def connect(self, autocommit=True, prepare_threshold=None, **given):
        """A psycopg 3 connection, in autocommit unless told otherwise."""
        given = {"connect_timeout": int(DEADLINE), "gssencmode": "disable", **given}
        return psycopg.connect(self.conninfo(**given), autocommit=autocommit, prepare_threshold=prepare_threshold)

    def sql(self, query, args=None, **given):
        """Runs one query on a connection of its own. Returns its rows as tuples, or None if it has no result."""
        with self.connect(**given) as connection:
            cursor = connection.execute(query, args)
            return cursor.fetchall() if cursor.description is not None else None

    def value(self, query, args=None, **given):
        """The first column of the first row."""
        return self.sql(query, args, **given)[0][0]

    def wire(self, login=True, **given):
        """A raw protocol client (see client.py). Unknown keywords become startup parameters."""
        params = self.params(**given)
        client = Client(params.pop("host"), params.pop("port"))
        if params.pop("sslmode") != "disable":
            client.start_tls()
        if login:
            client.login(database=params.pop("dbname"), **params)
        return client

    def tool(self, program, *args, check=True, input=None, **given):
        """Runs psql, pgbench or pg_dump against this endpoint: pooler.tool("psql", "-Atc", "select 1").stdout"""
        names = {"dbname": "PGDATABASE", "application_name": "PGAPPNAME"}
        env = {names.get(k, "PG" + k.upper()): v for k, v in self.params(**given).items() if v is not None}
        argv = [self.bindir / program, *(["-X"] if program == "psql" else []), *args]
        return run(argv, env=env, check=check, input=input, unprivileged=False)

    def _read_log(self):
        return self.log_path.read_text(errors="replace")

    def log(self):
        return self._read_log()

    def wait_for_log(self, pattern, count=1):
        """Waits until the regular expression has matched `count` times, and returns the last match."""
        wait_until(lambda: len(re.findall(pattern, self._read_log())) >= count,
                   f"the log has {pattern!r} {count} time(s)")
        return list(re.finditer(pattern, self._read_log()))[-1]
