"""10,000 active clients on 20 servers."""
from dataclasses import replace

from findings import Findings
from measure import race_in_turns
from pgbench import POINT
from routes import PGBOUNCER, PGTALLY
from stage import Stage


def run(stage: Stage, findings: Findings) -> None:
    load = replace(POINT, clients=stage.scaled(10_000), warm_up=1.5 * stage.options.fraction)
    theirs, ours = PGBOUNCER.with_pool(20), PGTALLY.with_pool(20)
    results = race_in_turns(stage, load, [theirs, ours], min(3, stage.options.rounds), 2 * stage.options.seconds)
    title = f"{load.clients:,} active clients"
    findings.standings(title, results)
    findings.compare(f"{title}: p99, ms", results[ours].p99, results[theirs].p99)
    findings.target(f"{title}: p99 / p50", results[ours].p99 / results[ours].p50, "at most", 2)
    findings.target(f"{title}: p99 / PgBouncer's", results[ours].p99 / results[theirs].p99, "at most", 1)
