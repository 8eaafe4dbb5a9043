"""Ten times the clients, pools, shapes or query size."""
from dataclasses import dataclass, replace

from callgrind import instructions
from figures import once
from findings import Cell, Findings
from measure import duel
from pgbench import POINT, Load
from routes import PGTALLY, Route
from stage import Stage


@dataclass(frozen=True)
class Case:
    """The cost of a query is divided by `units`. `transactions` are enough to warm the caches."""

    label: str
    load: Load
    route: Route = PGTALLY
    units: float = 1
    transactions: int = 6400


def clients(count: int) -> Case:
    return Case(f"{count} clients", replace(POINT, clients=count))


def pools(count: int) -> Case:
    route = replace(PGTALLY.with_pool(20 // count), pools=count)
    return Case(f"{count} pool{'s' * (count > 1)}", replace(POINT, clients=60, processes=10), route)


def shapes(stage: Stage, count: int) -> Case:
    """The clients go through the shapes in order, so that a short warm-up meets them all."""
    script = stage.scratch / f"shapes-{count}.sql"
    script.write_text(f"\\set turn :turn + 1\n\\set n (:turn * 64 + :client_id) % {count}\n"
                      "\\set i 1 + :n % 20\n\\set j 1 + :n / 20 % 20\n\\set k 1 + :n / 400\n"
                      "select a_:i, a_:j from wide where a_:k = 2;\n")
    return Case(f"{count:,} shapes", Load(script, flags=("--define=turn=0",), warm_up=2), transactions=19200)


def size(stage: Stage, kilobytes: int) -> Case:
    script = stage.scratch / f"size-{kilobytes}.sql"
    values = ",".join(str(100_000_000 + n) for n in range(100 * kilobytes))
    script.write_text(f"select a_1 from wide where a_1 in ({values});\n")
    return Case(f"{kilobytes} kB, per kB", Load(script), units=kilobytes, transactions=640)


def run(stage: Stage, findings: Findings) -> None:
    pairs = {"clients": (clients(64), clients(640)), "pools": (pools(1), pools(10)),
             "shapes": (shapes(stage, 400), shapes(stage, 4000)), "query size": (size(stage, 3), size(stage, 30))}
    rows: list[list[Cell]] = []
    for name, (small, large) in pairs.items():
        counts = [instructions(stage, c.route, c.load, c.label, c.transactions) / c.units for c in (small, large)]
        small_cpu, large_cpu = duel(stage, small.load, small.route, large.route, large.load)
        rows += [[small.label, counts[0], small_cpu.median / small.units],
                 [large.label, counts[1], large_cpu.median / large.units]]
        findings.target(f"10 times the {name}: instructions per unit", once(counts[1] / counts[0]), "at most", 1.2)
        findings.target(f"10 times the {name}: CPU per unit", large_cpu / small_cpu * (small.units / large.units),
                        "at most", 1.2)
    findings.table(["Cost of a query", "Instructions", "CPU on a shared core, µs"], rows)
