"""The PostgreSQL cluster with the workloads' data, and the poolers that are started in front of it."""
import argparse
import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from delay import Delay
from routes import Route
from support.certs import Authority
from support.endpoint import Endpoint, default_bindir
from support.pooler import PgBouncer, Pooler, tls_settings
from support.postgres import Cluster
from support.system import release_port

WORKLOADS = Path(__file__).resolve().parent / "workloads"
SERVER_SETTINGS = {"max_connections": 300, "shared_buffers": "512MB", "max_wal_size": "4GB", "wal_level": "replica",
                   "checkpoint_timeout": "1h"}
POOLER_SETTINGS = {"auth_type": "trust", "max_client_conn": 16000, "listen_backlog": 4096}


@dataclass(frozen=True)
class Running:
    """A route that accepts connections."""

    route: Route
    endpoint: Endpoint
    poolers: Sequence[Pooler]
    server_pid: int
    delay: Delay | None = None

    @property
    def databases(self) -> list[str]:
        return list(self.poolers[0].databases) if self.poolers else [self.endpoint.dbname]

    def cpu_seconds(self) -> float:
        """The time that the poolers' threads have spent on a core, in the kernel or not."""
        threads = (path for pooler in self.poolers for path in Path(f"/proc/{pooler.pid}/task").glob("*/schedstat"))
        return sum(int(path.read_text().split()[0]) for path in threads) / 1e9

    def server_cpu_seconds(self) -> float:
        """The same for those of the server's processes that are alive."""
        nanoseconds = 0
        for pid in Path(f"/proc/{self.server_pid}/task/{self.server_pid}/children").read_text().split():
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                nanoseconds += int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])
        return nanoseconds / 1e9

    def memory_bytes(self) -> int:
        return sum(pooler.memory_kb() for pooler in self.poolers) * 1024


def _confine(pid: int, cores: set[int]) -> None:
    """Moves a process's threads and children to those cores. Later ones inherit the choice."""
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            os.sched_setaffinity(int(task.name), cores)
            for child in (task / "children").read_text().split():
                _confine(int(child), cores)


class Stage:
    """`options` are those of run.py."""

    def __init__(self, options: argparse.Namespace, scratch: Path, cleanup: contextlib.ExitStack) -> None:
        self.options, self.scratch = options, scratch
        self.cores = os.sched_getaffinity(0)
        # A copy, since the servers' account may have no access to the build tree.
        self.programs = {"pgtally": Path(shutil.copy(options.pgtally, scratch / "pgtally")),
                         "pgbouncer": options.pgbouncer}
        self.programs["pgtally"].chmod(0o755)
        self.authority = Authority(scratch)
        self.cluster = Cluster(scratch, default_bindir(), self.authority, hba="host all all all trust\n",
                               **SERVER_SETTINGS)
        cleanup.callback(self.cluster.destroy)
        self.database = self._create_tables()
        self.database.sql((WORKLOADS / "schema.sql").read_text() + "create unlogged table sink (n int, line text);")
        self.database.sql("vacuum")
        self.cluster.admin("checkpoint")

    def _create_tables(self) -> Cluster:
        database = self.cluster.create_database()
        database.tool("pgbench", "--initialize", "--scale=10", "--init-steps=dtGvp")
        return database

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.options.fraction))

    @contextlib.contextmanager
    def start(self, route: Route, wrapper: Sequence[str] = ()) -> Iterator[Running]:
        database = self._create_tables() if route.own_tables else self.database
        if route.program == "direct":
            yield Running(route, database, (), self.cluster.pid)
            return
        settings = {**POOLER_SETTINGS, **(tls_settings(self.authority) if route.tls else {}), **dict(route.settings),
                    **(dict(self.options.set) if route.program == "pgtally" else {})}
        kind = Pooler if route.program == "pgtally" else PgBouncer
        with contextlib.ExitStack() as stack:
            delay = None
            if route.distant:
                delay = stack.enter_context(contextlib.closing(Delay(self.scratch, database.port)))
            databases = {f"bench_{number}": {"port": (delay or database).port} for number in range(route.pools)}
            poolers = []
            for _ in range(route.copies):
                pooler = kind(self.programs[route.program], self.scratch, database, databases,
                              auth={route.user: self.cluster.secret(route.user)}, **settings)
                stack.callback(release_port, pooler.port)
                stack.callback(pooler.start(wrapper=wrapper).stop)
                settings["listen_port"] = pooler.port
                poolers.append(pooler)
                for command in route.commands:
                    pooler.console(command)
            yield Running(route, poolers[0], poolers, self.cluster.pid, delay)

    @contextlib.contextmanager
    def on_one_core(self, routes: Sequence[Route]) -> Iterator[list[Running]]:
        """Starts the routes on a core of their own. The server, this process and its load get the others."""
        own = {min(self.cores)}
        with contextlib.ExitStack() as stack:
            stack.callback(_confine, os.getpid(), self.cores)
            started = [stack.enter_context(self.start(route)) for route in routes]
            _confine(os.getpid(), self.cores - own)
            for running in started:
                for pooler in running.poolers:
                    _confine(pooler.pid, own)
            yield started

    @contextlib.contextmanager
    def server_restarted_with(self, **settings: str) -> Iterator[None]:
        before = dict(self.cluster.settings)
        self.cluster.configure(**settings)
        self.cluster.restart()
        try:
            yield
        finally:
            self.cluster.settings = before
            self.cluster.configure()
            self.cluster.restart()
