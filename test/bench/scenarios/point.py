"""Plain pooling of point.sql, with statistics on."""
from figures import highest
from findings import Findings
from measure import duel, race
from pgbench import POINT
from routes import DIRECT, PGBOUNCER, PGBOUNCERS, PGTALLY, TWO_PGBOUNCERS, USUAL_POOL_SIZE
from stage import Stage


def run(stage: Stage, findings: Findings) -> None:
    results = race(stage, POINT, [DIRECT, *PGBOUNCERS, TWO_PGBOUNCERS, PGTALLY])
    findings.standings("point.sql", results)
    findings.compare("point.sql: tps", results[PGTALLY].tps, highest(results[route].tps for route in PGBOUNCERS))
    ours, theirs = (route.with_pool(USUAL_POOL_SIZE) for route in (PGTALLY, PGBOUNCER))
    costs = duel(stage, POINT, ours, theirs)
    ratio, = findings.duels(ours.label, theirs.label, {"point.sql": costs})
    findings.compare("point.sql: CPU per query, µs", *costs)
    findings.target("point.sql: CPU per query / PgBouncer's", ratio, "at most", 0.85)
