"""Every workload with auto_prepare on and off."""
from figures import highest
from findings import Cell, Findings
from measure import race
from pgbench import Load, workload
from routes import DIRECT, PGBOUNCERS, PGTALLY, REWRITING, REWRITINGS
from stage import Stage

# The gains that are expected over PgBouncer and over a direct connection.
GAINS = {"point": (1.4, None), "join": (3.5, 3)}


def run(stage: Stage, findings: Findings) -> None:
    rows: list[list[Cell]] = []
    for name in ("point", "join", "call", "set", "long", "distinct", "unique"):
        # Where the bound is 3%, it takes more rounds to see it, and the first trials should be over.
        results = (race(stage, Load(workload(name)), [DIRECT, *PGBOUNCERS, PGTALLY, *REWRITINGS]) if name in GAINS else
                   race(stage, Load(workload(name), warm_up=2), [PGTALLY, REWRITING], 3 * stage.options.rounds))
        off, on = results[PGTALLY], results[REWRITING]
        rows.append([f"{name}.sql", off.tps, on.tps, off.p99, on.p99, off.cpu, on.cpu])
        if name in GAINS:
            times_pgbouncer, times_direct = GAINS[name]
            ours, theirs = (highest(results[route].tps for route in routes) for routes in (REWRITINGS, PGBOUNCERS))
            findings.target(f"{name}.sql, rewriting: tps / PgBouncer's", ours / theirs, "at least", times_pgbouncer)
            if times_direct:
                findings.target(f"{name}.sql, rewriting: tps / direct", ours / results[DIRECT].tps, "at least",
                                times_direct)
        findings.target(f"{name}.sql: tps with rewriting / without", on.tps / off.tps, "at least", 0.97)
    findings.table(["Rewriting", "tps off", "tps on", "p99 off, ms", "p99 on, ms", "CPU off, µs", "CPU on, µs"], rows)
