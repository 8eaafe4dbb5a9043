"""Plain pooling of point.sql, with statistics on."""
from findings import Findings
from measure import duel, race
from pgbench import POINT
from routes import DIRECT, PGBOUNCER, PGBOUNCERS, PGTALLY, TWO_PGBOUNCERS, USUAL_POOL_SIZE
from stage import Stage


def run(stage: Stage, findings: Findings) -> None:
    findings.standings("point.sql", race(stage, POINT, [DIRECT, *PGBOUNCERS, TWO_PGBOUNCERS, PGTALLY]))
    ours, theirs = (route.with_pool(USUAL_POOL_SIZE) for route in (PGTALLY, PGBOUNCER))
    ratio, = findings.duels(ours.label, theirs.label, {"point.sql": duel(stage, POINT, ours, theirs)})
    findings.target("point.sql: CPU per query / PgBouncer's", ratio, "at most", 0.85)
