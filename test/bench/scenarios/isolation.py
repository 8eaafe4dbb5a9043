"""How long one client's huge statement holds up another client."""
import time
from collections.abc import Callable

from figures import Figure, figure
from findings import Findings
from pgbench import Load, steady, workload
from routes import PGBOUNCER, REWRITING
from stage import Running, Stage
from support.messages import query

BYSTANDER = Load(workload("point"), clients=1, flags=("--rate=2000",))
AFTERMATH = 0.15


def insert(number: int) -> str:
    return f"insert into sink as s{number} values " + ",".join(f"({n:6},'{'x' * 88}')" for n in range(100_000))


def deep(number: int) -> str:
    return "select " + "1+" * 100_000 + f"1 as s{number}"


def longest_wait(stage: Stage, running: Running, statement: Callable[[int], str]) -> Figure:
    """In ms. Each statement has a new shape, so that no cache spares the pooler any work."""
    windows = []
    with running.endpoint.wire() as sender, steady(stage, running, BYSTANDER) as traffic:
        for message in [query(statement(number)) for number in range(stage.options.rounds)]:
            start = time.time()
            sender.exchange(message)
            time.sleep(AFTERMATH)
            windows.append((start, time.time()))
    stage.database.sql("truncate sink")
    return figure(max(traffic.latencies(*window)) * 1e3 for window in windows)


def run(stage: Stage, findings: Findings) -> None:
    statements = {"10 MB INSERT": insert, "100,000 chained additions": deep}
    with stage.start(REWRITING) as ours, stage.start(PGBOUNCER) as theirs:
        waits = {name: (longest_wait(stage, ours, statement), longest_wait(stage, theirs, statement))
                 for name, statement in statements.items()}
    findings.table(["Another client's longest wait, ms", REWRITING.label, PGBOUNCER.label],
                   [[name, *pair] for name, pair in waits.items()])
    for name, (our_wait, their_wait) in waits.items():
        findings.target(f"{name}: longest wait beyond PgBouncer's, ms", our_wait - their_wait, "at most", 5)
