"""pgbench's TPC-B in the extended and prepared modes, with TLS on both sides."""
import re
from dataclasses import replace

from conditions import version
from findings import Findings
from measure import duel, race
from pgbench import Load
from routes import DIRECT, PGBOUNCER, PGTALLY, POOL_SIZES, Route
from stage import Stage


def compare(stage: Stage, findings: Findings, mode: str, peer: Route) -> None:
    """TPC-B's ten branch rows are contended, so the pool's size matters more than the pooler: both get both sizes."""
    # pgbench blocks while it prepares. With PgBouncer, it would wait for a server that its own thread's clients hold.
    load = Load(None, flags=(f"--protocol={mode}", *(["--jobs=64"] if mode == "prepared" else [])), sluggishness=3)
    ours, theirs = ([route.with_tls().with_pool(size) for size in POOL_SIZES] for route in (PGTALLY, peer))
    routes = [DIRECT.with_tls(), *theirs, *ours]
    raced = race(stage, load, [replace(route, own_tables=True) for route in routes], 2 * stage.options.rounds)
    results = dict(zip(routes, raced.values()))
    findings.standings(f"TPC-B, {mode}", results)
    our_best, their_best = (max(routes, key=lambda route: results[route].tps.median) for routes in (ours, theirs))
    findings.compare(f"TPC-B, {mode}, TLS: tps", results[our_best].tps, results[their_best].tps)
    findings.target(f"TPC-B, {mode}: tps / PgBouncer's", results[our_best].tps / results[their_best].tps, "at least", 1)
    ratio, = findings.duels("pgtally", peer.label,
                            {f"TPC-B, {mode}": duel(stage, load, ours[theirs.index(their_best)], their_best)})
    findings.target(f"TPC-B, {mode}: CPU per transaction / PgBouncer's", ratio, "under", 1)


def run(stage: Stage, findings: Findings) -> None:
    compare(stage, findings, "extended", PGBOUNCER)
    release = [int(number) for number in re.findall(r"\d+", version(stage.programs["pgbouncer"]))]
    if release >= [1, 21]:
        compare(stage, findings, "prepared", PGBOUNCER.but(PGBOUNCER.label, max_prepared_statements=200))
    else:
        findings.note("The prepared mode was not measured: it needs PgBouncer 1.21 or later.")
