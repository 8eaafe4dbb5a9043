"""The soak's server and pooler, and what must hold of them whenever the customers have gone."""
import contextlib
import os
import re
import shutil
from pathlib import Path

from bank import Bank, Violation
from support.certs import Authority
from support.endpoint import default_bindir
from support.pooler import Pooler, copy_program, tls_settings
from support.postgres import Cluster
from support.relay import Relay
from support.system import make_dir, wait_until


class Stage:
    """The bank `near` is reached directly, and PostgreSQL itself refuses any connection past the pooler's limits.

    The bank `far` is behind a relay that drops links. A backend may outlive its link, so it has no such limit.
    """

    POOL_SIZE = 4
    MAX_DB_CONNECTIONS = 5
    NEAR_USERS = ("app", "md5_user")
    FAR_USER = "scram_user"

    def __init__(self, stack: contextlib.ExitStack) -> None:
        scratch = make_dir()
        stack.callback(shutil.rmtree, scratch)
        ca = Authority(scratch)
        self.cluster = Cluster(scratch, default_bindir(), ca, synchronous_commit="on", autovacuum="on")
        stack.callback(self.cluster.destroy)
        self.relay = stack.enter_context(contextlib.closing(Relay(self.cluster)))
        self.banks = self.near, self.far = [Bank(name, self.cluster.create_database()) for name in ("near", "far")]
        self.cluster.admin(f"alter database {self.near.server.dbname} connection limit {self.MAX_DB_CONNECTIONS}")
        for user in self.NEAR_USERS:
            self.cluster.admin(f"alter role {user} connection limit {self.POOL_SIZE}")
        self.pooler = Pooler(
            copy_program(scratch), scratch, self.near.server,
            databases={"near": {"max_db_connections": self.MAX_DB_CONNECTIONS},
                       "far": {**self.relay.entry, "dbname": self.far.server.dbname}},
            **{**tls_settings(ca), "client_tls_sslmode": "allow"}, workers=4, default_pool_size=self.POOL_SIZE,
            auto_prepare="always", pipeline_depth=16, server_login_retry=0.1, max_client_conn=200)
        stack.callback(lambda: self.pooler.process and self.pooler.stop())
        self.pooler.start()

    def command(self, text: str) -> list[dict[str, str]]:
        """Runs a console command, under the raw client's deadline."""
        with self.pooler.wire(dbname="pgbouncer", user="postgres") as console:
            replies = console.query(text)
        if replies.errors:
            raise Violation(f"{text} failed: {replies.errors}")
        names = [column.name for description in replies.of("T") for column in description.columns]
        return [dict(zip(names, row)) for row in replies.rows]

    def worker_counts(self) -> dict[str, int]:
        """Of the present process."""
        rows = self.command("SHOW WORKERS")
        return {"queries batched": sum(int(row["batched_queries"]) for row in rows),
                "servers moved": sum(int(row["moves"]) for row in rows)}

    def counts_above_zero(self, *ignored: str) -> list[str]:
        rows = [row for command in ("SHOW POOLS", "SHOW DATABASES", "SHOW USERS") for row in self.command(command)]
        return [f"{row.get('database')}/{row.get('user') or row.get('name')}: {name} = {value}"
                for row in rows if not {row.get("database"), row.get("name")} & {"pgbouncer", "postgres"}
                for name, value in row.items()
                if re.match("cl_|sv_|current_", name) and name not in ignored and value != "0"]

    def wait_for_zero_counts(self, *ignored: str) -> None:
        try:
            wait_until(lambda: not self.counts_above_zero(*ignored))
        except AssertionError:
            raise Violation(f"counts do not return to rest: {self.counts_above_zero(*ignored)}") from None

    def come_to_rest(self) -> None:
        """Ends with no connection on either side, and with any failed login forgotten."""
        self.pooler.wait_for_predecessors()
        self.wait_for_zero_counts("sv_idle", "sv_used", "current_connections")
        self.command("RECONNECT")
        self.wait_for_zero_counts()
        wait_until(lambda: not any(bank.server.backends() for bank in self.banks), "the server has no backends left")
        if refusal := re.search("too many connections.*", self.cluster.log()):
            raise Violation(f"the server saw more connections than the limit: {refusal[0]}")

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pooler.pid}/fd"))

    def keep_logs(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.pooler.log_path, directory / "pgtally.log")
        shutil.copy(self.cluster.log_path, directory / "postgresql.log")
