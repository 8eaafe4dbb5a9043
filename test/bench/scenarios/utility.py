"""CALL and SET, counted by pg_stat_statements or by pgtally."""
from dataclasses import replace

from figures import highest
from findings import Findings
from measure import race
from pgbench import Load, workload
from routes import PGBOUNCERS, PGTALLY, UNCOUNTED
from stage import Stage

TRACKED_USER = "trust_user"


def run(stage: Stage, findings: Findings) -> None:
    by_server = [replace(route, label=f"{route.label}; the server counts", user=TRACKED_USER)
                 for route in (*PGBOUNCERS, UNCOUNTED)]
    by_pgtally = PGTALLY.but("pgtally counts")
    settings = {"shared_preload_libraries": "pg_stat_statements", "pg_stat_statements.track_utility": "off"}
    with stage.server_restarted_with(**settings):
        stage.cluster.admin(f"alter role {TRACKED_USER} set pg_stat_statements.track_utility = on")
        for name in ("call", "set"):
            results = race(stage, Load(workload(name), clients=100), [*by_server, by_pgtally],
                           rounds=min(3, stage.options.rounds))
            findings.standings(f"{name}.sql, 100 clients", results)
            findings.target(f"{name}.sql: tps when pgtally counts / when the server does",
                            results[by_pgtally].tps / highest(results[r].tps for r in by_server), "at least", 1)
