"""A burst, a reload, a scrape and a top-ten report, at 500 and 5,000 pools that share 40 servers."""
import contextlib
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import chores
from findings import Findings
from routes import PGBOUNCER, PGTALLY, Route
from stage import Running, Stage
from support.messages import query

SERVERS = 40


@contextlib.contextmanager
def with_pools(stage: Stage, route: Route, count: int) -> Iterator[Running]:
    """Every pool has run a query."""
    def use(name: str) -> None:
        with running.endpoint.wire(dbname=name) as client:
            client.value("select 1")

    with stage.start(replace(route.but(route.label, max_user_connections=SERVERS), pools=count)) as running:
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(use, running.databases))
        yield running


def measure_burst(stage: Stage, running: Running) -> chores.Cost:
    """A tenth of the pools, which have no server, each get a query at once."""
    names, size = itertools.cycle(running.databases), max(1, len(running.databases) // 10)

    def burst(running: Running) -> None:
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(running.endpoint.wire(dbname=next(names))) for _ in range(size)]
            for client in clients:
                client.send(query("select 1"))
            if any(client.read_until().errors for client in clients):
                raise RuntimeError("a query of the burst failed")

    return chores.measure(stage, running, burst, with_logins=running.route.program == "pgtally")


def run(stage: Stage, findings: Findings) -> None:
    costs, peer = {}, {}
    for count in (stage.scaled(500), stage.scaled(5000)):
        with with_pools(stage, chores.with_http(PGTALLY), count) as running:
            costs[count] = {"Burst": measure_burst(stage, running), **chores.measure_all(stage, running)}
        with with_pools(stage, PGBOUNCER, count) as running:
            peer[count] = measure_burst(stage, running)
    chores.report(findings, "pool", costs)
    findings.table(["PgBouncer", "Time, ms", "CPU, ms"],
                   [[f"Burst, {count:,} pools", cost.elapsed, cost.cpu] for count, cost in peer.items()])
    for count, cost in peer.items():
        findings.target(f"Burst, {count:,} pools: time / PgBouncer's", costs[count]["Burst"].elapsed / cost.elapsed,
                        "at most", 1)
    findings.compare(f"A burst on a tenth of {count:,} pools that share {SERVERS} servers: ms",
                     costs[count]["Burst"].elapsed, peer[count].elapsed)
