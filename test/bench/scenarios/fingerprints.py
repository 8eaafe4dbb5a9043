"""A reload, a scrape and a top-ten report, at 10,000 and 100,000 fingerprints."""
import itertools
import time

import chores
from findings import Findings
from routes import PGTALLY
from stage import Running, Stage
from support.messages import query

PIPELINED = 100
PASSES = 5
UNANALYSED_MAX = 5000  # a report has the waiting shapes analysed before they are evicted


def rows(running: Running) -> int:
    with running.poolers[0].connect_console() as console:
        return console.execute("SHOW QUERIES").rowcount


def fill(running: Running, count: int) -> None:
    """The analyser may pass over shapes that come too fast, so all are sent again until nearly all have a row."""
    columns = itertools.product(range(1, 21), repeat=4)
    queries = [query("select from wide where a_{} = a_{} and a_{} < a_{}".format(*numbers))
               for numbers in itertools.islice(columns, count)]
    with running.endpoint.wire() as client:
        for _ in range(PASSES):
            for start in range(0, count, PIPELINED):
                some = queries[start:start + PIPELINED]
                client.exchange(*some, count=len(some))
                if start % UNANALYSED_MAX == 0:
                    running.poolers[0].console("SHOW QUERY_TOTALS")
            time.sleep(0.5)
            if rows(running) >= 0.98 * count:
                return
    raise RuntimeError(f"{count} shapes made only {rows(running)} rows")


def run(stage: Stage, findings: Findings) -> None:
    costs = {}
    for count in (stage.scaled(10_000), stage.scaled(100_000)):
        with stage.start(chores.with_http(PGTALLY.but("pgtally", max_tracked_queries=2 * count))) as running:
            fill(running, count)
            costs[count] = chores.measure_all(stage, running)
    chores.report(findings, "fingerprint", costs)
