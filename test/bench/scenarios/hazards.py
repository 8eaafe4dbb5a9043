"""Rewriting where one plan for all values is bad: one call in fifty has a frequent value, or there are partitions."""
from findings import Cell, Findings
from measure import race
from pgbench import Load, workload
from routes import PGTALLY, REWRITING, USUAL_POOL_SIZE
from stage import Stage


def run(stage: Stage, findings: Findings) -> None:
    routes = [route.with_pool(USUAL_POOL_SIZE) for route in (PGTALLY, REWRITING)]
    rows: list[list[Cell]] = []
    for name in ("skewed", "partitioned"):
        results = race(stage, Load(workload(name), clients=USUAL_POOL_SIZE, warm_up=3), routes,
                       3 * stage.options.rounds)
        off, on = (results[route] for route in routes)
        rows.append([f"{name}.sql", off.server_cpu, on.server_cpu, off.p99, on.p99])
        findings.target(f"{name}.sql: the server's CPU with rewriting / without", on.server_cpu / off.server_cpu,
                        "under", 1.03)
        findings.target(f"{name}.sql: p99 with rewriting / without", on.p99 / off.p99, "under", 2)
    findings.table(["Rewriting", "Server's CPU off, µs", "Server's CPU on, µs", "p99 off, ms", "p99 on, ms"], rows)
