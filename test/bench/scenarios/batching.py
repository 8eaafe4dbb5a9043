"""point.sql and join.sql with auto_prepare and pipeline_depth."""
from figures import highest
from findings import Findings
from measure import duel, race
from pgbench import POINT, Load, workload
from routes import BATCHING, DIRECT, PGBOUNCERS, PGTALLY, REWRITINGS, TWO_PGBOUNCERS
from stage import Stage


def run(stage: Stage, findings: Findings) -> None:
    for name, times_pgbouncer, times_direct in (("point", 2.3, 2), ("join", 5, None)):
        results = race(stage, Load(workload(name)),
                       [DIRECT, *PGBOUNCERS, TWO_PGBOUNCERS, PGTALLY, *REWRITINGS, BATCHING])
        findings.standings(f"{name}.sql", results)
        findings.charted[f"{name}.sql"] = results
        tps = results[BATCHING].tps
        findings.target(f"{name}.sql, batching: tps / PgBouncer's", tps / highest(results[r].tps for r in PGBOUNCERS),
                        "at least", times_pgbouncer)
        if times_direct:
            findings.target(f"{name}.sql, batching: tps / direct", tps / results[DIRECT].tps, "at least", times_direct)
    ratios = findings.duels("pgtally, batching", "PgBouncer", {
        f"point.sql against {route.label}": duel(stage, POINT, BATCHING, route) for route in PGBOUNCERS})
    findings.target("point.sql, batching: CPU per query / PgBouncer's", highest(ratios), "at most", 0.5)
