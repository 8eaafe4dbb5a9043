"""BEGIN, a query and COMMIT, on the same machine and 1 ms away."""
from figures import once
from findings import Findings
from measure import duel, race, round_trips
from pgbench import Load, workload
from routes import PGBOUNCER, PGTALLY, REWRITING, USUAL_POOL_SIZE
from stage import Stage

TRANSACTION = Load(workload("transaction"))
JOIN = Load(workload("join_transaction"), warm_up=1)


def run(stage: Stage, findings: Findings) -> None:
    ours, rewriting, theirs = (route.with_pool(USUAL_POOL_SIZE) for route in (PGTALLY, REWRITING, PGBOUNCER))
    for title, load, routes, gain in (
            ("transaction.sql, 1 ms away", TRANSACTION, [theirs.far_away(), ours.far_away()], 1.3),
            ("transaction.sql", TRANSACTION, [theirs, ours], 1.1),
            ("join_transaction.sql, rewriting", JOIN, [theirs, rewriting], 2.7)):
        results = race(stage, load, routes)
        findings.standings(title, results)
        their_tps, our_tps = (results[route].tps for route in routes)
        findings.compare(f"{title}: tps", our_tps, their_tps)
        findings.target(f"{title}: tps / PgBouncer's", our_tps / their_tps, "at least", gain)
    ratio, = findings.duels("pgtally", "PgBouncer", {"transaction.sql": duel(stage, TRANSACTION, ours, theirs)})
    findings.target("transaction.sql: CPU per transaction / PgBouncer's", ratio, "at most", 0.85)
    trips = {route: round_trips(stage, TRANSACTION, route) for route in (theirs, ours)}
    findings.round_trips("transaction.sql", trips)
    findings.target("transaction.sql: round trips", once(trips[ours][0]), "at most", 2)
