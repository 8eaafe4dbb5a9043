"""A 1 ms query beside 64 clients that flood a pool of 8 with a 200 ms query."""
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from figures import once
from findings import Findings
from routes import PGBOUNCER, PGTALLY, USUAL_POOL_SIZE, Route
from stage import Running, Stage

SLOW, QUICK = "select pg_sleep(0.2)", "select count(*) from pg_sleep(0.001)"
FLOODERS, QUICK_CLIENTS = 64, 2
QUICK_PAUSE = 0.01
WARM_UP = 2.5  # lets the whole flood pass once


@dataclass(frozen=True)
class Outcome:
    """Times are in ms."""

    quick_p99: float
    flood_rate: float
    flood_longest: float


def repeat(running: Running, sql: str, pause: float, stop: threading.Event) -> list[tuple[float, float]]:
    """When each query began and ended. pgbench logs too seldom at these rates."""
    spans = []
    with running.endpoint.wire() as client:
        while not stop.wait(pause):
            start = time.monotonic()
            client.value(sql)
            spans.append((start, time.monotonic()))
    return spans


def measure(stage: Stage, route: Route) -> Outcome:
    stop = threading.Event()
    with stage.start(route) as running, ThreadPoolExecutor(FLOODERS + QUICK_CLIENTS) as threads:
        try:
            groups = [[threads.submit(repeat, running, sql, pause, stop) for _ in range(count)]
                      for sql, pause, count in ((QUICK, QUICK_PAUSE, QUICK_CLIENTS), (SLOW, 0, FLOODERS))]
            time.sleep(WARM_UP)
            first = time.monotonic()
            time.sleep(2 * stage.options.seconds * stage.options.rounds)
            last = time.monotonic()
        finally:
            stop.set()
    # A query that was still waiting at the end counts, or starving one would look good.
    quick, slow = ([span for client in group for span in client.result() if span[1] > first] for group in groups)
    waits = sorted(end - start for start, end in quick)
    return Outcome(1e3 * waits[len(waits) * 99 // 100], sum(end <= last for _, end in slow) / (last - first),
                   1e3 * max(end - start for start, end in slow))


def run(stage: Stage, findings: Findings) -> None:
    routes = [PGBOUNCER, *(PGTALLY.but(f"pgtally, {policy}", queue_policy=policy) for policy in ("fifo", "fair"))]
    theirs, fifo, fair = outcomes = [measure(stage, route.with_pool(USUAL_POOL_SIZE)) for route in routes]
    findings.table(["Beside a flood", "Quick query's p99, ms", "Flood, per second", "Flood's longest, ms"],
                   [[route.label, o.quick_p99, o.flood_rate, o.flood_longest] for route, o in zip(routes, outcomes)])
    findings.compare("A quick query beside a flood, `queue_policy = fair`: p99, ms", once(fair.quick_p99),
                     once(theirs.quick_p99))
    findings.target("Fair queue: the quick query's p99, ms", once(fair.quick_p99), "under", 20)
    findings.target("Fair queue: the flood's rate / with `fifo`", once(fair.flood_rate / fifo.flood_rate), "at least",
                    0.75)
    findings.target("Fair queue: the flood's longest query / with `fifo`",
                    once(fair.flood_longest / fifo.flood_longest), "at most", 2)
