"""One client."""
from dataclasses import replace

from findings import Findings
from measure import race
from pgbench import POINT
from routes import DIRECT, PGBOUNCER, PGTALLY
from stage import Stage


def run(stage: Stage, findings: Findings) -> None:
    results = race(stage, replace(POINT, clients=1), [DIRECT, PGBOUNCER, PGTALLY], 2 * stage.options.rounds)
    findings.standings("point.sql, one client", results)
    findings.compare("One client: median latency, ms", results[PGTALLY].p50, results[PGBOUNCER].p50)
    findings.target("One client: p50 / PgBouncer's", results[PGTALLY].p50 / results[PGBOUNCER].p50, "at most", 1)
