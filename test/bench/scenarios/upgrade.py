"""A new process takes over 10,000 clients, which send 2,000 queries a second between them."""
import time
from dataclasses import replace

from figures import figure
from findings import Cell, Findings
from pgbench import POINT, steady
from routes import PGTALLY
from stage import Stage

WINDOW_SECONDS = 2.5


def run(stage: Stage, findings: Findings) -> None:
    load = replace(POINT, clients=stage.scaled(10_000), flags=("--rate=2000",), warm_up=3 * stage.options.fraction)
    moments, durations = [], []
    with stage.start(PGTALLY.with_pool(20)) as running, steady(stage, running, load) as traffic:
        for _ in range(min(3, stage.options.rounds)):
            time.sleep(WINDOW_SECONDS)
            moments.append(time.time())
            running.poolers[0].take_over()
            running.poolers[0].wait_for_predecessors()
            durations.append(1e3 * (time.time() - moments[-1]))
            time.sleep(max(0, moments[-1] + WINDOW_SECONDS - time.time()))
    quiet, upgrading = (figure(1e3 * max(traffic.latencies(at + shift, at + shift + WINDOW_SECONDS)) for at in moments)
                        for shift in (-WINDOW_SECONDS, 0))
    row: list[Cell] = ["-R", quiet, upgrading, figure(durations)]
    findings.table([f"{load.clients:,} clients", "Longest query before, ms", "Longest during, ms",
                    "Until the old process has gone, ms"], [row])
    findings.target("An upgrade: longest query, ms more than before it", upgrading - quiet, "at most", 100)
