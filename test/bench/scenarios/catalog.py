"""The CPU that following session state costs, in a database where no function changes the session."""
from findings import Findings
from measure import close_duel
from pgbench import Load, workload
from routes import IGNORING, PGTALLY, USUAL_POOL_SIZE
from stage import Stage


def run(stage: Stage, findings: Findings) -> None:
    routes = [route.with_pool(USUAL_POOL_SIZE) for route in (PGTALLY, IGNORING)]
    duels = {f"{name}.sql": close_duel(stage, Load(workload(name)), *routes) for name in ("point", "call")}
    for name, ratio in zip(duels, findings.duels("Defaults", "`ignore`", duels)):
        findings.target(f"{name}: CPU per query / with `session_state = ignore`", ratio, "under", 1.01)
