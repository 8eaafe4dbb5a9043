"""pgtally against a copy of itself."""
from findings import Findings, spread
from measure import duel, race
from pgbench import POINT
from routes import PGTALLY
from stage import Stage


def run(stage: Stage, findings: Findings) -> None:
    copy = PGTALLY.but("pgtally again")
    first, second = race(stage, POINT, [PGTALLY, copy]).values()
    ours, theirs = duel(stage, POINT, PGTALLY, copy)
    ratios = {"tps, taking turns": first.tps / second.tps, "p50, taking turns": first.p50 / second.p50,
              "p99, taking turns": first.p99 / second.p99, "CPU, taking turns": first.cpu / second.cpu,
              "CPU, on a shared core": ours / theirs}
    findings.table(["point.sql, one copy against another", "Ratio", "Range of rounds"],
                   [[name, ratio, spread(ratio)] for name, ratio in ratios.items()])
