"""Runs a pooler, and checks at the end that it survived, exits cleanly and printed no sanitizer report.

    pooler = make_pooler(workers=workers, default_pool_size=1)      # keywords are [pgbouncer] settings; None omits one
    pooler = make_pooler(tls=True)                                  # TLS required on both sides
    pooler = make_pooler(databases={"ro": {"pool_size": 2}, "raw": "host=/nowhere"},
                         users={"app": {"pool_mode": "session"}}, auth={"app": "secret"})
    pooler.sql("select 1"); pooler.connect(user="md5_user"); pooler.wire()      # see endpoint.py
    pooler.console("SHOW POOLS")[0]["cl_active"]
    pooler.reload(default_pool_size=5)                  # or change pooler.databases, .users or .auth, then reload()

By default the test's database is served under its own name, in transaction mode, with SCRAM towards clients. Every role
in endpoint.PASSWORDS may log in, and `postgres` is the admin. A dict in `databases` inherits the host, port and dbname
of the test's database, while a string is written as it is. The first entry is the one that `connect` uses.

A test that ends the process itself calls `wait_for_exit`. To test a failing start, or a hand-written file:

    pooler = make_pooler(start=False)
    pooler.write("pgtally.ini", "[nonsense]")
    assert "nonsense" in pooler.run(pooler.ini_path).stderr
"""
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psycopg
import psycopg.rows

from .endpoint import PASSWORDS, Endpoint
from .system import (DEADLINE, as_server_account, free_port, is_listened_on, is_thread_busy, listening_unix_sockets,
                     make_dir, memory_kb, release_port, run, spawn, wait_until, write_file)

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|: runtime error: ")
LOG_GATHER_SECONDS = 0.025  # a little more than GATHER_USEC in src/base/log.c
BUSY_COLUMNS = ("cl_waiting", "cl_active_cancel_req", "cl_waiting_cancel_req", "sv_active", "sv_active_cancel",
                "sv_being_canceled", "sv_tested", "sv_login")


class ReloadedMidway(Exception):
    """A takeover was refused because a reload came in between. The old process goes on serving."""


def _pairs(entry):
    if isinstance(entry, str):
        return entry
    return " ".join("{}='{}'".format(k, str(v).replace("'", "''")) for k, v in entry.items() if v is not None)


def _quoted(text):
    return '"' + text.replace('"', '""') + '"'


def copy_program(directory):
    """Copies PGTALLY, or else the program at the top of the tree, where the servers' account may have no access."""
    built = Path(os.environ.get("PGTALLY") or Path(__file__).resolve().parents[3] / "pgtally")
    assert built.is_file(), f"{built} does not exist: run make, or set PGTALLY"
    copy = Path(shutil.copy(built, directory / "pgtally"))
    copy.chmod(0o755)
    return copy


def is_sanitized(binary):
    program = binary.read_bytes()
    return b"__asan_init" in program or b"__tsan_init" in program


def tls_settings(ca):
    return {"client_tls_sslmode": "require", "client_tls_cert_file": ca.server.cert,
            "client_tls_key_file": ca.server.key, "server_tls_sslmode": "verify-ca", "server_tls_ca_file": ca.cert}


class Pooler(Endpoint):
    """`dir` holds the files and the Unix socket. `log()` is what the process wrote to stdout and stderr."""

    def __init__(self, binary, parent, server, databases=None, users=None, peers=None, rules=None, auth=None,
                 env=None, **settings):
        self.binary, self.server, self.bindir, self.env = binary, server, server.bindir, env
        self.dir = make_dir(parent, "pooler-")
        self.ini_path, self.auth_path = self.dir / "pgtally.ini", self.dir / "userlist.txt"
        self.log_path = self.write("output.log", "")
        self.port = settings.get("listen_port") or free_port()
        self.databases = {server.dbname: {}} if databases is None else databases
        self.dbname = next((name for name in self.databases if name != "*"), server.dbname)
        self.users, self.peers, self.rules = users or {}, peers or {}, rules or {}
        self.auth = dict(PASSWORDS if auth is None else auth)
        self.settings = {
            "listen_addr": self.host, "listen_port": self.port, "unix_socket_dir": self.dir,
            "auth_type": "scram-sha-256", "auth_file": self.auth_path, "admin_users": "postgres",
            "pool_mode": "transaction", "server_tls_sslmode": "disable", **settings}
        if self.settings.get("client_tls_sslmode") in ("require", "verify-ca", "verify-full"):
            self.sslmode = "require"
        self.process = None
        self.rendezvous = None  # the address at which the pooler awaits its successor
        self.predecessors = []
        self.write_config()

    def write(self, name, content):
        """Writes a file that the pooler can read, and returns its path."""
        return write_file(self.dir / name, content)

    def write_config(self):
        lines = ["[databases]"]
        for name, entry in self.databases.items():
            if isinstance(entry, dict):
                dbname = None if name == "*" else self.server.dbname
                entry = {"host": self.server.host, "port": self.server.port, "dbname": dbname, **entry}
            lines.append(f"{name} = {_pairs(entry)}")
        for section, entries in (("users", self.users), ("peers", self.peers), ("rules", self.rules)):
            if entries:
                lines += [f"[{section}]", *(f"{name} = {_pairs(entry)}" for name, entry in entries.items())]
        lines += ["[pgbouncer]", *(f"{k} = {v}" for k, v in self.settings.items() if v is not None)]
        self.write(self.ini_path.name, "\n".join(lines) + "\n")
        self.write(self.auth_path.name, "".join(f"{_quoted(k)} {_quoted(v)}\n" for k, v in self.auth.items()))

    def start(self, *args, wrapper=(), **options):
        """Starts `wrapper binary args` (by default the ini file) and waits until all its sockets listen."""
        with self.log_path.open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **options}
            self.process = spawn([*wrapper, self.binary, *(args or [self.ini_path])], self.env, self.dir, **options)
        wait_until(lambda: self._listens() and self._has_started(), "the pooler listens")
        return self

    def take_over(self, *args, **options):
        """Starts `binary -R args`, and returns the process that it has taken over from. That must exit with 0."""
        with self.log_path.open("ab") as log:
            start = log.tell()
            new = spawn([self.binary, "-R", *(args or [self.ini_path])], self.env, self.dir,
                        **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **options})

        def is_up():
            status = new.poll()
            with self.log_path.open(errors="replace") as log:
                log.seek(start)
                text = log.read()
            if status == 1 and re.search(rf"\[{new.pid}\] FATAL .*changed meanwhile; try again", text):
                raise ReloadedMidway
            assert status is None, f"the new process exited with {status}:\n{text[-5000:]}"
            return f"[{new.pid}] LOG process up" in text
        wait_until(is_up, "the new process is up")
        old, self.process = self.process, new
        self.predecessors.append(old)
        return old

    def wait_for_predecessors(self):
        while self.predecessors:
            old = self.predecessors.pop()
            try:
                assert old.wait(DEADLINE) == 0, f"an old process gave {old.returncode}\n{self.sanitizer_report()}"
            finally:
                old.kill()

    def _listens(self):
        """Asks the kernel, since a trial connection would show in the logs and counters that tests read."""
        assert self.process.poll() is None, f"the pooler exited with {self.process.returncode}:\n{self.log()}"
        last = self.settings["listen_addr"].split(",")[-1].strip()
        if last and not is_listened_on(last, self.port):
            return False
        directory = self.settings["unix_socket_dir"]
        return not directory or f"{directory}/.s.PGSQL.{self.port}" in listening_unix_sockets()

    def _has_started(self):
        """The rendezvous is the last socket that a start opens, after those for clients and for HTTP."""
        found = [name for name in listening_unix_sockets() if name.startswith(f"@pgtally/{self.port}/")]
        self.rendezvous = "\0" + found[0][1:] if found else None
        return bool(found)

    def run(self, *args, **options):
        """Runs the binary to its end with these arguments, and returns the CompletedProcess."""
        done = run([self.binary, *args], env=self.env, cwd=self.dir, check=False, **options)
        assert not SANITIZER_REPORT.search(done.stderr), done.stderr
        return done

    @property
    def pid(self):
        return self.process.pid

    def memory_kb(self, field="VmRSS"):
        return memory_kb(self.pid, field)

    def signal(self, number):
        self.process.send_signal(number)

    def wait_for_exit(self):
        """Returns the exit status. The pooler may then be started again."""
        status = self.process.wait(DEADLINE)
        self.process = None
        return status

    def stop(self):
        """Stops the pooler, which must still be running and must exit with status 0."""
        process = self.process
        try:
            assert process.poll() is None, f"the pooler died with {process.returncode}\n{self.sanitizer_report()}"
            self.signal(signal.SIGQUIT)
            status = self.wait_for_exit()
            assert status == 0, f"the pooler exited with status {status}\n{self.sanitizer_report()}"
            self.wait_for_predecessors()
        finally:
            process.kill()
            process.wait()
            self.process = None

    def finish(self):
        try:
            if self.process:
                self.stop()
        finally:
            release_port(self.port)
            print(f"--- output of the pooler on port {self.port}\n{self.log()[-20000:]}")
        assert not self.sanitizer_report(), self.sanitizer_report()

    def log(self):
        """All that has been logged until now. The thread that writes it may lag behind a reply to a client."""
        if self.process:
            time.sleep(LOG_GATHER_SECONDS)
            wait_until(lambda: not is_thread_busy(self.pid, "pgtally-log"), "the log is written")
        return self._read_log()

    def sanitizer_report(self):
        """The start of the first one, or an empty string."""
        found = SANITIZER_REPORT.search(log := self.log())
        return log[log.rfind("\n", 0, found.start()) + 1:][:8000] if found else ""

    def connect_console(self, **given):
        """A psycopg connection to the console, with dict rows.

        It logs in as `pgbouncer` on the Unix socket, which needs no password from the pooler's own account, unless a
        user is given or there is no such socket.
        """
        if "user" in given or not self.settings["unix_socket_dir"]:
            connection = self.connect(**{"user": "postgres", "dbname": "pgbouncer", **given})
        else:
            with as_server_account():
                connection = self.connect(**{"user": "pgbouncer", "dbname": "pgbouncer", "sslmode": "disable",
                                             "host": self.settings["unix_socket_dir"], **given})
        connection.row_factory = psycopg.rows.dict_row
        connection.cursor_factory = psycopg.ClientCursor
        return connection

    def console(self, command, **given):
        """Runs a console command. Returns its rows as dicts, or None if it has no result."""
        with self.connect_console(**given) as connection:
            cursor = connection.execute(command)
            return cursor.fetchall() if cursor.description is not None else None

    def reload(self, **settings):
        """Rewrites the files, with these settings changed, and returns when RELOAD has succeeded."""
        self.settings.update(settings)
        self.write_config()
        self.console("RELOAD")

    def pool(self, database=None, user="app"):
        """One row of SHOW POOLS, or None."""
        key = (database or self.dbname, user)
        return next((row for row in self.console("SHOW POOLS") if (row["database"], row["user"]) == key), None)

    def wait_for_pool(self, database=None, user="app", **expected):
        """pooler.wait_for_pool(cl_waiting=1, sv_active=2)"""
        wait_until(lambda: expected.items() <= (self.pool(database, user) or {}).items(), f"SHOW POOLS has {expected}")

    def wait_for_rest(self):
        """Waits until no client is queued and no server is in use."""
        def busy():
            return [row for row in self.console("SHOW POOLS")
                    if row["database"] != "pgbouncer" and any(row[column] for column in BUSY_COLUMNS)]
        wait_until(lambda: not busy(), "all pools are at rest")


class PgBouncer(Pooler):
    """Debian's PgBouncer, for comparison. The signal that stops it at once depends on its version."""

    def _has_started(self):
        return True

    def stop(self):
        self.process.kill()
        self.wait_for_exit()
