"""Plain pooling of point.sql, with statistics on."""
from figures import highest
from findings import Findings
from measure import duel, race
from pgbench import POINT
from routes import DIRECT, PGBOUNCER, PGBOUNCERS, PGTALLY, POOL_SIZES, TWO_PGBOUNCERS
from stage import Stage


def run(stage: Stage, findings: Findings) -> None:
    findings.standings("point.sql", race(stage, POINT, [DIRECT, *PGBOUNCERS, TWO_PGBOUNCERS, PGTALLY]))
    ratios = findings.duels("pgtally", "PgBouncer", {
        f"{size} servers each": duel(stage, POINT, PGTALLY.with_pool(size), PGBOUNCER.with_pool(size))
        for size in POOL_SIZES})
    findings.target("point.sql: CPU per query / PgBouncer's", highest(ratios), "at most", 0.85)
