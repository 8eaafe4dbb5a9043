"""Settings that follow their client."""
from dataclasses import replace

from figures import highest
from findings import Findings
from measure import duel, race
from pgbench import POINT, Load, workload
from routes import DIRECT, IGNORING, PGBOUNCERS, PGTALLY
from stage import Stage

EQUAL_SETTINGS = replace(POINT, startup_options="-c search_path=public -c work_mem=8MB -c app.tenant=7")


def run(stage: Stage, findings: Findings) -> None:
    results = race(stage, Load(workload("set")), [DIRECT, *PGBOUNCERS, PGTALLY])
    findings.standings("set.sql", results)
    findings.target("set.sql: tps / PgBouncer's", results[PGTALLY].tps / highest(results[r].tps for r in PGBOUNCERS),
                    "at least", 1.6)
    ratio, = findings.duels("Three equal settings, replayed", "No settings, `ignore`",
                            {"point.sql": duel(stage, EQUAL_SETTINGS, PGTALLY, IGNORING, POINT)})
    findings.target("point.sql: CPU per query with equal settings / with none", ratio, "at most", 1.02)
