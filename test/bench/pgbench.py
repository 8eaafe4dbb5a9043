"""Load from pgbench, and the log of its transactions."""
import bisect
import contextlib
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from stage import WORKLOADS, Running, Stage
from support.system import environment, make_dir, wait_until

PATIENCE = 120


@dataclass(frozen=True)
class Load:
    """`script` is a file, or None for TPC-B. `processes` share the clients, and take the route's pools in turn.
    `sluggishness` lengthens a race's turns, for transactions that take tens of milliseconds."""

    script: Path | None
    clients: int = 64
    flags: tuple[str, ...] = ()
    processes: int = 1
    startup_options: str = ""
    warm_up: float = 0.2
    sluggishness: float = 1


def workload(name: str) -> Path:
    return WORKLOADS / f"{name}.sql"


POINT = Load(workload("point"))


class Traffic:
    """pgbench at work. After `finish`, `transactions` has the time when each ended and its latency, in seconds."""

    def __init__(self, stage: Stage, running: Running, load: Load, limit: str) -> None:
        self.dir = make_dir(stage.scratch, "load-")
        self.transactions: list[tuple[float, float]] = []
        self.processes = []
        argv = ["setpriv", "--pdeathsig", "KILL", str(stage.cluster.bindir / "pgbench"), "--no-vacuum", "--log", limit,
                f"--client={load.clients // load.processes}", f"--jobs={len(stage.cores) // 2}", *load.flags,
                *([f"--file={load.script}"] if load.script else [])]
        for number in range(load.processes):
            conninfo = running.endpoint.conninfo(
                user=running.route.user, dbname=running.databases[number % len(running.databases)],
                sslmode="require" if running.route.tls else "disable", gssencmode="disable",
                options=load.startup_options or None)
            with (self.dir / "errors").open("ab") as errors:
                self.processes.append(subprocess.Popen([*argv, conninfo], env=environment(), cwd=self.dir,
                                                       stdout=subprocess.DEVNULL, stderr=errors))

    def _check(self) -> None:
        if any(process.poll() for process in self.processes):
            raise RuntimeError(f"pgbench failed:\n{(self.dir / 'errors').read_text()[:2000]}")

    def has_begun(self) -> bool:
        self._check()
        # Each thread has a log, which it writes 4 kB at a time.
        return all(any(log.stat().st_size for log in self.dir.glob(f"pgbench_log.{process.pid}*"))
                   for process in self.processes)

    def send(self, number: signal.Signals) -> None:
        for process in self.processes:
            process.send_signal(number)

    def finish(self) -> None:
        for process in self.processes:
            process.wait(PATIENCE)
        self._check()
        for log in self.dir.glob("pgbench_log.*"):
            for line in log.read_bytes().splitlines():
                _, _, latency, _, seconds, microseconds, *_ = line.split()
                self.transactions.append((int(seconds) + int(microseconds) / 1e6, int(latency) / 1e6))
        self.transactions.sort()

    def close(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()
        shutil.rmtree(self.dir)

    def latencies(self, start: float, end: float) -> list[float]:
        """Of the transactions that ended between those two times."""
        first, last = (bisect.bisect(self.transactions, (moment,)) for moment in (start, end))
        return [latency for _, latency in self.transactions[first:last]]


@contextlib.contextmanager
def steady(stage: Stage, running: Running, load: Load) -> Iterator[Traffic]:
    """The block begins when all clients are connected and warm, and they work until it ends."""
    with contextlib.closing(Traffic(stage, running, load, "--time=86400")) as traffic:
        wait_until(traffic.has_begun, f"pgbench has logged transactions on {running.route.label}", PATIENCE)
        time.sleep(load.warm_up)
        yield traffic
        traffic.send(signal.SIGALRM)  # is how pgbench learns that its time is up
        traffic.send(signal.SIGCONT)
        traffic.finish()


def run_counted(stage: Stage, running: Running, load: Load, each: int) -> int:
    """Lets each client run so many transactions, and returns their total."""
    with contextlib.closing(Traffic(stage, running, load, f"--transactions={each}")) as traffic:
        traffic.finish()
        return len(traffic.transactions)
