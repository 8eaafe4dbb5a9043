"""The CPU that reading queries costs, with 400 shapes."""
from findings import Findings
from measure import close_duel
from pgbench import Load, workload
from routes import IGNORING, PGTALLY, USUAL_POOL_SIZE
from stage import Stage


def run(stage: Stage, findings: Findings) -> None:
    # Each shape is analysed once, and its histogram grows to its size, during the warm-up.
    load = Load(workload("distinct"), warm_up=1)
    routes = (route.with_pool(USUAL_POOL_SIZE) for route in (PGTALLY, IGNORING.but("pgtally, blind", track_queries=0)))
    ratio, = findings.duels("Defaults", "No statistics, `ignore`", {"distinct.sql": close_duel(stage, load, *routes)})
    findings.target("distinct.sql: CPU per query / without reading queries", ratio, "at most", 1.03)
