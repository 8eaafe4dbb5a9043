"""15,000 idle clients."""
import contextlib
import time

from figures import once
from findings import Findings
from routes import PGBOUNCER, PGTALLY, Route
from stage import Stage

FIRST_CLIENTS = 100


def cost(stage: Stage, route: Route, clients: int) -> tuple[float, float]:
    """Bytes for each client that has run a query, and the percentage of a core that the idle pooler uses."""
    with stage.start(route) as running, contextlib.ExitStack() as connections:
        def connect(count: int) -> None:
            for _ in range(count):
                connections.enter_context(running.endpoint.wire(application_name="bench")).value("select 1")

        connect(FIRST_CLIENTS)
        memory = running.memory_bytes()
        connect(clients)
        time.sleep(stage.options.seconds)
        seconds, cpu = stage.options.seconds * stage.options.rounds, running.cpu_seconds()
        time.sleep(seconds)
        grown, used = running.memory_bytes() - memory, running.cpu_seconds() - cpu
    return grown / clients, 100 * used / seconds


def run(stage: Stage, findings: Findings) -> None:
    clients = stage.scaled(15_000)
    (our_bytes, our_cpu), (their_bytes, their_cpu) = (cost(stage, route, clients) for route in (PGTALLY, PGBOUNCER))
    findings.table([f"{clients:,} idle clients", "Bytes each", "CPU, % of a core"],
                   [["PgBouncer", their_bytes, their_cpu], ["pgtally", our_bytes, our_cpu]])
    findings.compare("An idle client: bytes", once(our_bytes), once(their_bytes))
    findings.target("Idle client: bytes", once(our_bytes), "under", 1000)
    findings.target("Idle client: bytes / PgBouncer's", once(our_bytes / their_bytes), "at most", 1)
    findings.target(f"{clients:,} idle clients: CPU, % of a core", once(our_cpu), "under", 0.1)
