"""Throwaway PostgreSQL clusters, with the roles in endpoint.PASSWORDS, TLS and logical replication.

    db.sql("create table t (n int)")                      # as `app`, directly, in this test's database
    db.sql("create role x login", user="postgres")        # roles are shared between tests: use unique names
    private = make_cluster(max_connections=10)            # one that the test may stop, restart or reconfigure
    standby = make_cluster(primary=private); standby.promote()
"""
import contextlib
import copy
import functools
import hashlib
import itertools
import shutil
import signal
import subprocess

import psycopg

from .endpoint import PASSWORDS, Endpoint
from .system import DEADLINE, free_port, make_dir, release_port, run, spawn, wait_until, write_file

SETTINGS = {
    "listen_addresses": "localhost,127.0.0.1", "max_connections": 200, "shared_buffers": "32MB", "fsync": "off",
    "synchronous_commit": "off", "full_page_writes": "off", "autovacuum": "off", "jit": "off", "wal_level": "logical",
    "max_prepared_transactions": 10, "password_encryption": "scram-sha-256", "timezone": "UTC", "ssl": "on",
    "dynamic_shared_memory_type": "mmap", "log_line_prefix": "%m [%p] %u@%d ",
}
HBA = """
local all,replication postgres trust
local all,replication trust_user trust
local all,replication all md5
host all,replication trust_user all trust
host all,replication password_user all password
host all,replication md5_user all md5
host all,replication all all scram-sha-256
"""
GATE = "pg_advisory_xact_lock_shared(4242)"
_numbers = itertools.count(1)


def md5_secret(user, password):
    return "md5" + hashlib.md5((password + user).encode()).hexdigest()


@functools.cache
def _template(bindir, parent):
    """A data directory with the roles in it. Copying one is much quicker than initdb."""
    data = make_dir(parent, "template-") / "data"
    run([bindir / "initdb", "--no-sync", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C",
         "--wal-segsize=1", data])
    secrets = {**PASSWORDS, "md5_user": md5_secret("md5_user", PASSWORDS["md5_user"])}
    script = ["set password_encryption = 'scram-sha-256'", "create role app login replication"]
    script += [f"create role {user} login in role app" for user in PASSWORDS if user.endswith("_user")]
    script += [f"alter role {user} password '{secret}'" for user, secret in secrets.items()]
    script += ["grant all on schema public to public"]
    run([bindir / "postgres", "--single", "-F", "-c", "exit_on_error=on", "-D", data, "template1"],
        input="\n".join(script) + "\n")
    return data


class Cluster(Endpoint):
    """A running server. `dir` holds its Unix socket, and `version` is its major version."""

    dbname = "postgres"

    def __init__(self, parent, bindir, ca, primary=None, hba=HBA, **settings):
        self.bindir = primary.bindir if primary else bindir
        self.dir = make_dir(parent, "pg-")
        self.data, self.log_path = self.dir / "data", self.dir / "log"
        self.port = free_port()
        self.process = None
        self.settings = {**SETTINGS, "port": self.port, "unix_socket_directories": self.dir, "ssl_ca_file": ca.cert,
                         "ssl_cert_file": ca.server.cert, "ssl_key_file": ca.server.key, **settings}
        if primary:
            run([self.bindir / "pg_basebackup", "--no-sync", "--checkpoint=fast", "--write-recovery-conf",
                 "-h", primary.dir, "-p", primary.port, "-U", "postgres", "-D", self.data])
        else:
            run(["cp", "-a", _template(self.bindir, parent), self.data])
        self.version = int((self.data / "PG_VERSION").read_text())
        self.configure(hba)
        self.start()

    def configure(self, hba=None, **settings):
        """Changes settings or replaces pg_hba.conf. A running server is told to reload, which takes a moment."""
        self.settings.update(settings)
        write_file(self.data / "postgresql.conf", "".join(f"{k} = '{v}'\n" for k, v in self.settings.items()))
        if hba is not None:
            write_file(self.data / "pg_hba.conf", "local all postgres trust\n" + hba)
        if self.process:
            self.process.send_signal(signal.SIGHUP)

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = spawn([self.bindir / "postgres", "-D", self.data], stdout=log, stderr=subprocess.STDOUT)
        wait_until(self._accepts, "PostgreSQL accepts connections", 2 * DEADLINE)

    @property
    def pid(self):
        return self.process.pid

    def _accepts(self):
        assert self.process.poll() is None, f"PostgreSQL exited:\n{self.log()}"
        try:
            return self.admin("select 1")
        except psycopg.OperationalError:
            return False

    def stop(self, mode="fast"):
        if self.process:
            self.process.send_signal({"fast": signal.SIGINT, "immediate": signal.SIGQUIT}[mode])
            self.process.wait(DEADLINE)
            self.process = None

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def promote(self):
        assert self.admin("select pg_promote()") == [(True,)]

    def destroy(self):
        self.stop("immediate")
        release_port(self.port)
        shutil.rmtree(self.dir)

    def admin(self, query, args=None):
        """Runs a query as the superuser in the database `postgres`, so that it is not among `backends`."""
        return self.sql(query, args, user="postgres", dbname="postgres", host=self.dir)

    def create_database(self):
        """A view of this cluster whose connections go to a new, empty database. Start and stop the original."""
        view = copy.copy(self)
        view.dbname = f"test_{next(_numbers)}"
        self.admin(f"create database {view.dbname} owner app")
        return view

    def drop_database(self):
        """Gives back the disk space, unless a replication slot or prepared transaction was left in it."""
        self.terminate()
        with contextlib.suppress(psycopg.errors.ObjectInUse):
            self.admin(f"drop database if exists {self.dbname} with (force)")

    @contextlib.contextmanager
    def gate(self):
        """Until the block ends, a query that calls the SQL expression GATE waits in it."""
        with self.connect() as keeper:
            keeper.execute("select pg_advisory_lock(4242)")
            yield

    def wait_at_gate(self, count=1):
        wait_until(lambda: len(self.backends("wait_event = 'advisory'")) == count, f"{count} queries wait at the gate")

    def backends(self, where="true"):
        """Process ids of this database's client backends: db.backends("wait_event = 'PgSleep'")"""
        query = "select pid from pg_stat_activity where backend_type = 'client backend' and pid <> pg_backend_pid()"
        return [pid for pid, in self.admin(f"{query} and datname = '{self.dbname}' and ({where})")]

    def terminate(self, where="true"):
        """Terminates those backends and waits until they are gone."""
        pids = self.backends(where)
        self.admin("select pg_terminate_backend(pid) from unnest(%s::int[]) pid", [pids])
        wait_until(lambda: not set(pids) & set(self.backends()), "the backends have ended")
        return pids

    def secret(self, user):
        """The role's stored SCRAM or md5 secret."""
        return self.admin("select rolpassword from pg_authid where rolname = %s", [user])[0][0]
