"""1, 2, 4 and 8 workers on one hot statement."""
import time

from callgrind import instructions
from figures import once
from findings import Cell, Findings
from pgbench import POINT, steady
from routes import PGBOUNCER, PGTALLY, Route
from stage import Stage


def moved_percent(stage: Stage, route: Route) -> float:
    """The share of checkouts for which a server changed threads, while clients are queued."""
    with stage.start(route) as running, steady(stage, running, POINT):
        before = running.poolers[0].console("SHOW WORKERS")
        time.sleep(2 * stage.options.seconds)
        after = running.poolers[0].console("SHOW WORKERS")
    moves, checkouts = (sum(b[name] - a[name] for a, b in zip(before, after)) for name in ("moves", "checkouts"))
    return 100 * moves / checkouts


def run(stage: Stage, findings: Findings) -> None:
    routes = [PGTALLY.but(f"pgtally, {count} workers", workers=count) for count in (2, 4, 8)]
    single = PGTALLY.but("pgtally, 1 worker")
    counts = {route: instructions(stage, route, POINT, route.label) for route in (PGBOUNCER, single, *routes)}
    moved: dict[Route, float] = {route: moved_percent(stage, route) for route in routes}
    rows: list[list[Cell]] = [[route.label, count, moved.get(route, "")] for route, count in counts.items()]
    findings.table(["point.sql", "Instructions per query", "Checkouts that cross threads, %"], rows)
    ours = [counts[route] for route in (single, *routes)]
    findings.target("1 to 8 workers: most instructions per query / fewest", once(max(ours) / min(ours)), "at most", 1.1)
    findings.target("2 to 8 workers: checkouts that cross threads, %", once(max(moved.values())), "under", 5)
