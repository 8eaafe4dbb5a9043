"""The CPU that track_queries costs."""
from findings import Findings
from measure import close_duel
from pgbench import POINT, Load, workload
from routes import PGTALLY, UNCOUNTED
from stage import Stage

BOUNDS = {"point": 1.03, "call": 1.03, "set": 1.03, "long": 1.03, "unique": 1.25}


def run(stage: Stage, findings: Findings) -> None:
    duels = {f"{name}.sql": close_duel(stage, Load(workload(name)), PGTALLY, UNCOUNTED) for name in BOUNDS}
    duels["point.sql, 8 workers"] = close_duel(stage, POINT, *(r.but(r.label, workers=8) for r in (PGTALLY, UNCOUNTED)))
    ratios = findings.duels("Statistics on", "Off", duels)
    for name, ratio, bound in zip(duels, ratios, [*BOUNDS.values(), BOUNDS["point"]]):
        findings.target(f"{name}: CPU per query with statistics / without", ratio, "at most", bound)
