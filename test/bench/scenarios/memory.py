"""Memory after three bursts of 300 queries of 1 MB."""
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

from figures import once
from findings import Findings
from routes import PGBOUNCER, PGTALLY, Route
from stage import Stage

BURSTS = 3
REST = 4  # seconds, in which memory is to be given back


def resident(stage: Stage, route: Route) -> tuple[float, float, float]:
    """In MB: at rest with its clients connected, at its highest, and at rest again."""
    large = f"select length('{'x' * 10 ** 6}')"
    count = stage.scaled(300)
    with stage.start(route) as running, contextlib.ExitStack() as stack, ThreadPoolExecutor(count) as threads:
        clients = [stack.enter_context(running.endpoint.wire()) for _ in range(count)]
        list(threads.map(lambda client: client.value("select length('x')"), clients))
        before = running.memory_bytes()
        for _ in range(BURSTS):
            list(threads.map(lambda client: client.value(large), clients))
        time.sleep(REST)
        highest, after = running.poolers[0].memory_kb("VmHWM") * 1024, running.memory_bytes()
    return before / 1e6, highest / 1e6, after / 1e6


def run(stage: Stage, findings: Findings) -> None:
    sizes = {route: resident(stage, route) for route in (PGBOUNCER, PGTALLY)}
    findings.table(["Resident memory, MB", "Before", "Highest", "After"],
                   [[route.label, *size] for route, size in sizes.items()])
    before, highest, after = sizes[PGTALLY]
    findings.compare("A burst of 1 MB queries: highest memory, MB", once(highest), once(sizes[PGBOUNCER][1]))
    findings.target("Memory after large queries / before", once(after / before), "at most", 2)
