"""A new connection for each query."""
from dataclasses import replace

from findings import Cell, Findings
from measure import Result, Window, duel, take_turn
from pgbench import POINT, steady
from routes import PGBOUNCER, PGTALLY, Route
from stage import Stage

RECONNECTING = replace(POINT, clients=4, processes=2, flags=("--connect",))


def beside_logins(stage: Stage, route: Route) -> tuple[Result, Result, Result]:
    """Connected clients by themselves, the same while others keep logging in, and those others."""
    rounds = range(min(3, stage.options.rounds))
    with stage.start(route) as running:
        quiet = [take_turn(stage, running, POINT, stage.options.seconds) for _ in rounds]
        with steady(stage, running, RECONNECTING) as logins:
            busy = [take_turn(stage, running, POINT, stage.options.seconds) for _ in rounds]
    return (Result([[window] for window in quiet]), Result([[window] for window in busy]),
            Result([[Window(logins, window.start, window.end)] for window in busy]))


def run(stage: Stage, findings: Findings) -> None:
    scram = [route.but(route.label, auth_type="scram-sha-256") for route in (PGTALLY, PGBOUNCER)]
    ours, theirs = (route.with_tls() for route in scram)
    costs = {"Login by trust, and a query": duel(stage, RECONNECTING, PGTALLY, PGBOUNCER),
             "Login by SCRAM, and a query": duel(stage, RECONNECTING, scram[0], scram[1]),
             "Login by SCRAM over TLS, and a query": duel(stage, RECONNECTING, ours, theirs)}
    findings.duels("pgtally", "PgBouncer", costs)
    for work, (our_cpu, their_cpu) in costs.items():
        findings.target(f"{work}: CPU / PgBouncer's", our_cpu / their_cpu, "at most", 1)
    rows: list[list[Cell]] = []
    for route in (theirs, ours):
        quiet, busy, logins = beside_logins(stage, route)
        rows.append([route.label, quiet.p99, busy.p99, logins.tps])
    findings.table(["64 connected clients", "Quiet p99, ms", "p99 beside logins, ms", "Logins per second"], rows)
    findings.target("Connected clients' p99 beside logins / quiet", busy.p99 / quiet.p99, "at most", 1.4)
