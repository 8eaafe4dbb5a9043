"""Each client sets its tenant before each query, 1 ms away. PgBouncer needs BEGIN and SET LOCAL to keep them apart."""
from figures import once
from findings import Findings
from measure import race, round_trips
from pgbench import Load, workload
from routes import PGBOUNCER, PGTALLY, USUAL_POOL_SIZE
from stage import Stage

STATEMENTS = 2  # in tenant.sql


def run(stage: Stage, findings: Findings) -> None:
    ours = PGTALLY.but("pgtally, tenant.sql", default_pool_size=USUAL_POOL_SIZE).far_away()
    theirs = PGBOUNCER.but("PgBouncer, tenant_local.sql", default_pool_size=USUAL_POOL_SIZE).far_away()
    loads = {theirs: Load(workload("tenant_local")), ours: Load(workload("tenant"))}
    results = race(stage, loads[ours], list(loads), own_loads=loads)
    findings.standings("1 ms away", results)
    findings.compare("A SET and a query, 1 ms away: tps", results[ours].tps, results[theirs].tps)
    findings.target("tenant.sql, 1 ms away: tps / PgBouncer's", results[ours].tps / results[theirs].tps, "at least",
                    1.7)
    trips = {route: round_trips(stage, load, route) for route, load in loads.items()}
    findings.round_trips("A tenant and a query", trips)
    findings.target("tenant.sql: round trips per statement", once(trips[ours][0] / STATEMENTS), "at most", 1)
